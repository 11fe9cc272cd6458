"""Composes training examples from recordings and made-up sounds."""
