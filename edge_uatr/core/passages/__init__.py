"""From windows to passages: the level says when a ship passes, and the model says what it is."""
