"""Presenting evaluations as tables, charts and an HTML page."""
