"""Importing a recorder's files, or the contents of a buoy's memory card, into the history."""
