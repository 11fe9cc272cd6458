"""Receiving the nodes' messages from the broker, and asking for lost messages again."""
