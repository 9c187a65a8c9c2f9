"""Operators stored as bands: one array for each offset between a function and its neighbour."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from math import prod

import numpy as np
import scipy.sparse
from numpy.lib.stride_tricks import sliding_window_view

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.assembly.loads import over_tiles
from fem_relu.assembly.quadrature import Quadrature
from fem_relu.assembly.terms import Term, by_region
from fem_relu.basis import Space
from fem_relu.basis.tensor import apply_sum, kronecker
from fem_relu.memory import require_memory
from fem_relu.parallel import WORKERS, for_each, split

SMALL_ENTRIES = 2_500_000
"""Below this size, products go through a SciPy matrix."""
LOADING_ENTRIES = 2.5e8
"""NumPy applies this many entries in about the time that the compiled kernel takes to load."""


class Stencil:
    """bands[o, i] = A[i, i + o] over the unfolded functions, by sum factorisation.

    Along an axis where each term has equal test and trial orders, swapping i and j on that axis
    alone leaves A as it is. Such an axis is `mirrored` and keeps only the offsets o >= 0, so a
    trilinear Laplacian stores 8 numbers for each node in place of 27.
    """

    _entries_applied = 0

    def __init__(self, space: Space, terms: Sequence[Term]) -> None:
        self.space, self.shape = space, space.unfolded_shape
        self.mirrored = [
            all(term.orders[index][0] == term.orders[index][1] for term in terms)
            for index in range(space.dimension)
        ]
        self.widths = [
            (1 if mirrored else 2) * axis.degree + 1
            for axis, mirrored in zip(space, self.mirrored, strict=True)
        ]
        require_memory(8 * prod(self.shape) * (prod(self.widths) + 12), "the operator")
        self.bands = np.zeros((*self.widths, *self.shape))
        for region, group in by_region(terms).items():
            contract = partial(self._contract, group)
            coefficients = [term.coefficient for term in group]
            for tile, block in over_tiles(space, region, coefficients, contract):
                self.bands[(slice(None),) * space.dimension + tile.window] += block

    def _contract(self, terms: Sequence[Term], tile: Quadrature, values: list[Array]) -> Array:
        def pairs(term: Term) -> list[Matrix]:
            lines = zip(tile.rules, term.orders, self.mirrored, strict=True)
            return [rule.pairs(*orders, mirrored) for rule, orders, mirrored in lines]

        total = apply_sum(list(zip(map(pairs, terms), values, strict=True)))
        total = total.reshape(
            [n for w, size in zip(self.widths, total.shape, strict=True) for n in (size // w, w)]
        )
        return total.transpose([*range(1, total.ndim, 2), *range(0, total.ndim, 2)])

    @cached_property
    def table(self) -> Array:
        """Rows (band, shift, offset) with A[i, i + offset] = bands[band, i + shift], all flat.

        Where i + offset falls off the grid, the band holds a zero at that place.
        """
        degrees = np.array([axis.degree for axis in self.space])
        offsets = np.array(list(product(*(range(-k, k + 1) for k in degrees))))
        bands = np.where(self.mirrored, np.abs(offsets), offsets + degrees)
        shifts = np.where(self.mirrored, np.minimum(offsets, 0), 0)
        strides = np.cumprod([1, *self.shape[:0:-1]])[::-1]
        flat_bands = np.ravel_multi_index(tuple(bands.T), self.widths)
        return np.stack([flat_bands, shifts @ strides, offsets @ strides], axis=1)

    @cached_property
    def _small_matrix(self) -> Sparse:
        return self._expanded()

    @property
    def _is_small(self) -> bool:
        return prod(self.shape) * len(self.table) < SMALL_ENTRIES

    def add_product(self, vector: Array, total: Array) -> None:
        size = prod(self.shape)
        if self._is_small:
            total += (self._small_matrix @ vector.ravel()).reshape(total.shape)
            return
        bands, source = self.bands.reshape(-1, size), self.space.unfold(vector).ravel()
        target = np.zeros(size) if self.space.periodic else total.reshape(size, copy=False)

        def plain(rows: slice) -> None:
            for band, shift, offset in self.table.tolist():
                low, high = max(rows.start, -shift, -offset), min(rows.stop, size - offset)
                if low < high:
                    weights = bands[band, low + shift : high + shift]
                    target[low:high] += weights * source[low + offset : high + offset]

        Stencil._entries_applied += size * len(self.table)
        if Stencil._entries_applied < LOADING_ENTRIES:
            for_each(plain, split(size, size // 2**15))
        else:
            from fem_relu.assembly.stencil_kernel import add_band_products

            kernel = partial(add_band_products, bands, self.table, source, target)
            for_each(lambda rows: kernel(rows.start, rows.stop), split(size, WORKERS))
        if self.space.periodic:
            total += self.space.fold(target.reshape(self.shape))

    def add_diagonal(self, total: Array) -> None:
        if any(axis.periodic and axis.size <= axis.degree for axis in self.space):
            # On so short a period a function overlaps its own repeat.
            total += self.to_sparse().diagonal().reshape(self.space.shape)
            return
        band = self.table[len(self.table) // 2, 0]
        total += self.space.fold(self.bands.reshape(-1, *self.shape)[band])

    def to_sparse(self) -> Sparse:
        return self._small_matrix.copy() if self._is_small else self._expanded()

    def _expanded(self) -> Sparse:
        size, count = prod(self.shape), len(self.table)
        require_memory(26 * size * count, "the sparse matrix")
        entries, (band, shift, offset) = np.empty((size, count)), self.table.T

        def fill(rows: slice) -> None:
            runs = sliding_window_view(self.bands.ravel(), rows.stop - rows.start)
            block = runs[band * size + shift + rows.start]
            if rows.start < -shift.min():
                block *= np.arange(rows.start, rows.stop) >= -shift[:, None]
            entries[rows] = block.T

        for_each(fill, split(size, size * count // 2**18))
        index = np.int32 if size * count < 2**31 else np.int64
        columns = np.arange(size, dtype=index)[:, None] + offset.astype(index)
        starts = np.arange(size + 1, dtype=index) * count
        matrix = scipy.sparse.csr_array(
            (entries.ravel(), columns.clip(0, size - 1, out=columns).ravel(), starts), (size, size)
        )
        matrix.eliminate_zeros()
        if not self.space.periodic:
            return matrix
        unfolding = kronecker([axis.unfolding for axis in self.space])
        return (unfolding.T @ matrix @ unfolding).tocsr()
