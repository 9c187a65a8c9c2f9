"""One operator that is solved with many times, within constraints or not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError
from fem_relu.solvers.inverses.choice import Method
from fem_relu.solvers.inverses.direct import bandwidth
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.constraints import Constraints, Forces
    from fem_relu.solvers.constrained.solver import ConstrainedSolver

SMALL_ENTRIES = 400_000
"""Up to this many entries, one sparse product is quicker than the operator's own."""
MULTIGRID_SIZE = 50_000
CACHED_BAND = 5e5
"""Up to this many entries, a solve with banded factors is as quick as a few iterations."""
STEPS_PER_DIGIT, PATIENCE = 5, 60
"""A transform that takes more is slower than what comes after it."""


def quick_product(operator: Operator) -> Callable[[Array], Array]:
    if operator.size * operator.neighbours * operator.components > SMALL_ENTRIES:
        return operator.__matmul__
    matrix = operator.to_sparse()
    return lambda vector: (matrix @ vector.ravel()).reshape(vector.shape)


class StepSolver(LinearSolver):
    """For many solves with K + s M, where the set-up counts for little and each solve for much.

    The mass hides cuts and jumps, so transforms beat large factors for as long as they converge
    quickly. They fit badly where the ratio of the coefficients varies, and multigrid does not.
    """

    def __init__(self, operator: Operator, free: Array, settings: Settings) -> None:
        super().__init__(operator, free, settings)
        self._on_trial: Method | None = None
        if settings.method == "auto" and operator.space.dimension > 1:
            self._methods = self._ranked(self._methods)

    def _ranked(self, usual: Iterator[Method]) -> Iterator[Method]:
        operator, first = self.operator, next(usual)
        is_scalar = operator.components == operator.space.degree == 1 and operator.is_symmetric
        suits_multigrid = is_scalar and operator.size >= MULTIGRID_SIZE
        if first.name in ("banded", "sparse", "multigrid"):
            if operator.size * bandwidth(operator) > CACHED_BAND:
                with suppress(InputError):
                    yield self._tried(next(self._chooser.methods("fast-diagonalisation")))
        elif suits_multigrid and not first.exact:
            yield self._tried(first)
            yield replace(next(self._chooser.methods("multigrid")), reason="transforms were slow")
        yield first
        yield from usual

    def _tried(self, method: Method) -> Method:
        self._on_trial = replace(method, reason="the steps are short", patience=PATIENCE)
        return self._on_trial

    def solve(
        self, load: Array, start: Array | None = None, tolerance: float | None = None
    ) -> tuple[Array, Statistics]:
        solution, statistics = super().solve(load, start, tolerance)
        digits = -np.log10(max(statistics.residual, 1e-16))
        is_slow = statistics.iterations > 1 + STEPS_PER_DIGIT * digits
        if is_slow and self.prepared()[0] is self._on_trial:
            self._current = None
        return solution, statistics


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
            self._solver = (StepSolver if lasting else LinearSolver)(operator, free, settings)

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
