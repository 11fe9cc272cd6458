"""Plumbing that knows nothing of ships: errors, files, spreadsheets, and work on all cores."""
