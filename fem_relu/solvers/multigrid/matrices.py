"""Products of multigrid's matrices with vectors and with each other, on all cores."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.memory import require_memory
from fem_relu.parallel import WORKERS, for_each, split
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.kernels import Scratch, Triple, Update
from fem_relu.solvers.multigrid.storage import Bands, Rows, Stored
from fem_relu.solvers.settings import UnsuitableError

NONE = np.empty(0)
THREADED_ENTRIES = 150_000
"""Less work than this is done before another thread would have woken."""
CHUNK = 2**19
"""Entries of a product for which room is made at a time."""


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


def transposed(matrix: Rows) -> Rows:
    """The transpose, without the zeros that were stored."""
    parts = [np.arange(run.start, run.stop) for run in runs(matrix.height, matrix.entries)]
    counts, each = np.zeros((len(parts), matrix.width), np.uint32), range(len(parts))
    for_each(lambda own: kernels.count_columns(matrix, counts[own], parts[own], False), each)
    ends = np.cumsum(counts.T, dtype=np.uint32).reshape(-1, len(parts)).T
    places = np.ascontiguousarray(ends - counts)
    starts, entries = places[0].copy(), (np.empty(counts.sum(), np.uint32), np.empty(counts.sum()))
    for_each(lambda own: kernels.transpose(matrix, places[own], *entries, parts[own]), each)
    return stored(starts, places[-1], *entries, matrix.height)


def _scratch(triple: Triple) -> Scratch:
    left, middle, right, _ = triple
    touched = np.empty(min(middle.width, left.longest * middle.longest), np.uint32)
    inner = np.zeros(middle.width), np.zeros(middle.width, bool), touched
    return Scratch(*inner, np.zeros(right.width), np.zeros(right.width, bool))


def _work(triple: Triple, rows: int) -> int:
    return 4 * rows * triple.left.longest * triple.middle.longest


def product(left: Rows, middle: Stored, right: Rows) -> Sparse:
    """left @ middle @ right, a row at a time, so that no product of two is ever stored.

    It has an entry wherever the patterns give one, even a zero. Its rows are not sorted.
    """
    triple, lengths = Triple(left, middle, right, NONE), np.zeros(left.height, np.int64)

    def chunks(run: slice) -> list[tuple[Array, Array]]:
        found: list[tuple[Array, Array]] = []
        start, scratch = run.start, _scratch(triple)
        room = CHUNK + min(right.width, len(scratch.touched) * right.longest)
        while not found or start < run.stop:
            require_memory(24 * int(lengths.sum()), "multigrid")
            columns, values = np.empty(room, np.uint32), np.empty(room)
            stop = kernels.append_rows(triple, scratch, lengths, columns, values, start, run.stop)
            filled, start = lengths[start:stop].sum(), stop
            found.append((columns[:filled], values[:filled]))
        return found

    parts = for_each(chunks, runs(left.height, _work(triple, left.height)))
    columns, values = map(np.concatenate, zip(*chain(*parts), strict=True))
    require_short(len(values))
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    shape = left.height, right.width
    return scipy.sparse.csr_array((values, columns.view(np.int32), starts), shape)


def renew(triple: Triple, known: Rows, diagonal: Array, rows: Array) -> None:
    """Work out some rows of a `product` again, and its diagonal, for other weights."""

    def work(run: slice) -> None:
        kernels.renew_rows(triple, _scratch(triple), known, diagonal, rows[run])

    for_each(work, runs(len(rows), _work(triple, len(rows))))


def reached(matrix: Rows, rows: Array) -> Array:
    """The columns in which some of the listed rows have an entry."""
    counts = np.zeros(matrix.width, np.uint32)
    kernels.count_columns(matrix, counts, rows, True)
    return np.flatnonzero(counts)


def block_of(matrix: Stored, unknowns: Array) -> Sparse:
    """The square part of a matrix on some of its unknowns."""
    picks = by_rows(picking(unknowns, matrix.width))
    return product(picks, matrix, transposed(picks))
