"""The fleet's web server: its pages, exports and metrics."""
