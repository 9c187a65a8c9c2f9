"""Multigrid: a cycle with its matrices and smoothers, and coarse spaces by aggregation.

Importing any of these modules loads Numba.
"""
