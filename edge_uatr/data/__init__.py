"""Labelled data sets: reading, splitting and making them."""
