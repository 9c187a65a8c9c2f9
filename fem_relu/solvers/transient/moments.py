"""The states that a run in time starts from and hands out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.terms import Term
from fem_relu.expressions import Expression, derivative, symbol
from fem_relu.solvers.constrained.constraints import Constraints, Forces
from fem_relu.solvers.projection import MassSolver, project
from fem_relu.solvers.transient.evolution import Data


@dataclass
class Moment:
    """The solution at one time. Nothing is worked out until it is asked for."""

    time: float
    is_frame: bool
    _state: Callable[[], Array]
    _reactions: Callable[[Array, float], Array]
    forces: Forces | None
    """What the constraints exert, if there are any."""

    @cached_property
    def state(self) -> list[Array]:
        """The coefficients of u and of its rates."""
        return list(self._state())

    def forces_under(self, constraints: Constraints) -> Forces:
        """The forces, which are zero before the first step."""
        none = np.zeros(constraints.lower.shape)
        return self.forces or Forces(none, np.zeros(len(constraints.row_lower)), none, {}, none)

    def reactions(self) -> Array:
        """F(u; B_i). On held functions that is what flows in, the heat being stored included."""
        found = self._reactions(np.array(self.state), self.time)
        return found if self.forces is None else found - self.forces.total


class Inertia:
    """What the mass decides: the initial state, and the rates that go with held values."""

    def __init__(self, data: Data, initial: Sequence[Sequence[Expression]], time: float) -> None:
        self.data, self.system, self.initial, self.time = data, data.system, initial, time
        state = [] if self.system.is_linear else [project(self.system, own) for own in initial]
        self.first_state, mass = state, self._mass(state, time)
        self.diagonal = diagonal = mass.diagonal()
        self.is_definite = bool(diagonal.min(where=self.system.free, initial=1) > 0)
        # Projecting in the mass's own norm keeps the heat that the initial state holds.
        self._weights: list[Term] = []
        if diagonal.min(where=self.system.mesh.active, initial=1) > 0:
            self._weights = [t for t in mass.terms if not any(t.test.orders + t.pair[1].orders)]

    def _mass(self, state: Sequence[Array], time: float) -> Operator:
        if self.data.is_invariant:
            return self.data.operators[-1]
        return self.system.operator(state, time, {self.data.order: 1.0})

    @cached_property
    def _invariant_solver(self) -> MassSolver:
        return MassSolver(self.data.operators[-1], self.system.free)

    def _solver(self, rows: Array, time: float) -> MassSolver:
        if self.data.is_invariant:
            return self._invariant_solver
        return MassSolver(self._mass(list(rows), time), self.system.free)

    def stated(self) -> Array:
        """The initial state as it was given, whether or not it meets the held values."""
        return np.stack([project(self.system, own, self._weights) for own in self.initial])

    def start(self) -> Array:
        """The same with the first held values, and with held rates of zero, as flat rows.

        The steps feel the free coefficients only through M u, which such a change leaves alone.
        """
        held = [self.system.held_values(self.time), np.zeros(self.system.shape)]
        pairs = zip(self.initial, held, strict=False)
        return np.stack([project(self.system, own, self._weights, h).ravel() for own, h in pairs])

    def _held_rate(self, order: int, time: float) -> Array:
        values = [trace.value for trace in self.system.traces]
        for _ in range(order):
            values = [derivative(value, symbol("t")) for value in values]
        return self.system.held_from(values, time)

    def aligned(self, rows: Array, time: float) -> Array:
        """The same M u and M u_t with the true held values, which midpoints meet only midway."""
        if not any("t" in trace.value.names for trace in self.system.traces):
            return rows
        solver, zero = self._solver(rows, time), np.zeros(self.system.shape)
        misfits = [
            (self._held_rate(n, time) - row) * self.system.held for n, row in enumerate(rows)
        ]
        return rows + [solver.solve(zero, misfit) for misfit in misfits]

    def reactions(self, rows: Array, time: float) -> Array:
        """F at some rows. Where they lack the highest derivative, the equation gives it."""
        shape, time = self.system.shape, max(time, self.time)
        residual = self.data.residual(rows.reshape(len(rows), -1), time).reshape(shape)
        if len(rows) <= self.data.order and self.is_definite and time > self.time:
            solver = self._solver(rows, time)
            highest = solver.solve(residual, self._held_rate(self.data.order, time))
            residual = residual - solver.mass @ highest
        return -residual
