"""The test on deck, `edge-uatr check`."""
