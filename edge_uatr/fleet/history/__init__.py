"""The history is the fleet's database. All its SQL is in this package, and only one module changes each table."""
