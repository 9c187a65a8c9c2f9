"""Multigrid's matrices from SciPy's, and their products with vectors on all cores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.parallel import WORKERS, for_each, split
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.kernels import Update
from fem_relu.solvers.multigrid.storage import Bands, Rows, Stored
from fem_relu.solvers.settings import UnsuitableError

NONE = np.empty(0)
THREADED_ENTRIES = 150_000
"""Less work than this is done before another thread would have woken."""


def unsigned(indices: Array) -> Array:
    return indices.astype(np.int32, copy=False).view(np.uint32)


def require_short(entries: int) -> None:
    if entries >= 2**31:
        raise UnsuitableError("it numbers the entries in 32 bits")


def stored(
    starts: Array, stops: Array, offsets: Array, values: Array, width: int, bases: Array = NONE
) -> Rows:
    lengths = stops - starts
    bases = bases if len(bases) else np.zeros(len(starts), np.uint32)
    sizes = len(starts), width, int(lengths.max(initial=0)), int(lengths.sum())
    return Rows(starts, stops, bases, offsets, values, *sizes)


def by_rows(matrix: Sparse) -> Rows:
    """A view of a CSR array, which shares its values."""
    require_short(matrix.nnz)
    starts = unsigned(matrix.indptr)
    return stored(starts[:-1], starts[1:], unsigned(matrix.indices), matrix.data, matrix.shape[1])


def picking(columns: Array, width: int, values: Array | None = None) -> Sparse:
    """The matrix with one entry, by default 1, in column columns[i] of row i, unless that is -1."""
    members = columns >= 0
    starts = np.append(0, np.cumsum(members)).astype(np.int32)
    data = np.ones(starts[-1]) if values is None else values[members]
    indices = columns[members].astype(np.int32)
    return scipy.sparse.csr_array((data, indices, starts), (len(columns), width))


def runs(count: int, work: int) -> list[slice]:
    """Runs of `count` rows for the cores, if they hold enough `work`."""
    return split(count, min(WORKERS, work // THREADED_ENTRIES))


def over_rows(kernel: Callable[..., None], matrix: Stored, *arguments: Any) -> None:
    own = runs(matrix.height, matrix.entries)
    for_each(lambda run: kernel(matrix, *arguments, run.start, run.stop), own)


def updated(matrix: Stored, vector: Array, update: Update, result: Array | None = None) -> Array:
    result = np.empty(matrix.height) if result is None else result
    kernel = kernels.update_by_bands if isinstance(matrix, Bands) else kernels.update_by_rows
    over_rows(kernel, matrix, vector, update, result)
    return result


def multiplied(matrix: Stored, vector: Array, weights: Array = NONE) -> Array:
    """weights (M vector)."""
    return updated(matrix, vector, Update(NONE, -1.0, weights, NONE))


def residual_of(matrix: Stored, load: Array, vector: Array, weights: Array = NONE) -> Array:
    """weights (load - M vector)."""
    return updated(matrix, vector, Update(NONE, 1.0, weights, load))
