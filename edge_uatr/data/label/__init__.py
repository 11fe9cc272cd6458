"""Making a data set from recordings and AIS."""
