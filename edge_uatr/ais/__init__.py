"""Reading AIS logs, and following the ships that pass a hydrophone."""
