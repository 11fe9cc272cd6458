"""The audio that a node keeps: the latest seconds in memory, and clips, trial audio and a recording on the disk."""
