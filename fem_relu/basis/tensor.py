"""The one primitive: apply a matrix along each axis of an array."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix, Sparse

DENSE_ADVANTAGE = 16
"""BLAS beats a sparse product, with its transposes, on this many times the entries."""


def along(matrix: Matrix, array: Array, axis: int) -> Array:
    """y[..., i, ...] = sum_j matrix[i, j] x[..., j, ...]. An axis of length 1 is broadcast."""
    if array.shape[axis] == 1 < matrix.shape[1]:
        matrix = np.asarray(matrix.sum(axis=1)).reshape(-1, 1)
    if array.ndim == 1:
        return matrix @ array
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    if not isinstance(matrix, np.ndarray):
        return solve_along(matrix.__matmul__, array, axis)
    if prod(after) == 1:
        result = array.reshape(prod(before), -1) @ matrix.T
    else:
        result = matrix @ array.reshape(prod(before), -1, prod(after))
    return result.reshape(*before, len(matrix), *after)


def solve_along(solve: Callable[[Array], Array], array: Array, axis: int) -> Array:
    """Apply a linear map, given as a function on the columns of a matrix, along one axis."""
    moved = np.moveaxis(array, axis, 0)
    result = solve(moved.reshape(len(moved), -1))
    return np.moveaxis(result.reshape(len(result), *moved.shape[1:]), 0, axis)


def apply(matrices: Sequence[Matrix | None], array: Array) -> Array:
    """(M_1 x ... x M_d) x, without forming the Kronecker product. None is the identity.

    >>> apply([np.ones((1, 2)), None], np.array([[1.0, 2.0], [3.0, 4.0]]))
    array([[4., 6.]])
    """
    steps = [(axis, matrix) for axis, matrix in enumerate(matrices) if matrix is not None]
    # Shrink the array as early as possible, and grow it as late.
    for axis, matrix in sorted(steps, key=lambda step: step[1].shape[0] / array.shape[step[0]]):
        array = along(matrix, array, axis)
    return array


def compact(matrix: Sparse) -> Matrix:
    """A sparse matrix in the form in which `along` applies it fastest."""
    if prod(matrix.shape) <= DENSE_ADVANTAGE * matrix.nnz:
        return matrix.toarray()
    return matrix.tocsr()


def from_rows(values: Array, columns: Array, width: int) -> Sparse:
    """The sparse matrix whose row i has `values[i]` in `columns[i]`."""
    rows, per_row = values.shape
    starts = np.arange(rows + 1) * per_row
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (rows, width))


def kronecker(matrices: Sequence[Matrix]) -> Sparse:
    """M_1 x ... x M_d as a sparse matrix, which acts on arrays raveled in C order."""
    factors = map(scipy.sparse.csr_array, matrices)
    return reduce(lambda left, right: scipy.sparse.kron(left, right, format="csr"), factors)


def outer(vectors: Sequence[Array]) -> Array:
    """The array v_1[i_1] ... v_d[i_d]."""
    return reduce(np.multiply.outer, vectors)


def open_grid(positions: Sequence[Any]) -> tuple[Array, ...]:
    """One-dimensional arrays, each turned along its own axis so that they broadcast to a grid."""
    return np.ix_(*(np.asarray(x, dtype=float) for x in positions))
