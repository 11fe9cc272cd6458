"""Recordings: their files, headers and start times."""
