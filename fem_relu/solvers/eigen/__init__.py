"""Eigenproblems."""
