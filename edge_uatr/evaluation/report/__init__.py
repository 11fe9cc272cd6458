"""Evaluations as tables, charts and a page."""
