"""The fleet's database. All of its SQL is in this package, and each table is changed by one module only."""
