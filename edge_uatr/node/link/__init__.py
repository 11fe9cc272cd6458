"""From messages to the broker, through outages and within a budget."""
