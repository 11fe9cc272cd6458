"""Classifying recorded files: batches and output formats."""
