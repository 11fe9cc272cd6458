"""Trains models with torch, and turns them into model files."""
