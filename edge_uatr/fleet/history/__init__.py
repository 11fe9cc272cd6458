"""The fleet's database: writing it, and reading it."""
