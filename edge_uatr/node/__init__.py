"""The daemon on the buoy."""
