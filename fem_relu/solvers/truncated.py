"""Geometric multigrid on a face: each coarse function is cut off at the coefficients that are held.

Those Galerkin operators see the contact set exactly on every level, so the rate does not depend
on its shape. From one face to the next only the rows near a change are worked out again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.basis.tensor import kronecker
from fem_relu.memory import require_memory
from fem_relu.parallel import WORKERS, for_each, split
from fem_relu.solvers import truncated_kernels as kernels
from fem_relu.solvers.faces import FaceInverse
from fem_relu.solvers.krylov import conjugate_gradients, gmres
from fem_relu.solvers.settings import UnsuitableError
from fem_relu.solvers.truncated_kernels import Rows

if TYPE_CHECKING:
    from fem_relu.solvers.levels import Level

THREADED_ENTRIES = 400_000
PATIENCE = 100
NO_SPRINGS = np.empty(0)


def as_rows(matrix: Sparse) -> Rows:
    if matrix.nnz >= 2**31:
        raise UnsuitableError("it numbers the entries in 32 bits")
    starts, columns = (a.astype(np.int32, copy=False) for a in (matrix.indptr, matrix.indices))
    return starts.view(np.uint32), columns.view(np.uint32), matrix.data


def _over(count: int, entries: int, kernel: Callable, *arguments: Any) -> None:
    """Run a kernel over `count` rows: on all cores, if they hold enough entries."""
    if entries < THREADED_ENTRIES:
        kernel(*arguments, 0, count)
    else:
        for_each(lambda run: kernel(*arguments, run.start, run.stop), split(count, 2 * WORKERS))


def multiplied(matrix: Rows, vector: Array) -> Array:
    image = np.empty(len(matrix[0]) - 1)
    _over(len(image), len(matrix[1]), kernels.multiply, matrix, vector, image)
    return image


def kronecker_sum(products: Sequence[Sequence[Sparse]]) -> Sparse:
    """sum_t M_t1 x ... x M_td, written straight into its rows."""
    factors = []
    for half in (slice(-1), slice(-1, None)):
        matrices = [kronecker(product[half] or [np.eye(1)]) for product in products]
        pattern, values = matrices[0], matrices[0].data[None]
        if len(products) > 1:
            pattern = sum(map(abs, matrices[1:]), abs(pattern))
            places = pattern.tocoo().coords
            values = np.stack([matrix[places] for matrix in matrices])
        factors.append((pattern.shape, (*as_rows(pattern)[:2], values)))
    (left_shape, left), (right_shape, right) = factors
    shape, entries = tuple(np.multiply(left_shape, right_shape)), len(left[1]) * len(right[1])
    require_memory(16 * entries, "the sparse matrix")
    if entries >= 2**31:
        raise UnsuitableError("it numbers the entries in 32 bits")
    starts, columns = np.zeros(shape[0] + 1, np.int32), np.empty(entries, np.int32)
    whole = starts.view(np.uint32), columns.view(np.uint32), np.empty(entries)
    _over(left_shape[0], entries, kernels.kronecker_rows, left, right, right_shape[1], whole)
    return scipy.sparse.csr_array((whole[2], columns, starts), shape)


def galerkin_product(level: Level, pattern: Sparse) -> Sparse:
    """P^T A P, written over the entries of a `pattern` that holds it."""
    grid, size = _Grid(level, level.matrix), pattern.shape[0]
    grid.project(as_rows(pattern), np.empty(size), np.arange(size))
    return pattern


class _Grid:
    """One level of the cycle: its matrix, and how much of each function the coarser ones keep."""

    def __init__(self, level: Level, matrix: Sparse) -> None:
        self.level, self.matrix, self.rows, self.size = level, matrix, as_rows(matrix), level.size
        self.diagonal = level.diagonal * level.alive
        self.weights, self.springs, self.steps = np.ones(self.size), NO_SPRINGS, np.empty(0)
        self.sweeps = level.operator.space.degree
        if (transfer := level.transfer) is not None:
            self.prolongation = as_rows(transfer.prolongation)
            self.restriction = as_rows(transfer.restriction)
        # Slabs of one colour share no function, so they can be swept at once.
        slabs = split(self.size, 2 * WORKERS)
        first = level.operator.space.axes[0]
        apart = level.operator.components == 1 and first.size >= len(slabs) * (first.degree + 2)
        threaded = apart and matrix.nnz >= 2 * THREADED_ENTRIES
        self.colours = [slabs[::2], slabs[1::2]] if threaded else [[slice(0, self.size)]]

    def project(self, coarse: Rows, diagonal: Array, rows: Array) -> None:
        transfers = self.prolongation, self.restriction
        arguments = self.rows, self.springs, self.weights, *transfers, coarse, diagonal, rows
        _over(len(rows), 8 * len(rows) * self.matrix.nnz // self.size, kernels.galerkin, *arguments)

    def smooth(self, load: Array, guess: Array, backward: bool) -> None:
        arguments = self.rows, self.springs, self.steps, load, guess, backward
        for slabs in self.colours[:: -1 if backward else 1] * self.sweeps:
            for_each(lambda slab: kernels.sweep(*arguments, slab.start, slab.stop), slabs)

    def restricted_defect(self, load: Array, guess: Array) -> Array:
        left = np.empty(self.size)
        arguments = self.rows, self.springs, self.weights, load, guess, left
        _over(self.size, self.matrix.nnz, kernels.defect, *arguments)
        return multiplied(self.restriction, left)

    def correct(self, guess: Array, coarse: Array) -> None:
        arguments = self.prolongation, self.weights, coarse, guess
        _over(self.size, len(self.prolongation[1]), kernels.add_product, *arguments)


class MultigridFaces:
    """Conjugate gradients, or GMRES without symmetry, with one V-cycle as the preconditioner."""

    name = "multigrid"

    def __init__(self, level: Level) -> None:
        if level.coarser is None:
            raise UnsuitableError("there is no coarser grid")
        self.grids, self.cycles = [_Grid(level, level.matrix)], 0
        while (coarser := self.grids[-1].level.coarser) is not None:
            own = coarser.matrix
            copy = scipy.sparse.csr_array((own.data.copy(), own.indices, own.indptr), own.shape)
            self.grids.append(_Grid(coarser, copy))

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        top, mask = self.grids[0], free.astype(float)
        self._truncate(mask, springs)

        def product(vector: Array) -> Array:
            image = np.zeros(top.size) if springs is None else mask * springs * vector
            _over(top.size, top.matrix.nnz, kernels.add_product, top.rows, mask, vector, image)
            return image

        def inverse(residual: Array, reduction: float) -> Array:
            if not (residual := residual * mask).any():
                return residual
            enough = reduction**2 * np.einsum("i,i,i", residual, residual, top.steps)

            def cycle(left: Array) -> Array:
                # A zero ends the iteration, and saves the cycle that would only confirm that.
                is_small = np.einsum("i,i,i", left, left, top.steps) <= enough
                return np.zeros(top.size) if is_small else self._cycle(left)

            goal = residual, reduction, PATIENCE
            if top.level.operator.is_symmetric:
                correction, cycles = conjugate_gradients(product, cycle, *goal)
            else:
                correction, cycles = gmres(product, self._cycle, *goal, np.sqrt(top.steps + 1e-300))
            self.cycles += cycles
            return correction

        return inverse

    def _truncate(self, mask: Array, springs: Array | None) -> None:
        top = self.grids[0]
        diagonal = top.level.diagonal if springs is None else top.level.diagonal + springs
        # A stiff spring holds its coefficient nearly as a bound does.
        weights = mask if springs is None else mask * top.level.diagonal / diagonal
        changed = np.flatnonzero(
            (weights != top.weights) | (len(top.springs) > 0 or springs is not None)
        )
        top.weights, top.steps = weights, mask / diagonal
        top.springs = NO_SPRINGS if springs is None else springs
        for fine, coarse in pairwise(self.grids):
            changed = kernels.reached(fine.prolongation, changed, coarse.size)
            if fine is top:
                changed = kernels.reached(coarse.rows, changed, coarse.size)
            fine.project(coarse.rows, coarse.diagonal, changed)
            coarse.weights = (coarse.diagonal > 0).astype(float)
            coarse.steps = coarse.weights / np.where(coarse.diagonal > 0, coarse.diagonal, 1)
        last = self.grids[-1]
        scale = np.sqrt(last.steps)
        # Functions that were cut off can coincide, so the matrix needs a slight shift.
        shifted = scale[:, None] * last.matrix.toarray() * scale + 1e-10 * np.eye(last.size)
        self._coarsest = scale[:, None] * np.linalg.inv(shifted) * scale

    def _cycle(self, load: Array, depth: int = 0) -> Array:
        if depth == len(self.grids) - 1:
            return self._coarsest @ load
        grid, guess = self.grids[depth], np.zeros(len(load))
        grid.smooth(load, guess, backward=False)
        grid.correct(guess, self._cycle(grid.restricted_defect(load, guess), depth + 1))
        grid.smooth(load, guess, backward=True)
        return guess
