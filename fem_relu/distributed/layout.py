"""The coefficients of a scalar system, spread over the ranks as whole arrays on their blocks."""

from collections.abc import Sequence
from contextlib import ExitStack

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.distributed.krylov import Solver
from fem_relu.distributed.matrix import SharedOperator
from fem_relu.distributed.resting import levels_at_rest
from fem_relu.distributed.sharing import Functions
from fem_relu.solvers.layout import Layout
from fem_relu.solvers.settings import Settings


class SharedLayout(Layout):
    """`system` lies on the surroundings, and each rank integrates its terms over its own block.

    Closing the `solvers` gives PETSc's memory back.
    """

    may_defer = False

    def __init__(self, system: System, functions: Functions) -> None:
        super().__init__(system)
        self.functions, self.solvers = functions, ExitStack()
        self.held, self.free = (self._on_block(own) > 0 for own in (system.held, system.free))

    def _on_block(self, values: Array) -> Array:
        return self.functions.from_surroundings(values[0])[None]

    def held_values(self) -> Array:
        return self._on_block(self.system.held_values())

    def load(self, terms: Sequence[Term], extra: int = 0) -> Array:
        return self.functions.load(terms, extra)

    def operator(self, terms: Sequence[Term]) -> SharedOperator:
        return SharedOperator(self.functions, terms)

    def solver(
        self, operator: Operator, free: Array, settings: Settings, pins: Array | None = None
    ) -> Solver:
        assert isinstance(operator, SharedOperator)
        regular = free if pins is None else free & ~pins
        return self.solvers.enter_context(Solver(operator, regular, settings))

    def dot(self, left: Array, right: Array) -> float:
        return self.functions.dot(left, right)

    def max(self, values: Array) -> float:
        return self.functions.team.max(super().max(values))

    def levels_at_rest(self) -> Array | None:
        levels = levels_at_rest(self.functions, self.held[0], self.held_values()[0])
        return None if levels is None else levels[None]
