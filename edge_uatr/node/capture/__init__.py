"""Reading audio from a sound card, or from a file in its place, and turning the audio into classified windows."""
