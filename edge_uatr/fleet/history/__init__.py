"""Writing the fleet's history."""
