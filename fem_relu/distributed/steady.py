"""A steady linear system on all ranks, by the same steps as on one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.distributed.floating import FloatingPieces, find_floating_pieces
from fem_relu.distributed.krylov import Solver
from fem_relu.distributed.matrix import SharedOperator
from fem_relu.distributed.resting import levels_at_rest
from fem_relu.distributed.sharing import Functions
from fem_relu.errors import SolveError
from fem_relu.solvers.linear import EPSILON, share_of_rounding
from fem_relu.solvers.settings import Settings, Statistics
from fem_relu.solvers.steady import MAX_POLISHES, NEGLIGIBLE, PAST_PRECISION, POLISH


@dataclass
class SharedSolution:
    """Whole arrays over a block's functions."""

    coefficients: Array
    reactions: Array
    statistics: Statistics
    floating: bool = False


def solve_steady(functions: Functions, system: System, settings: Settings) -> SharedSolution:
    """`system` lies on the surroundings, and each rank integrates its terms over its own block."""
    held, free = (functions.from_surroundings(own[0]) > 0 for own in (system.held, system.free))
    values = functions.from_surroundings(system.held_values()[0])
    terms, load = system.jacobian_terms(), functions.load(system.load_terms())
    if _may_rest(functions, terms, load, held):
        levels = levels_at_rest(functions, held, values)
        if levels is not None:
            statistics = Statistics("petsc none", "no path joins two different held values", 0, 0.0)
            return SharedSolution(levels, np.zeros(load.shape), statistics)
    operator = SharedOperator(functions, terms)
    if floating := find_floating_pieces(operator, held, free):
        floating.require_balance(system.load_terms(), load)
        load = floating.consistent(load)
    start = values + _level(operator, load, values, held, free)
    with Solver(operator, free & ~floating.pins if floating else free, settings) as solver:
        solution, statistics = solver.solve(load, start)
        solution = floating.centred(solution) if floating else solution
        image = operator @ solution
        reactions = image - load
        if _leaks(operator, solution, image):
            solution, reactions, steps = _polished(solver, floating, load, solution)
            statistics = replace(statistics, iterations=statistics.iterations + steps)
    return SharedSolution(solution, reactions, statistics, floating is not None)


def _may_rest(functions: Functions, terms: Sequence[Term], load: Array, held: Array) -> bool:
    team = functions.team
    driven = load.any() or not all(any(term.pair[1].orders) for term in terms)
    return functions.block.kept is not None and not team.any(driven) and team.any(held.any())


def _level(operator: SharedOperator, load: Array, values: Array, held: Array, free: Array) -> Array:
    """A constant on the free functions, so that the tolerance is relative to the variations."""
    dot, ones = operator.functions.dot, free.astype(float)
    image = operator @ ones
    stiffness = dot(ones, image)
    if not stiffness > 1e-12 * abs(dot(ones, operator.diagonal)):
        return 0 * ones
    if operator.is_symmetric:
        return ones * (dot(ones, load) - dot(image, values)) / stiffness
    return ones * dot(held, values) / max(dot(held, 1.0 * held), 1)


def _leaks(operator: SharedOperator, solution: Array, image: Array) -> bool:
    """Whether the rounding in the rows is enough to move the solution's energy."""
    functions = operator.functions
    gross = functions.dot(solution, np.abs(operator.diagonal) * solution)
    return share_of_rounding(gross, functions.dot(solution, image)) > NEGLIGIBLE


def _polished(
    solver: Solver, floating: FloatingPieces | None, load: Array, solution: Array
) -> tuple[Array, Array, int]:
    """The solution and its reactions, corrected by a residual that does not leak; and the steps."""
    operator, largest, steps = solver.operator, solver.team.max, 0
    for _ in range(MAX_POLISHES):
        residual = load - operator.integrated(solution)
        residual = floating.consistent(residual) if floating else residual
        correction, statistics = solver.solve(residual, np.zeros(load.shape), POLISH)
        solution, steps = solution + correction, steps + statistics.iterations
        high, low = largest(solution.max()), -largest(-solution.min())
        noise = 64 * EPSILON * max(high, -low)
        if largest(np.abs(correction).max()) <= POLISH * (high - low) + noise:
            solution = floating.centred(solution) if floating else solution
            return solution, operator @ correction - residual, steps
    raise SolveError(PAST_PRECISION)
