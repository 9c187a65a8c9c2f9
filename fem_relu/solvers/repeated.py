"""One operator that is solved with many times, within constraints or not."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.constraints import Constraints, Forces
    from fem_relu.solvers.constrained.solver import ConstrainedSolver

SMALL_ENTRIES = 400_000
"""Up to this many entries, one sparse product is quicker than the operator's own."""
MULTIGRID_SIZE = 50_000
QUICK_TRIAL = 7


def quick_product(operator: Operator) -> Callable[[Array], Array]:
    if operator.size * operator.neighbours * operator.components > SMALL_ENTRIES:
        return operator.__matmul__
    matrix = operator.to_sparse()
    return lambda vector: (matrix @ vector.ravel()).reshape(vector.shape)


def for_many_solves(operator: Operator, free: Array, settings: Settings) -> LinearSolver:
    """The solver that `auto` picks or, if a trial shows that one to be slow, multigrid.

    A transform fits K + s M badly where the ratio of their coefficients varies. For one solve
    that costs less than setting up multigrid, and for many it costs more.
    """
    solver = LinearSolver(operator, free, settings)
    is_scalar = operator.components == operator.space.degree == 1 and operator.is_symmetric
    may_choose = settings.method == "auto" and is_scalar and operator.size >= MULTIGRID_SIZE
    if not may_choose or (method := solver.prepared()[0]).exact or method.name == "multigrid":
        return solver
    is_quick = solver.solve(free.astype(float), None, 0.05)[1].iterations <= QUICK_TRIAL
    return (
        solver if is_quick else LinearSolver(operator, free, replace(settings, method="multigrid"))
    )


class RepeatedSolver:
    """Corrections d with A d = r. A direct method that has passed its check once is trusted."""

    def __init__(
        self,
        operator: Operator,
        free: Array,
        settings: Settings,
        constrained: bool = False,
        lasting: bool = False,
    ) -> None:
        self.operator, self.free = operator, free
        self.statistics = Statistics("none", "nothing moves", 0, 0.0)
        self.forces: Forces | None = None
        self.is_exact = constrained or not free.any()
        """Whether `estimate` is as good as `correction`."""
        self._solver: ConstrainedSolver | LinearSolver
        if constrained:
            from fem_relu.solvers.constrained import solver as module

            self._solver = module.ConstrainedSolver(operator, free, settings)
        else:
            self._solver = (for_many_solves if lasting else LinearSolver)(operator, free, settings)

    def product(self, vector: Array) -> Array:
        return (self.operator @ vector) * self.free.reshape(vector.shape)

    def correction(
        self,
        residual: Array,
        u: Array,
        constraints: Constraints | None = None,
        tolerance: float | None = None,
        record: bool = True,
    ) -> Array:
        """The correction to u, which keeps it within the `constraints`.

        If `record`, the `statistics` and `forces` become those of this solve.
        """
        solver = self._solver
        if not isinstance(solver, LinearSolver):
            assert constraints is not None
            solution, statistics, forces = solver.solve(
                residual + self.operator @ u, u, constraints
            )
            if record:
                self.statistics, self.forces = statistics, forces
            return solution - u
        if self.is_exact:
            return self.estimate(residual, u)
        is_direct = solver.prepared()[0].exact
        step, statistics = solver.solve(residual, None, None if is_direct else tolerance)
        if record and (statistics.iterations or self.statistics.method == "none"):
            self.statistics = statistics
        self.is_exact = is_direct and solver.prepared()[0].exact and statistics.iterations == 1
        return step

    def estimate(self, residual: Array, u: Array, constraints: Constraints | None = None) -> Array:
        """The same from one application of the preconditioner."""
        if not isinstance(self._solver, LinearSolver):
            return self.correction(residual, u, constraints)
        if not self.free.any():
            return np.zeros(residual.shape)
        return self._solver.prepared()[1](residual)
