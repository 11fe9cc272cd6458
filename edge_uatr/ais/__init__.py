"""AIS: reading its logs, and following ships around a hydrophone."""
