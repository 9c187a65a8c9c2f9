"""Products and transposes of multigrid's matrices, on all cores."""

from itertools import chain

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each
from fem_relu.solvers.multigrid import product_kernels as kernels
from fem_relu.solvers.multigrid.matrices import NONE, by_rows, picking, require_short, runs, stored
from fem_relu.solvers.multigrid.product_kernels import Sums, Triple
from fem_relu.solvers.multigrid.storage import Rows, Stored

CHUNK = 2**20
"""Entries of a product for which room is made at a time."""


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


def _scratch(triple: Triple) -> tuple[Sums, ...]:
    lanes = len(triple.lanes)
    widths = triple.left.width, triple.middle.width, triple.right.width
    return tuple(
        Sums(np.zeros(n * lanes), np.zeros(n, bool), np.empty(n, np.uint32)) for n in widths
    )


def _runs(triple: Triple, count: int) -> list[slice]:
    return runs(count, 4 * count * triple.left.longest * triple.middle.longest)


def product(left: Rows, middle: Stored, right: Rows, alike: int = 1, zeros: bool = False) -> Sparse:
    """left @ middle @ right, a row at a time, so that no product of two is ever stored.

    It is quicker if each `alike` rows of `left` in turn have about the same pattern. With `zeros`,
    it has an entry wherever the patterns give one. Its rows are not sorted.
    """
    triple = Triple(left, middle, right, NONE, tuple(range(alike)))
    lengths = np.zeros(left.height, np.int64)

    def chunks(run: slice) -> list[tuple[Array, Array]]:
        found: list[tuple[Array, Array]] = []
        start, scratch, room = run.start, _scratch(triple), CHUNK + alike * right.width
        while not found or start < run.stop:
            require_memory(12 * int(lengths.sum()), "multigrid")
            entries = columns, values = np.empty(room, np.uint32), np.empty(room)
            stop = kernels.append_rows(triple, scratch, zeros, lengths, entries, start, run.stop)
            filled, start = lengths[start * alike : stop * alike].sum(), stop
            found.append((columns[:filled], values[:filled]))
        return found

    parts = for_each(chunks, _runs(triple, left.height // alike))
    columns, values = map(np.concatenate, zip(*chain(*parts), strict=True))
    require_short(len(values))
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    shape = left.height, right.width
    return scipy.sparse.csr_array((values, columns.view(np.int32), starts), shape)


def renew(triple: Triple, known: Rows, diagonal: Array, rows: Array) -> None:
    """Work out some rows of a `product` with zeros again, and its diagonal, for other weights."""

    def work(run: slice) -> None:
        kernels.renew_rows(triple, _scratch(triple), known, diagonal, rows[run])

    for_each(work, _runs(triple, len(rows)))


def reached(matrix: Rows, rows: Array) -> Array:
    """The columns in which some of the listed rows have an entry."""
    counts = np.zeros(matrix.width, np.uint32)
    kernels.count_columns(matrix, counts, rows, True)
    return np.flatnonzero(counts)


def block_of(matrix: Stored, unknowns: Array) -> Sparse:
    """The square part of a matrix on some of its unknowns."""
    picks = by_rows(picking(unknowns, matrix.width))
    return product(picks, matrix, transposed(picks))
