"""Finite elements on ReLU tensor-product bases."""
