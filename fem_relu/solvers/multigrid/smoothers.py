"""Smoothers: cheap steps that remove the errors which the coarse spaces cannot show."""

from collections.abc import Callable

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.coarsening import Graph
from fem_relu.solvers.multigrid.matrices import as_sparse, by_rows, over_rows, residual_of
from fem_relu.solvers.settings import UnsuitableError

Smoother = Callable[[Array, Array | None], Array]
"""From the load and a guess, or None for zero, a better guess."""

POWER_STEPS = 8
SHIFTS = (0, 1e-3, 1e-2, 0.03, 0.1, 0.3, 1, 3, 10)


def jacobi_weights(graph: Graph, tight: bool) -> Array:
    """W, diagonal, such that no eigenvalue of W A is much above 1.

    One over each row's absolute sum is a strict bound. Where the unknowns differ in kind, as shifts
    and turns do, that is not `tight`, and the diagonal is scaled by the largest eigenvalue.
    """
    measure = graph.diagonal if tight else graph.sums
    weights = np.divide(1, measure, out=np.zeros(len(measure)), where=measure > 0)
    if tight:
        weights /= 1.1 * _largest_eigenvalue(graph, lambda residual: weights * residual)
    return weights


def chebyshev(graph: Graph, weights: Array, steps: int) -> Smoother:
    """Jacobi steps whose lengths are set by the roots of a Chebyshev polynomial of the 4th kind."""
    lengths = np.sin(np.pi * np.arange(steps, 0, -1) / (2 * steps + 1)) ** -2
    matrix = graph.matrix

    def smooth(load: Array, guess: Array | None) -> Array:
        spare = np.empty(len(load))
        for length in lengths:
            if guess is None:
                guess = weights * load
                guess *= length
            else:
                over_rows(kernels.relax, matrix, load, guess, weights, length, spare)
                guess, spare = spare, guess
        assert guess is not None
        return guess

    return smooth


def incomplete_factors(graph: Graph, symmetric: bool) -> Smoother:
    """A step with LU factors that have no fill.

    They are exact for a tensor-product mass matrix, whose conditioning is what slows Jacobi's
    method at high degree, and nearly so for upwinded convection.
    """
    matrix, unknowns = graph.matrix, np.flatnonzero(graph.diagonal)
    block = as_sparse(matrix, matrix.size)[unknowns][:, unknowns]
    block.sort_indices()
    rows = by_rows(block)
    pivots = np.flatnonzero(rows.columns == np.repeat(np.arange(rows.size), np.diff(rows.starts)))

    def solve(residual: Array) -> Array:
        own, correction = residual[unknowns], np.zeros(matrix.size)
        kernels.substitute(factors, pivots, own)
        correction[unknowns] = own
        return correction

    # Factors of a matrix with positive links can be unstable, and a heavier diagonal cures that.
    for shift in SHIFTS:
        factors = rows._replace(values=rows.values.copy())
        factors.values[pivots] *= 1 + shift
        if kernels.factor_incompletely(factors, pivots, symmetric) and (
            (largest := _largest_eigenvalue(graph, solve)) < 3
        ):
            break
    else:
        raise UnsuitableError("its smoother is unstable")
    damping = min(1.0, 1.5 / largest)

    def smooth(load: Array, guess: Array | None) -> Array:
        if guess is None:
            return damping * solve(load)
        return guess + damping * solve(residual_of(matrix, load, guess))

    return smooth


def _largest_eigenvalue(graph: Graph, solve: Callable[[Array], Array]) -> float:
    """The spectral radius of solve(A x), from a few steps of Arnoldi's method."""
    roots, zero = np.sqrt(np.abs(graph.diagonal)), np.zeros(graph.matrix.size)
    reciprocals = np.divide(1, roots, out=zero.copy(), where=roots > 0)
    start = np.random.default_rng(0).standard_normal(len(roots)) * (roots > 0)
    basis, small = [start / np.linalg.norm(start)], np.zeros((POWER_STEPS + 1, POWER_STEPS))
    for step in range(POWER_STEPS):
        new = -roots * solve(residual_of(graph.matrix, zero, reciprocals * basis[-1]))
        for index, old in enumerate(basis):
            small[index, step] = new @ old
            new -= small[index, step] * old
        small[step + 1, step] = np.linalg.norm(new)
        basis.append(new / (small[step + 1, step] or 1))
    if not np.isfinite(small).all():
        return np.inf
    return float(np.abs(np.linalg.eigvals(small[:-1])).max())
