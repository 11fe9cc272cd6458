"""The one way to connect to a broker."""
