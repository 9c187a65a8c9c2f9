"""Where a system's coefficients lie, so that one algorithm serves one process or many."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.solvers.krylov import dot
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.pieces import levels_at_rest
from fem_relu.solvers.settings import Settings, Statistics


class Solver(Protocol):
    """What the steps of a steady solve need of `LinearSolver`."""

    share_of_rounding: float

    @property
    def operator(self) -> Operator: ...

    def solve(
        self, load: Array, start: Array | None = None, tolerance: float | None = None
    ) -> tuple[Array, Statistics]: ...


class Layout:
    """All coefficients in this process. Each method is one that several would do together."""

    may_defer = True
    """Whether work can be left until its result is asked for."""

    def __init__(self, system: System) -> None:
        self.system, self.held, self.free = system, system.held, system.free
        self.anywhere = system.mesh.anywhere

    def held_values(self) -> Array:
        return self.system.held_values()

    def load(self, terms: Sequence[Term], extra: int = 0) -> Array:
        return assemble_load(self.system.space, terms, self.system.components, extra)

    def operator(self, terms: Sequence[Term]) -> Operator:
        return Operator(self.system.mesh, terms, self.system.components)

    def solver(
        self, operator: Operator, free: Array, settings: Settings, pins: Array | None = None
    ) -> Solver:
        return LinearSolver(operator, free, settings, pins)

    def dot(self, left: Array, right: Array) -> float:
        return dot(left, right)

    def max(self, values: Array) -> float:
        return float(values.max(initial=-np.inf))

    def range(self, values: Array) -> tuple[float, float]:
        return -self.max(-values), self.max(values)

    def levels_at_rest(self) -> Array | None:
        levels = levels_at_rest(self.system.mesh, self.held[0], self.held_values()[0])
        return None if levels is None else levels[None]
