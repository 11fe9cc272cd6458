"""What the link keeps on the disk."""
