"""Smoothers: cheap steps that remove the errors which the coarse spaces cannot show."""

from collections.abc import Callable

import numpy as np

from fem_relu.arrays import Array
from fem_relu.memory import require_memory
from fem_relu.parallel import WORKERS, for_each, in_pieces, split
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.aggregation import Graph
from fem_relu.solvers.multigrid.kernels import Update
from fem_relu.solvers.multigrid.matrices import (
    THREADED_ENTRIES,
    by_rows,
    multiplied,
    residual_of,
    unsigned,
    updated,
)
from fem_relu.solvers.multigrid.products import block_of
from fem_relu.solvers.multigrid.storage import Stored
from fem_relu.solvers.settings import Inverse, UnsuitableError

type Smoother = Callable[[Array, Array | None], Array]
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


def chebyshev(matrix: Stored, weights: Array, steps: int) -> Smoother:
    """Jacobi steps whose lengths are set by the roots of a Chebyshev polynomial of the 4th kind."""
    lengths = np.sin(np.pi * np.arange(steps, 0, -1) / (2 * steps + 1)) ** -2
    first = lengths[0] * weights

    def smooth(load: Array, guess: Array | None) -> Array:
        left = lengths
        if guess is None:
            guess, left = np.empty(len(load)), lengths[1:]
            in_pieces(np.multiply, first, load, guess)
        for length in left:
            guess = updated(matrix, guess, Update(guess, length / lengths[0], first, load))
        return guess

    return smooth


def gauss_seidel(matrix: Stored, steps: Array, sweeps: int, reach: int) -> Smoother:
    """Sweeps forward from zero and backward from a guess, so that a cycle is symmetric.

    `steps` are the inverse diagonal, or zero. No row has a link beyond `reach` rows from itself.
    """
    # Slabs of one colour share no link, so they can be swept at once.
    slabs = split(matrix.height, 2 * WORKERS)
    threaded = matrix.height // len(slabs) > reach and matrix.entries >= 4 * THREADED_ENTRIES
    colours = sweeps * ([slabs[::2], slabs[1::2]] if threaded else [[slice(0, matrix.height)]])

    def smooth(load: Array, guess: Array | None) -> Array:
        backward, guess = guess is not None, np.zeros(len(load)) if guess is None else guess
        arguments = matrix, steps, load, guess, backward
        for own in colours[:: -1 if backward else 1]:
            for_each(lambda slab: kernels.sweep(*arguments, slab.start, slab.stop), own)
        return guess

    return smooth


def incomplete_factors(graph: Graph, symmetric: bool) -> Smoother:
    """A step with LU factors that have no fill.

    They are exact for a tensor-product mass matrix, whose conditioning is what slows Jacobi's
    method at high degree, and nearly so for upwinded convection.
    """
    matrix, unknowns = graph.matrix, np.flatnonzero(graph.diagonal)
    require_memory(24 * matrix.entries, "multigrid")
    # Factors of a matrix with positive links can be unstable, and a heavier diagonal cures that.
    for shift in SHIFTS:
        solve = _factored(matrix, unknowns, shift, symmetric)
        if solve and (largest := _largest_eigenvalue(graph, solve)) < 3:
            break
        solve = None
    else:
        raise UnsuitableError("its smoother is unstable")
    damping, inverse = min(1.0, 1.5 / largest), solve

    def smooth(load: Array, guess: Array | None) -> Array:
        if guess is None:
            return damping * inverse(load)
        return guess + damping * inverse(residual_of(matrix, load, guess))

    return smooth


def _factored(matrix: Stored, unknowns: Array, shift: float, definite: bool) -> Inverse | None:
    """U^-1 L^-1 for A + shift D on the unknowns, or None if a pivot has collapsed."""
    block = block_of(matrix, unknowns)
    block.sort_indices()
    rows = by_rows(block)
    owners = np.repeat(np.arange(rows.height, dtype=np.uint32), np.diff(block.indptr))
    pivots = unsigned(np.flatnonzero(rows.offsets == owners))
    rows.values[pivots] *= 1 + shift
    if not kernels.factor_incompletely(rows, pivots, np.zeros(rows.height), definite):
        return None
    lower, upper = rows._replace(stops=pivots), rows._replace(starts=pivots + 1)

    def solve(residual: Array) -> Array:
        own, correction = residual[unknowns], np.zeros(matrix.height)
        kernels.substitute(lower, upper, own)
        correction[unknowns] = own
        return correction

    return solve


def _largest_eigenvalue(graph: Graph, solve: Inverse) -> float:
    """The spectral radius of solve(A x), from a few steps of Arnoldi's method."""
    roots = np.sqrt(np.abs(graph.diagonal))
    reciprocals = np.divide(1, roots, out=np.zeros(len(roots)), where=roots > 0)
    start = np.random.default_rng(0).standard_normal(len(roots)) * (roots > 0)
    basis, small = [start / np.linalg.norm(start)], np.zeros((POWER_STEPS + 1, POWER_STEPS))
    for step in range(POWER_STEPS):
        new = roots * solve(multiplied(graph.matrix, reciprocals * basis[-1]))
        for index, old in enumerate(basis):
            small[index, step] = new @ old
            new -= small[index, step] * old
        small[step + 1, step] = np.linalg.norm(new)
        basis.append(new / (small[step + 1, step] or 1))
    if not np.isfinite(small).all():
        return np.inf
    return float(np.abs(np.linalg.eigvals(small[:-1])).max())
