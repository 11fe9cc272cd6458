"""Making models, with torch."""
