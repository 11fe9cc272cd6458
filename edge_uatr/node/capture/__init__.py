"""From a sound card, or a file in its place, to windows."""
