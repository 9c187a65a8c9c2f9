"""The one primitive: apply a matrix along each axis of an array."""

from collections.abc import Callable, Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.parallel import PIECE, for_each, free_workers, split

PARALLEL_WORK = 2**23
FEW_CELLS = 20

type Product = tuple[Sequence[Matrix | None], Array]
"""A matrix for each axis, and the array that they act on."""


def along(matrix: Matrix, array: Array, axis: int) -> Array:
    """y[..., i, ...] = sum_j matrix[i, j] x[..., j, ...]. An axis of length 1 is broadcast."""
    if array.shape[axis] == 1 < matrix.shape[1]:
        matrix = np.asarray(matrix.sum(axis=1)).reshape(-1, 1)
    before, after = array.shape[:axis], array.shape[axis + 1 :]
    if isinstance(matrix, BandMatrix):
        matrix = matrix.for_lines(prod(before) * prod(after))
    if isinstance(matrix, BandMatrix):
        result = matrix.product(array.reshape(prod(before), -1, prod(after)))
    elif array.ndim == 1:
        return matrix @ array
    elif not isinstance(matrix, np.ndarray):
        return solve_along(matrix.__matmul__, array, axis)
    else:
        result = _dense_product(matrix, array.reshape(prod(before), -1, prod(after)))
    return result.reshape(*before, matrix.shape[0], *after)


def _dense_product(matrix: Array, array: Array) -> Array:
    """y[p, i, q] = sum_j A[i, j] x[p, j, q], shared among the cores if it is large."""
    shape: tuple[int, ...]
    if array.shape[2] == 1:
        left, right, shape = array[:, :, 0], matrix.T, (len(array), len(matrix))
    else:
        left, right, shape = matrix, array, (len(array), len(matrix), array.shape[2])
    if array.size * len(matrix) < PARALLEL_WORK or (workers := free_workers()) == 1:
        return left @ right
    result = np.empty(shape, np.result_type(matrix, array))
    axis = 2 if len(shape) == 3 and len(array) < 4 * workers else 0

    def work(run: slice) -> None:
        part = (slice(None),) * axis + (run,)
        operands = (left[part], right) if len(shape) == 2 else (left, right[part])
        np.matmul(*operands, out=result[part])

    for_each(work, split(shape[axis], workers))
    return result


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
    for axis in _order(matrices, array):
        array = along(matrices[axis], array, axis)
    return array


def _order(matrices: Sequence[Matrix | None], array: Array) -> list[int]:
    """The axes with a matrix, so that the array shrinks as early as possible and grows as late."""
    growth = {i: m.shape[0] / array.shape[i] for i, m in enumerate(matrices) if m is not None}
    return sorted(growth, key=growth.__getitem__)


def apply_each(choices: Sequence[Sequence[Matrix]], array: Array) -> list[Array]:
    """`apply` for several choices of matrices, which share the steps that they start with."""
    known: dict[tuple[int, ...], Array] = {}
    order = _order(choices[0], array)
    return [_started((matrices, array), order, known) for matrices in choices]


def _started(product: Product, order: Sequence[int], known: dict[tuple[int, ...], Array]) -> Array:
    matrices, array = product
    key: tuple[int, ...] = (id(array),)
    for axis in order:
        key += (id(matrices[axis]),)
        if key not in known:
            known[key] = along(matrices[axis], array, axis)
        array = known[key]
    return array


def apply_sum(products: Sequence[Product], order: Sequence[int] | None = None) -> Array:
    """The sum of several `apply`, which take the axes in `order` and share what they can.

    Products that end with the same matrix are added before it, and those that start alike start
    once. A Laplacian on three axes then takes seven steps in place of nine.
    """
    known: dict[tuple[int, ...], Array] = {}

    def total(group: Sequence[Product], axes: Sequence[int]) -> Array:
        if len(axes) == 1:
            starts = [_started(product, axes, known) for product in group]
            return reduce(np.add, starts)
        endings: dict[int, list[Product]] = {}
        for product in group:
            endings.setdefault(id(product[0][axes[-1]]), []).append(product)
        last = axes[-1]
        parts = (along(own[0][0][last], total(own, axes[:-1]), last) for own in endings.values())
        return reduce(_added, parts)

    try:
        return total(products, order or _order(*max(products, key=lambda own: own[1].size)))
    finally:
        # The recursion is a cycle of references, which would keep these arrays for long.
        known.clear()


def _added(total: Array, part: Array) -> Array:
    return np.add(total, part, out=total if total.shape == part.shape else None)


def from_rows(values: Array, columns: Array, width: int) -> Sparse:
    """The sparse matrix whose row i has `values[i]` in `columns[i]`."""
    rows, per_row = values.shape
    starts = np.arange(rows + 1) * per_row
    return scipy.sparse.csr_array((values.ravel(), columns.ravel(), starts), (rows, width))


def banded(values: Array, columns: Array, width: int, cells: int) -> Array | BandMatrix:
    """The same matrix, ready for `along`. Over a few `cells`, blocks would save little."""
    if cells > FEW_CELLS:
        return BandMatrix(from_rows(values, columns, width))
    matrix = np.zeros((len(values), width))
    matrix[np.arange(len(values))[:, None], columns] = values
    return matrix


def kronecker(matrices: Sequence[Matrix]) -> Sparse:
    """M_1 x ... x M_d as a sparse matrix, which acts on arrays raveled in C order."""
    factors = map(scipy.sparse.csr_array, matrices)
    return reduce(lambda left, right: scipy.sparse.kron(left, right, format="csr"), factors)


def outer(vectors: Sequence[Array]) -> Array:
    """The array v_1[i_1] ... v_d[i_d]."""
    return reduce(np.multiply.outer, vectors)


def add_outers(products: Sequence[Sequence[Array]], total: Array) -> None:
    """Add the `outer` of each list of vectors. Only the box where they are not zero is touched."""
    factors = [np.stack(vectors) for vectors in zip(*products, strict=True)]
    spans = [np.flatnonzero(own.any(axis=0)) for own in factors]
    if not all(span.size for span in spans):
        return
    window = tuple(slice(span[0], span[-1] + 1) for span in spans)
    first, *others = (own[:, run] for own, run in zip(factors, window, strict=True))
    rest = np.ones((len(products), 1))
    for own in others:
        rest = (rest[:, :, None] * own[:, None]).reshape(len(products), -1)
    target, multiply = total[window], np.multiply if len(products) == 1 else np.matmul

    def work(rows: slice) -> None:
        target[rows] += multiply(first.T[rows], rest).reshape(target[rows].shape)

    for_each(work, split(len(target), target.size // PIECE))


def open_grid(positions: Sequence[Any]) -> tuple[Array, ...]:
    """One-dimensional arrays, each turned along its own axis so that they broadcast to a grid."""
    ones = (1,) * len(positions)
    return tuple(
        np.asarray(x, dtype=float).reshape(*ones[:axis], -1, *ones[axis + 1 :])
        for axis, x in enumerate(positions)
    )
