"""The audio that a node holds on to: the latest seconds in memory, and its recording on the disk."""
