"""Data sets, scoring and simulation. Nothing here needs torch."""
