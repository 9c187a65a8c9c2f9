"""One operator that is solved with many times, within constraints or not."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError
from fem_relu.solvers.inverses.choice import Method
from fem_relu.solvers.inverses.prices import Prices
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.constraints import Constraints, Forces
    from fem_relu.solvers.constrained.solver import ConstrainedSolver

SMALL_ENTRIES = 400_000
"""Up to this many entries, one sparse product is quicker than the operator's own."""
MULTIGRID_SIZE = 50_000
CHEAP_FACTORS = 30
"""Factors that cost no more iterations than this are as quick to set up as transforms."""
STEPS_PER_DIGIT, PATIENCE = 5, 60
"""A transform that takes more is slower than what comes after it."""


def quick_product(operator: Operator) -> Callable[[Array], Array]:
    if operator.size * operator.neighbours * operator.components > SMALL_ENTRIES:
        return operator.__matmul__
    matrix = operator.to_sparse()
    return lambda vector: (matrix @ vector.ravel()).reshape(vector.shape)


class StepSolver(LinearSolver):
    """For an unknown number of solves with K + s M.

    The mass hides cuts and jumps, so transforms go first. They fit badly where the ratio of the
    coefficients varies, and multigrid does not. Factors take over once the iterations have lost
    as much as those cost, which at worst doubles the work of the better choice.
    """

    def __init__(self, operator: Operator, free: Array, settings: Settings) -> None:
        super().__init__(operator, free, settings)
        self._on_trial: Method | None = None
        self._prices: Prices | None = None
        """Those of the factors, for as long as they may yet take over."""
        self._lost = 0.0
        if settings.method == "auto" and operator.space.dimension > 1:
            self._prices = Prices.of(operator)
            self._methods = self._ranked(self._methods, self._prices)

    def _ranked(self, usual: Iterator[Method], prices: Prices) -> Iterator[Method]:
        operator, first = self.operator, next(usual)
        is_scalar = operator.components == operator.space.degree == 1 and operator.is_symmetric
        suits_multigrid = is_scalar and operator.size >= MULTIGRID_SIZE
        if first.name in ("banded", "sparse", "multigrid"):
            if prices.factoring > CHEAP_FACTORS:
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
        if (method := self.prepared()[0]).exact:
            return solution, statistics
        if prices := self._prices:
            # The check of the residual counts as one more iteration.
            self._lost += max(statistics.iterations + 1 - prices.solving, 0)
        digits = -np.log10(max(statistics.residual, 1e-16))
        if prices and self._lost > prices.factoring:
            factors = next(self._chooser.methods(prices.method))
            self._methods = chain([replace(factors, reason="the solves are many")], self._methods)
            self._current = self._prices = None
        elif method is self._on_trial and statistics.iterations > 1 + STEPS_PER_DIGIT * digits:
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
