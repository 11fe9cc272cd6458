"""Connecting to an MQTT broker. The node and the fleet both connect through this package."""
