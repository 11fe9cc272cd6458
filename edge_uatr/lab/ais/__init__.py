"""AIS logs."""
