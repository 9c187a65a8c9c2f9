"""Repeated solves with K + s M, by a transform for short waves and a coarse grid for long ones."""

from dataclasses import replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.inverses.prices import Prices
from fem_relu.solvers.krylov import conjugate_gradients
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.repeated import StepSolver
from fem_relu.solvers.settings import Statistics, UnsuitableError
from fem_relu.solvers.sketch import Sketch
from fem_relu.solvers.transient.evolution import Data

COARSE_SIZE = 3000
SOLVES, ITERATIONS = 40, 20
"""A reduced basis takes about so many solves, each of up to so many iterations."""


class TwoGridSolver:
    """Conjugate gradients with the sum of the two as preconditioner, or else the usual solver.

    A transform fits K + s M badly on smooth functions if the ratio of the coefficients varies. A
    larger shift makes it leave those to the coarse grid.
    """

    def __init__(self, data: Data, shift: float) -> None:
        self.data, self.shift, self.free = data, shift, data.system.free
        self._plain: LinearSolver | None = None
        prices = Prices.of(data.operators[0])
        self.is_exact = prices.total(SOLVES) < ITERATIONS * SOLVES
        if self.is_exact:
            self._give_up(prices.method)
            return
        try:
            self._prepare()
        except UnsuitableError:
            self._give_up()

    def _prepare(self) -> None:
        system, (stiffness, mass) = self.data.system, self.data.operators
        cells = min(
            round(COARSE_SIZE ** (1 / system.space.dimension)) - 2, max(system.space.cells) // 4
        )
        if cells < 4:
            raise UnsuitableError("the grid is coarse already")
        self.sketch = Sketch(system, cells, 2)
        ratios = mass.diagonal()[self.free] / np.abs(stiffness.diagonal()[self.free]).clip(1e-300)
        crossover = (cells / max(system.space.cells)) ** 2 / ratios.mean()
        raised = system.operator(weights={0: 1, 1: max(self.shift, crossover)})
        self.method, self._short = LinearSolver(raised, self.free).prepared()
        if self.method.exact or self.method.name == "multigrid":
            raise UnsuitableError("the usual solver needs no help")
        coarse, weights = self.sketch.coarse, {0: 1, 1: self.shift}
        self._long = LinearSolver(coarse.operator(weights=weights), coarse.free).prepared()[1]
        self.operator = system.operator(weights=weights)

    def _give_up(self, method: str = "auto") -> None:
        operator = self.data.system.operator(weights={0: 1, 1: self.shift})
        self._plain = StepSolver(operator, self.free, replace(self.data.settings, method=method))

    def _product(self, vector: Array) -> Array:
        image = self.operator @ vector
        image *= self.free
        return image

    def _inverse(self, residual: Array) -> Array:
        smooth = self._long(self.sketch.gathered(residual) * self.sketch.coarse.free)
        total = self._short(residual)
        total += self.sketch.values(smooth)
        total *= self.free
        return total

    def solve(self, load: Array, tolerance: float) -> tuple[Array, Statistics]:
        if self._plain is None:
            try:
                patience = int(6 - 5 * np.log10(tolerance))
                solution, count = conjugate_gradients(
                    self._product, self._inverse, load, tolerance, patience
                )
                name = f"cg+{self.method.name}+coarse-grid"
                return solution, Statistics(name, self.method.reason, count, tolerance)
            except UnsuitableError:
                self._give_up()
        assert self._plain is not None
        return self._plain.solve(load, None, tolerance)
