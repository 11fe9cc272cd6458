"""Getting the node's messages to the broker, through outages and within a budget of bytes per day."""
