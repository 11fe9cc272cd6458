"""Putting a model into service on nodes at sea."""
