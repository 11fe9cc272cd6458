"""Sending the messages in the outbox to the broker."""
