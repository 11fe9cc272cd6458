"""Checking passages against AIS."""
