"""What the fleet serves over HTTP."""
