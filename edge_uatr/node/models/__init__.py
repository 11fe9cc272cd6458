"""Keeping, trying and swapping the node's models."""
