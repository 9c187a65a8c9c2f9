"""Bounds and linear constraints: active sets, their multigrid, and cvxopt behind them."""
