"""A node, a broker and a fleet on one machine."""
