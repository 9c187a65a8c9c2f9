"""Steady linear problems."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.solvers.kernel import Kernel, constant_kernel
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

FindKernel = Callable[[System, Operator], Kernel | None]


@dataclass
class Solution:
    coefficients: Array
    statistics: Statistics
    reactions: Callable[[], Array]
    """F(u; B_i) for each function. On the held ones, that is what flows in through the boundary."""
    floating: bool = False
    """Whether some null mode was fixed by a mean of zero."""


def solve_steady(
    system: System, settings: Settings | None = None, find_kernel: FindKernel = constant_kernel
) -> Solution:
    """Solve a linear system: minimise its energy, if it has one, with the held values."""
    operator, load = system.operator(), system.load()
    kernel = find_kernel(system, operator)
    if kernel is not None:
        kernel.require_balance(system, load)
        load = kernel.consistent(load)
    solver = LinearSolver(operator, system.free, settings, kernel.pins if kernel else None)
    coefficients, statistics = solver.solve(load, first_guess(system, solver, load))
    if kernel is not None:
        coefficients = kernel.centred(coefficients)
    return Solution(
        coefficients, statistics, lambda: operator @ coefficients - load, kernel is not None
    )


def first_guess(system: System, solver: LinearSolver, load: Array) -> Array | None:
    """The held values, and the constant of least energy elsewhere.

    Starting from the offset of a solution, such as 300 K, makes the solver's tolerance relative
    to the variations on top of it.
    """
    start = system.held_values()
    has_offset = start.any() or any(not any(term.pair[1].orders) for term in solver.operator.terms)
    if not has_offset:
        return None
    if system.components == 1:
        ones = system.free.astype(float)
        image = solver.operator @ ones
        if not solver.operator.is_symmetric:
            level = start[system.held].mean() if system.held.any() else np.nan
        else:
            level = (np.vdot(ones, load) - np.vdot(image, start)) / (np.vdot(ones, image) or np.nan)
        if np.isfinite(level) and np.vdot(ones, image) > 0:
            start += level * ones
    return start
