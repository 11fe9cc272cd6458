"""From the broker into the history."""
