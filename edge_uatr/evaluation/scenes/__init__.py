"""Simulated hours at sea, on which passages are scored."""
