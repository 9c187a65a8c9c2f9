"""Algebraic multigrid, for coefficients that jump and domains that are cut."""
