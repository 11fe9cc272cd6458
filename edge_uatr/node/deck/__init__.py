"""`edge-uatr check`, which tests a buoy on deck before it goes into the water."""
