"""Finds passages in a stream of windows. The level says when a ship passes, and the model says what the ship is."""
