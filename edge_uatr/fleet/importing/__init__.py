"""Putting a recorder's files, or a buoy's card, into the history."""
