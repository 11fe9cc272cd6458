"""Commands to nodes at sea: installing a model, rolling one back, and fetching audio."""
