"""The demo, which runs nodes, a broker and the fleet service on one machine."""
