"""Passages, with their clips and their crash record."""
