"""Real parts that the tests and benchmarks start, and signals and models with known answers."""
