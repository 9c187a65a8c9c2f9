"""Geometric multigrid on a face: each coarse function is cut off at the coefficients that are held.

Those Galerkin operators see the contact set exactly on every level, so the rate does not depend
on its shape. From one face to the next only the rows near a change are worked out again.
"""

from __future__ import annotations

from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.parallel import WORKERS, for_each, split
from fem_relu.solvers.constrained import truncated_kernels as kernels
from fem_relu.solvers.constrained.coarsening import overlaps
from fem_relu.solvers.constrained.faces import FaceInverse
from fem_relu.solvers.constrained.shared_rows import (
    THREADED_ENTRIES,
    as_rows,
    entries,
    kronecker_matrix,
    kronecker_sum,
    multiplied,
    over_rows,
)
from fem_relu.solvers.constrained.truncated_kernels import Rows
from fem_relu.solvers.krylov import conjugate_gradients, gmres
from fem_relu.solvers.settings import UnsuitableError

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.levels import Level

PATIENCE = 100
NO_SPRINGS = np.empty(0)


class CompiledLevel:
    """A level's matrix and its transfers, in the form that the kernels take."""

    def __init__(self, level: Level) -> None:
        self.level, operator = level, level.operator
        match list(operator.blocks.values()):
            case [[KroneckerSum() as part]] if operator.components == 1:
                self.rows = kronecker_sum(part.products)
            case _:
                self.rows = as_rows(level.matrix)

    def product(self, vector: Array) -> Array:
        return multiplied(self.rows, vector)

    @cached_property
    def transfers(self) -> tuple[Rows, Rows]:
        """The prolongation from the next coarser level, and its transpose."""
        assert self.level.transfer is not None
        factors = self.level.transfer.all_factors
        return kronecker_sum([factors]), kronecker_sum([[factor.T for factor in factors]])

    def transferred(self, vector: Array, transposed: bool) -> Array:
        return multiplied(self.transfers[transposed], np.asarray(vector, float))

    def galerkin_product(self) -> Sparse:
        """P^T A P."""
        transfer = self.level.transfer
        assert transfer is not None
        among = [np.ones([transfer.components] * 2)] * (transfer.components > 1)
        coarse = kronecker_matrix([*among, *map(overlaps, transfer.coarse)])
        size = coarse.shape[0]
        _Grid(self.level, self.rows).project(as_rows(coarse), np.empty(size), np.arange(size))
        return coarse


class _Grid:
    """One level of the cycle: its matrix, and how much of each function the coarser ones keep."""

    def __init__(self, level: Level, rows: Rows) -> None:
        self.level, self.rows, self.size, self.entries = level, rows, level.size, entries(rows)
        self.weights, self.springs, self.steps = np.ones(self.size), NO_SPRINGS, np.empty(0)
        self.sweeps = level.operator.space.degree
        # Slabs of one colour share no function, so they can be swept at once.
        slabs, first = split(self.size, 2 * WORKERS), level.operator.space.axes[0]
        apart = level.operator.components == 1 and first.size >= len(slabs) * (first.degree + 2)
        threaded = apart and self.entries >= 2 * THREADED_ENTRIES
        self.colours = [slabs[::2], slabs[1::2]] if threaded else [[slice(0, self.size)]]

    def project(self, coarse: Rows, diagonal: Array, rows: Array) -> None:
        """Work out some rows of the next coarser matrix."""
        own = self.rows, self.springs, self.weights, *self.level.compiled.transfers
        work = 8 * len(rows) * self.entries // self.size
        over_rows(len(rows), work, kernels.galerkin, *own, coarse, diagonal, rows)

    def smooth(self, load: Array, guess: Array, backward: bool) -> None:
        arguments = self.rows, self.springs, self.steps, load, guess, backward
        for slabs in self.colours[:: -1 if backward else 1] * self.sweeps:
            for_each(lambda slab: kernels.sweep(*arguments, slab.start, slab.stop), slabs)

    def restricted_defect(self, load: Array, guess: Array) -> Array:
        left = np.empty(self.size)
        arguments = self.rows, self.springs, self.weights, load, guess, left
        over_rows(self.size, self.entries, kernels.defect, *arguments)
        return self.level.restricted(left)

    def correct(self, guess: Array, coarse: Array) -> None:
        arguments = self.level.compiled.transfers[0], self.weights, coarse, guess
        over_rows(self.size, 2 * self.size, kernels.add_product, *arguments)


class MultigridFaces:
    """Conjugate gradients, or GMRES without symmetry, with one V-cycle as the preconditioner."""

    name = "multigrid"

    def __init__(self, level: Level) -> None:
        if level.coarser is None:
            raise UnsuitableError("there is no coarser grid")
        self.grids, self.matrices, self._diagonals = [_Grid(level, level.compiled.rows)], [], []
        while (coarser := self.grids[-1].level.coarser) is not None:
            own = coarser.matrix
            copy = scipy.sparse.csr_array((own.data.copy(), own.indices, own.indptr), own.shape)
            self.grids.append(_Grid(coarser, as_rows(copy)))
            self.matrices.append(copy)
            self._diagonals.append(coarser.diagonal * coarser.alive)

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        top, mask = self.grids[0], free.astype(float)
        self._truncate(mask, springs)

        def product(vector: Array) -> Array:
            image = np.zeros(top.size) if springs is None else mask * springs * vector
            over_rows(top.size, top.entries, kernels.add_product, top.rows, mask, vector, image)
            return image

        def inverse(residual: Array, reduction: float) -> Array:
            residual = residual * mask
            if not (first := np.einsum("i,i,i", residual, residual, top.steps)):
                return residual

            def cycle(left: Array) -> Array:
                # A zero ends the iteration, and saves the cycle that would only confirm that.
                is_small = np.einsum("i,i,i", left, left, top.steps) <= reduction**2 * first
                return np.zeros(top.size) if is_small else self._cycle(left)

            goal = residual, reduction, PATIENCE
            if top.level.operator.is_symmetric:
                return conjugate_gradients(product, cycle, *goal)[0]
            return gmres(product, self._cycle, *goal, np.sqrt(top.steps + 1e-300))[0]

        return inverse

    def _truncate(self, mask: Array, springs: Array | None) -> None:
        top = self.grids[0]
        own = top.level.diagonal
        steps = mask / (own if springs is None else own + springs)
        # A stiff spring holds its coefficient nearly as a bound does.
        weights = mask if springs is None else own * steps
        is_new = springs is not None or len(top.springs) > 0
        changed = np.arange(top.size) if is_new else np.flatnonzero(weights != top.weights)
        top.weights, top.steps = weights, steps
        top.springs = NO_SPRINGS if springs is None else springs
        for (fine, coarse), diagonal in zip(pairwise(self.grids), self._diagonals, strict=True):
            changed = _reached(fine.level.compiled.transfers[0], changed, coarse.size)
            if fine is top:
                changed = _reached(coarse.rows, changed, coarse.size)
            fine.project(coarse.rows, diagonal, changed)
            coarse.weights = (diagonal > 0).astype(float)
            coarse.steps = coarse.weights / np.where(diagonal > 0, diagonal, 1)
        scale = np.sqrt(self.grids[-1].steps)
        # Functions that were cut off can coincide, so the matrix needs a slight shift.
        shifted = scale[:, None] * self.matrices[-1].toarray() * scale + 1e-10 * np.eye(len(scale))
        self._coarsest = scale[:, None] * np.linalg.inv(shifted) * scale

    def _cycle(self, load: Array, depth: int = 0) -> Array:
        if depth == len(self.grids) - 1:
            return self._coarsest @ load
        grid, guess = self.grids[depth], np.zeros(len(load))
        grid.smooth(load, guess, backward=False)
        grid.correct(guess, self._cycle(grid.restricted_defect(load, guess), depth + 1))
        grid.smooth(load, guess, backward=True)
        return guess


def _reached(matrix: Rows, rows: Array, width: int) -> Array:
    marks = np.zeros(width, bool)
    kernels.mark_columns(matrix, rows, marks)
    return np.flatnonzero(marks)
