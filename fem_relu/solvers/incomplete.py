"""Incomplete factorisation, which follows strong convection. Importing this loads Numba."""

import numpy as np
from numba import njit

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.solvers.direct import Solve, on_unknowns
from fem_relu.solvers.settings import Inverse, UnsuitableError


@njit(cache=True, nogil=True)
def _factor(starts: Array, columns: Array, entries: Array, diagonals: Array) -> bool:
    """Overwrite a CSR matrix with L and U, dropping fill. False if a pivot is not positive."""
    place = np.full(len(diagonals), -1)
    for row in range(len(diagonals)):
        for entry in range(starts[row], starts[row + 1]):
            place[columns[entry]] = entry
        diagonals[row] = place[row]
        for entry in range(starts[row], place[row]):
            pivot = diagonals[columns[entry]]
            entries[entry] /= entries[pivot]
            for other in range(pivot + 1, starts[columns[entry] + 1]):
                if place[columns[other]] >= 0:
                    entries[place[columns[other]]] -= entries[entry] * entries[other]
        if place[row] < 0 or not entries[place[row]] > 1e-3:
            return False
        for entry in range(starts[row], starts[row + 1]):
            place[columns[entry]] = -1
    return True


@njit(cache=True, nogil=True, fastmath=True)
def _substitute(starts: Array, columns: Array, entries: Array, diagonals: Array, x: Array) -> Array:
    for row in range(len(x)):
        total = x[row]
        for entry in range(starts[row], diagonals[row]):
            total -= entries[entry] * x[columns[entry]]
        x[row] = total
    for row in range(len(x) - 1, -1, -1):
        total = x[row]
        for entry in range(diagonals[row] + 1, starts[row + 1]):
            total -= entries[entry] * x[columns[entry]]
        x[row] = total / entries[diagonals[row]]
    return x


def _prepare(matrix: Sparse) -> Solve:
    """ILU(0) of a matrix with a unit diagonal, which is raised until the factors are stable."""
    matrix.sort_indices()
    size = matrix.shape[0]
    pattern, diagonals = (matrix.indptr, matrix.indices), np.empty(size, matrix.indptr.dtype)
    on_diagonal = matrix.indices == np.repeat(np.arange(size), np.diff(matrix.indptr))
    for shift in (0, 0.02, 0.1, 0.4, 1.5):
        entries = matrix.data + shift * on_diagonal
        if _factor(*pattern, entries, diagonals):
            growth = np.abs(_substitute(*pattern, entries, diagonals, np.ones(size))).max()
            if growth < 1e3 * size**0.5:
                return lambda load: _substitute(*pattern, entries, diagonals, load.copy())
    raise UnsuitableError("the incomplete factors are unstable")


def incomplete_inverse(operator: Operator, free: Array) -> Inverse:
    return on_unknowns(operator, np.flatnonzero(free), _prepare)
