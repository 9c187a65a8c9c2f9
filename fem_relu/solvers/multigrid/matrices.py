"""The matrices of multigrid's levels, and their products on all cores."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.stencil import Stencil
from fem_relu.parallel import WORKERS, for_each, in_parallel, split
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.kernels import Rows

NO_INDICES, NO_NUMBERS = np.empty(0, np.int64), np.empty(0)
THREADED_ENTRIES = 2**18
"""Less work than this is done before another thread would have woken."""
SLABS = 16


def by_rows(matrix: Sparse) -> Rows:
    starts, columns = matrix.indptr.astype(np.int64), np.asarray(matrix.indices, np.int32)
    longest = int(np.diff(starts).max(initial=0))
    return Rows(matrix.data, starts, columns, NO_INDICES, NO_INDICES, longest, matrix.shape[0])


def by_bands(stencil: Stencil) -> Rows:
    """A stencil of degree 1 with no periodic axis. Its bands are shared, not copied."""
    size, (band, shift, offsets) = stencil.space.size, stencil.table.T
    values, places, columns = stencil.bands.ravel(), band * size + shift, np.empty(0, np.int32)
    return Rows(values, NO_INDICES, columns, places, offsets.copy(), len(offsets), size)


def as_sparse(matrix: Rows, width: int) -> Sparse:
    starts = matrix.starts.astype(np.int32 if matrix.starts[-1] < 2**31 else np.int64)
    return scipy.sparse.csr_array((matrix.values, matrix.columns, starts), (matrix.size, width))


def entries(matrix: Rows) -> int:
    return matrix.size * len(matrix.offsets) or len(matrix.values)


def runs(matrix: Rows, most: int = WORKERS) -> list[slice]:
    return split(matrix.size, min(most, entries(matrix) // THREADED_ENTRIES))


def over_rows(kernel: Callable[..., None], matrix: Rows, *arguments: Any) -> None:
    for_each(lambda run: kernel(matrix, *arguments, run.start, run.stop), runs(matrix))


def residual_of(matrix: Rows, load: Array, vector: Array) -> Array:
    residual = np.empty(matrix.size)
    over_rows(kernels.relax, matrix, load, vector, NO_NUMBERS, 0.0, residual)
    return residual


def restricted(transfer: Rows, width: int, fine: Array) -> Array:
    def part(run: slice) -> Array:
        coarse = np.zeros(width)
        kernels.restrict(transfer, fine, coarse, run.start, run.stop)
        return coarse

    return np.sum(list(in_parallel(part, runs(transfer))), axis=0)


def _slab(
    left: Rows,
    right: Rows,
    width: int,
    run: slice,
    free: Array | None = None,
    floors: Array = NO_NUMBERS,
    damping: float = 0.0,
) -> Sparse:
    """Some rows of the product, which has `width` columns."""
    size, free = run.stop - run.start, np.ones(left.size, bool) if free is None else free
    room = size * min(left.longest + 1, 48) + width + 1
    while True:
        values, columns = np.empty(room), np.empty(room, np.int32)
        slab = Rows(values, np.zeros(size + 1, np.int64), columns, NO_INDICES, NO_INDICES, 0, size)
        scratch = np.zeros(width, np.int32), np.zeros(width)
        if kernels.multiply(left, right, free, floors, damping, run.start, slab, *scratch) == size:
            filled = slab.starts[-1]
            return as_sparse(slab._replace(values=values[:filled], columns=columns[:filled]), width)
        room *= 3


def product(left: Rows, right: Sparse, *options: Any) -> Sparse:
    """left @ right, with the options of `kernels.multiply`: free, floors and damping."""
    rows, width = by_rows(right), right.shape[1]
    slabs = in_parallel(lambda run: _slab(left, rows, width, run, *options), runs(left, SLABS))
    return scipy.sparse.vstack(list(slabs), format="csr")


def galerkin(matrix: Rows, free: Array, transfer: Rows, width: int) -> Sparse:
    """P^T A P, summed over slabs of rows, since A P whole would be larger than A."""

    def part(run: slice) -> tuple[Array, Sparse]:
        image = by_rows(_slab(matrix, transfer, width, run, free))
        starts = transfer.starts[run.start : run.stop + 1]
        own = slice(starts[0], starts[-1])
        piece = transfer._replace(
            values=transfer.values[own],
            columns=transfer.columns[own],
            starts=starts - starts[0],
            size=image.size,
        )
        transposed = as_sparse(piece, width).T.tocsr()
        reached = np.flatnonzero(np.diff(transposed.indptr))
        return reached, _slab(by_rows(transposed[reached]), image, width, slice(0, len(reached)))

    reached, parts = zip(*in_parallel(part, runs(matrix, SLABS)), strict=True)
    targets = np.concatenate(reached)
    links = (np.ones(len(targets)), (targets, np.arange(len(targets))))
    summing = scipy.sparse.csr_array(links, (width, len(targets)))
    return product(by_rows(summing), scipy.sparse.vstack(parts, format="csr"))
