"""Helpers that know nothing of ships: errors, files, spreadsheets, and work on all cores."""
