"""The stages of a step in time, solved for the coefficients themselves."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forcing import Forcing, split_held, split_load
from fem_relu.assembly.loads import basis_integrals
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.solvers.constrained.constraints import Constraints, Forces
from fem_relu.solvers.newton import Equations, Newton, StalledError
from fem_relu.solvers.norms import length
from fem_relu.solvers.repeated import RepeatedSolver, quick_product
from fem_relu.solvers.settings import Settings, Statistics
from fem_relu.solvers.transient.forecast import Fingerprint, Forecast

NEWTON_STEPS = 12
KEEP_JACOBIAN = 0.03


def predicted(bases: Array, step: float) -> Array:
    """The rows u, u_t, ... of a stage whose highest derivative is zero."""
    rows = np.empty((len(bases) + 1, bases.shape[1]))
    rows[:-1], rows[-1] = bases, 0
    if len(bases) > 1:
        rows[0] += step * bases[1]
    return rows


def moved(rows: Array, change: Array, step: float) -> Array:
    """The rows of the same stage after a change of u."""
    return rows + np.multiply.outer(step ** -np.arange(len(rows)), change)


def rounded(step: float) -> float:
    """One value for the step lengths that differ only by rounding."""
    return float(f"{step:.11e}")


class Data:
    """The parts of a system in time that every way of solving it shares."""

    def __init__(self, system: System, settings: Settings) -> None:
        self.system, self.settings, self.order = system, settings, max(system.time_order, 1)
        rates = range(self.order + 1)
        terms = [term for n in rates for term in system.jacobian_terms(weights={n: 1.0})]
        self.is_invariant = system.is_linear and not any("t" in t.coefficient.names for t in terms)
        """Whether the equation is linear, with an operator that does not change."""

    @cached_property
    def operators(self) -> list[Operator]:
        """The matrices of u, u_t, ..."""
        return [self.system.operator(weights={n: 1.0}) for n in range(self.order + 1)]

    @cached_property
    def load(self) -> Forcing | None:
        return split_load(self.system)

    @cached_property
    def held(self) -> Forcing | None:
        return split_held(self.system)

    @cached_property
    def _products(self) -> list[Callable[[Array], Array] | None]:
        return [quick_product(own) if own.terms else None for own in self.operators]

    def held_values(self, time: float) -> Array:
        return (self.held or self.system.held_values)(time).ravel()

    def residual(self, rows: Array, time: float) -> Array:
        """-F at the rows u, u_t, ..."""
        if not self.is_invariant:
            return self.system.residual(list(rows.reshape(-1, *self.system.shape)), time).ravel()
        total = self.load(time) if self.load else self.system.residual((), time).ravel()
        for product, row in zip(self._products, rows, strict=False):
            if product is not None:
                total -= product(row)
        return total

    def level(self, u: Array) -> Array:
        """The constant, for each component, that is the mean of u."""
        volumes = basis_integrals(self.system.mesh).ravel()
        means = u.reshape(self.system.components, -1) @ volumes / volumes.sum()
        return np.multiply.outer(means, self.system.mesh.active).ravel()


class FullEvolution:
    """One linear solve for each stage or, if the operator changes, Newton's method."""

    def __init__(
        self,
        data: Data,
        start: Array,
        tolerance: float,
        constraints: Callable[[float], Constraints] | None = None,
    ) -> None:
        self.data, self.start, self.tolerance = data, start, tolerance
        self.system, self.constraints = data.system, constraints
        self.is_constrained = constraints is not None
        self.origins = [np.zeros(start.shape[1]), data.level(start[0])]
        volumes = basis_integrals(self.system.mesh).ravel()
        self._weights = np.tile(volumes, self.system.components) ** 0.5
        self._held, self._free = np.flatnonzero(self.system.held), self.system.free.ravel()
        self._highest: Array = np.zeros(start.shape[1])
        """The last stage's highest derivative, as a guess at the next one's after a new length."""
        kept = 3 if start.size > 100_000 else 12
        self._solver = lru_cache(kept)(self._prepared)
        self._newton = lru_cache(kept)(lambda _: Newton(data.settings, NEWTON_STEPS, KEEP_JACOBIAN))
        self._forecast = lru_cache(3)(lambda _: Forecast(start.shape[1]))
        self._fingerprint = Fingerprint(start.shape[1])
        self.last: RepeatedSolver | None = None
        self.iterations = 0

    @property
    def forces(self) -> Forces | None:
        """What the constraints exerted in the last stage."""
        return self.last.forces if self.last else None

    def _weights_for(self, step: float) -> dict[int, float]:
        return {n: step**-n for n in range(self.data.order + 1)}

    def _prepared(self, step: float) -> RepeatedSolver:
        operator = self.system.operator(weights=self._weights_for(step))
        return RepeatedSolver(
            operator, self.system.free, self.data.settings, self.is_constrained, lasting=True
        )

    def stage(self, time: float, bases: Array, step: float) -> Array:
        step, rows = rounded(step), predicted(bases, step)
        change = np.zeros(rows.shape[1])
        change[self._held] = self.data.held_values(time)[self._held] - rows[0, self._held]
        rows = moved(rows, change, step)
        solve = self._linear_change if self.data.is_invariant else self._newton_change
        rows = moved(rows, solve(time, rows, step), step)
        self._highest = rows[-1]
        return rows

    def _limits(self, time: float) -> Constraints | None:
        return None if self.constraints is None else self.constraints(time)

    def _guess(self, step: float, question: Array) -> Array:
        plain = step**self.data.order * self._highest * self._free
        if (forecast := self._forecast(step)).lessons < 2:
            return plain
        # From a bold guess, Newton's method might reach another root of a long step.
        guess = forecast(question)
        return guess if self.system.is_linear or length(guess - plain) < length(plain) else plain

    def _linear_change(self, time: float, rows: Array, step: float) -> Array:
        solver = self.last = self._solver(step)
        residual = self.data.residual(rows, time) * self._free
        if solver.is_exact:
            return self._correction(time, rows[0], residual, self.tolerance)
        guess = self._guess(step, question := self._fingerprint(residual))
        left = residual - solver.product(guess)
        if (size := length(left)) < length(residual):
            tolerance = min(self.tolerance * length(residual) / (size or 1), 0.1)
            change = guess + self._correction(time, rows[0] + guess, left, tolerance)
        else:
            change = self._correction(time, rows[0], residual, self.tolerance)
        self._forecast(step).learn(question, change)
        return change

    def _correction(self, time: float, u: Array, residual: Array, tolerance: float) -> Array:
        solver, shape = self.last, self.system.shape
        assert solver is not None
        change = solver.correction(
            residual.reshape(shape), u.reshape(shape), self._limits(time), tolerance
        )
        self.iterations += max(solver.statistics.iterations, 1)
        return change.ravel()

    def _newton_change(self, time: float, rows: Array, step: float) -> Array:
        shape, newton = self.system.shape, self._newton(step)

        def state(u: Array) -> list[Array]:
            return list(moved(rows, u.ravel() - rows[0], step).reshape(-1, *shape))

        equations = Equations(self.system, state, time, self._weights_for(step), self._limits(time))
        equations.travelled = min(length(rows[0] - origin) for origin in self.origins)
        newton.iterations = 0
        question = np.concatenate([self._fingerprint(row) for row in rows[:-1]])
        guess = self._guess(step, question)
        try:
            u = newton.solve(equations, (rows[0] + guess).reshape(shape), self.tolerance)
        except StalledError:
            # The guess may be to blame, and a formula that fails whatever u is has its own message.
            self._highest = np.zeros(guess.shape)
            self._forecast.cache_clear()
            self.system.require_finite_data(time)
            raise
        finally:
            self.iterations += newton.iterations
        self.last = newton.latest or self.last
        self._forecast(step).learn(question, change := u.ravel() - rows[0])
        return change

    def response(self, time: float, rows: Array, change: Array, step: float) -> Array:
        if self.last is None:
            return np.zeros(rows.shape[1])
        shifted = predicted(change, step)
        residual = self.data.residual(moved(rows + shifted, -shifted[0], step), time) * self._free
        residual, u = residual.reshape(self.system.shape), rows[0].reshape(self.system.shape)
        return self.last.correction(residual, u, self._limits(time), 0.1, False).ravel()

    def norm(self, vector: Array) -> float:
        return length(self._weights * vector)

    def coefficients(self, rows: Array) -> Array:
        return rows

    @property
    def statistics(self) -> Statistics:
        last = self.last.statistics if self.last else Statistics("none", "nothing moves", 0, 0.0)
        method = last.method if self.data.is_invariant else f"newton+{last.method}"
        return Statistics(method, last.reason, self.iterations, last.residual)
