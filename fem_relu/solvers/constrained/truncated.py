"""Geometric multigrid on a face: each coarse function is cut off at the coefficients that are held.

Those Galerkin operators see the contact set exactly on every level, so the rate does not depend
on its shape. From one face to the next only the rows near a change are worked out again.
"""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.solvers.constrained.coarsening import GalerkinOperator
from fem_relu.solvers.constrained.faces import FaceInverse
from fem_relu.solvers.constrained.shared_rows import kronecker_sum
from fem_relu.solvers.krylov import conjugate_gradients, gmres
from fem_relu.solvers.multigrid.bands import by_bands
from fem_relu.solvers.multigrid.cycle import Cycle, coarsest_inverse
from fem_relu.solvers.multigrid.matrices import NONE, by_rows, multiplied
from fem_relu.solvers.multigrid.product_kernels import Triple
from fem_relu.solvers.multigrid.products import product, reached, renew
from fem_relu.solvers.multigrid.smoothers import gauss_seidel
from fem_relu.solvers.multigrid.storage import Bands, Rows, Sprung, Stored
from fem_relu.solvers.settings import Inverse, UnsuitableError

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.levels import Level

PATIENCE = 100
SHIFT = 1e-10
"""Functions that were cut off can coincide, so the coarsest matrix needs a slight shift."""


class CompiledLevel:
    """A level's matrix and its transfers, in the form that the kernels take."""

    def __init__(self, level: Level) -> None:
        self.level, operator = level, level.operator
        self.matrix: Rows | Bands
        match list(operator.blocks.values()):
            case [[KroneckerSum() as part]] if operator.components == 1:
                self.matrix = kronecker_sum(part.products)
            case _ if isinstance(operator, GalerkinOperator):
                self.matrix = by_rows(operator.matrix)
            case _:
                self.matrix = by_bands(operator)

    def product(self, vector: Array) -> Array:
        return multiplied(self.matrix, vector)

    @cached_property
    def transfers(self) -> tuple[Rows, Rows]:
        """The prolongation from the next coarser level, and its transpose."""
        assert self.level.transfer is not None
        factors = self.level.transfer.all_factors
        return kronecker_sum([factors]), kronecker_sum([[factor.T for factor in factors]])

    def transferred(self, vector: Array, transposed: bool) -> Array:
        return multiplied(self.transfers[transposed], np.asarray(vector, float))

    def galerkin_product(self) -> Sparse:
        """P^T A P, with room for the entries that any truncation of it has."""
        prolongation, restriction = self.transfers
        return product(restriction, self.matrix, prolongation, zeros=True)


class MultigridFaces:
    """Conjugate gradients, or GMRES without symmetry, with one V-cycle as the preconditioner."""

    name = "multigrid"

    def __init__(self, level: Level) -> None:
        if level.coarser is None:
            raise UnsuitableError("there is no coarser grid")
        self.levels = [level]
        self.matrices: list[Sparse] = []
        """That of each coarser level, on the latest face."""
        self._truncated: list[tuple[Rows, Array]] = []
        while (coarser := self.levels[-1].coarser) is not None:
            self.levels.append(coarser)
            self.matrices.append(coarser.matrix.copy())
            self._truncated.append((by_rows(self.matrices[-1]), coarser.diagonal * coarser.alive))
        self._weights = np.ones(level.size)

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        level, mask = self.levels[0], free.astype(float)
        whole = level.compiled.matrix
        if springs is None:
            matrix: Stored = whole
            steps, weights = mask / level.diagonal, mask
            changed, self._weights = np.flatnonzero(mask != self._weights), mask
        else:
            matrix = Sprung(
                whole, springs, level.size, level.size, whole.longest + 1, whole.entries
            )
            steps = mask / (level.diagonal + springs)
            # A stiff spring holds its coefficient nearly as a bound does.
            weights = level.diagonal * steps
            changed, self._weights = np.arange(level.size), np.full(level.size, np.nan)
        cycle = self._cycle(0, matrix, steps, weights, changed)

        def on_face(vector: Array) -> Array:
            return multiplied(matrix, vector, mask)

        def inverse(residual: Array, reduction: float) -> Array:
            residual = residual * mask
            if not (first := np.einsum("i,i,i", residual, residual, steps)):
                return residual

            def unless_small(left: Array) -> Array:
                # A zero ends the iteration, and saves the cycle that would only confirm that.
                is_small = np.einsum("i,i,i", left, left, steps) <= reduction**2 * first
                return np.zeros(level.size) if is_small else cycle(left)

            goal = residual, reduction, PATIENCE
            if level.operator.is_symmetric:
                return conjugate_gradients(on_face, unless_small, *goal)[0]
            return gmres(on_face, cycle, *goal, np.sqrt(steps + 1e-300))[0]

        return inverse

    def _cycle(
        self, depth: int, matrix: Stored, steps: Array, weights: Array, changed: Array
    ) -> Inverse:
        """The cycle from one level down, once the matrices follow its `changed` rows."""
        level, (coarse, diagonal) = self.levels[depth], self._truncated[depth]
        prolongation, restriction = level.compiled.transfers
        changed = reached(prolongation, changed)
        if len(weights):
            # A weight enters a column as well as a row.
            changed = reached(coarse, changed)
        renew(Triple(restriction, matrix, prolongation, weights), coarse, diagonal, changed)
        if depth + 1 == len(self._truncated):
            coarser = coarsest_inverse(coarse, diagonal.clip(0), SHIFT)
        else:
            own = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
            coarser = self._cycle(depth + 1, coarse, own, NONE, changed)
        operator, first = level.operator, level.operator.space.axes[0]
        reach = level.size // first.size * (first.degree + 1)
        reach = reach if operator.components == 1 else level.size
        smooth = gauss_seidel(matrix, steps, operator.space.degree, reach)
        return Cycle(matrix, smooth, prolongation, restriction, coarser, weights)
