"""What the node reports about itself."""
