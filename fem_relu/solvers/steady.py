"""Steady linear problems."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Slot
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import Region
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.basis import Spline
from fem_relu.errors import SolveError
from fem_relu.expressions import ZERO, Expression
from fem_relu.solvers.kernel import Kernel, NullModes, constant_kernel
from fem_relu.solvers.layout import Layout, Solver
from fem_relu.solvers.linear import EPSILON
from fem_relu.solvers.settings import Settings, Statistics

type FindKernel = Callable[[System, Operator], Kernel | None]

NEGLIGIBLE, VISIBLE = 1e-10, 1e-6
"""Shares of rounding. Between them, a slow solve is polished only if reactions are wanted."""
QUICK = 2_000_000
POLISH = 1e-5
MAX_POLISHES = 12
PENALTY = 100
"""A term in u itself that is this many times the usual diagonal entry acts as a penalty."""
PAST_PRECISION = (
    "the solve did not converge in double precision: the contrast in the coefficients is too "
    "high, the body too slender, or an axis too fine"
)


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
    return solve_laid_out(Layout(system), settings or Settings(), partial(find_kernel, system))


def solve_laid_out(
    layout: Layout, settings: Settings, find_kernel: Callable[[Operator], NullModes | None]
) -> Solution:
    """The same, wherever the coefficients lie."""
    system = layout.system
    load = layout.load(system.load_terms())
    if _may_rest(layout, load) and (levels := layout.levels_at_rest()) is not None:
        statistics = Statistics("none", "no path joins two different held values", 0, 0.0)
        return Solution(levels, statistics, lambda: np.zeros(levels.shape))
    operator = layout.operator(system.jacobian_terms())
    kernel = find_kernel(operator)
    if kernel is not None:
        kernel.require_balance(system, load)
        load = kernel.consistent(load)
    free = layout.free if kernel is None or kernel.is_exact else layout.free & ~kernel.pins
    solver = layout.solver(operator, free, settings, kernel.pins if kernel else None)
    if system.components > 1:
        _require_unique(solver, free, kernel)
    coefficients, statistics = solver.solve(load, _first_guess(layout, operator, load))
    if kernel is not None:
        coefficients = kernel.centred(coefficients)

    doubt, polished = solver.share_of_rounding, partial(_polished, layout, solver, kernel, load)
    if statistics.iterations > 1 and _has_penalty(layout, operator):
        doubt = np.inf
    solution = Solution(coefficients, statistics, lambda: operator @ coefficients - load)
    if doubt > NEGLIGIBLE:
        if doubt <= VISIBLE and layout.may_defer and operator.size * statistics.iterations > QUICK:
            solution.reactions = lambda: polished(coefficients)[1]
        else:
            solution.coefficients, reactions = polished(coefficients)
            solution.reactions = reactions.copy
    return replace(solution, floating=kernel is not None)


def _require_unique(solver: Solver, free: Array, kernel: NullModes | None) -> None:
    """Refuse a saddle point with spurious modes, which only a rough load is sure to stir."""
    operator = solver.operator
    if all((own, own) in operator.blocks for own in range(operator.components)):
        return
    rough = np.random.default_rng(0).normal(size=operator.shape) * free
    try:
        solver.solve(rough if kernel is None else kernel.consistent(rough), tolerance=POLISH)
    except SolveError as error:
        raise SolveError(
            "an unknown has no term with its own test function, and on equal spaces that leaves "
            f"it undetermined; add a stabilising term ({error})"
        ) from None


def _feels_level(system: System) -> bool:
    """Whether some term is in u itself, and not in a derivative."""
    return any(not any(term.pair[1].orders) for term in system.jacobian_terms())


def _may_rest(layout: Layout, load: Array) -> bool:
    """Whether only held values could drive a flow through a cut domain."""
    system = layout.system
    if system.mesh.kept is None or system.components > 1:
        return False
    is_plate = any(sum(term.test.orders) > 1 for term in system.terms)
    is_driven = layout.anywhere(is_plate or load.any() or _feels_level(system))
    return not is_driven and layout.anywhere(layout.held.any())


def _first_guess(layout: Layout, operator: Operator, load: Array) -> Array | None:
    """The held values, and the constant of least energy elsewhere.

    Starting from the offset of a solution, such as 300 K, makes the solver's tolerance relative
    to the variations on top of it.
    """
    start, dot = layout.held_values(), layout.dot
    if not layout.anywhere(start.any() or _feels_level(layout.system)):
        return None
    if operator.components > 1:
        return start
    ones = layout.free.astype(float)
    image = operator @ ones
    if not (stiffness := dot(ones, image)) > 0:
        return start
    if operator.is_symmetric:
        level = (dot(ones, load) - dot(image, start)) / stiffness
    else:
        held = layout.held.astype(float)
        level = dot(held, start) / max(dot(held, held), 1)
    if np.isfinite(level):
        start += level * ones
    return start


def _has_penalty(layout: Layout, operator: Operator) -> bool:
    """Whether a large h or reaction ties some functions, whose rows then drown the others.

    The solver's tolerance is relative to those rows, so it says too little about the rest.
    """
    if not layout.anywhere(_feels_level(layout.system)):
        return False
    free = layout.free.astype(float)
    logarithms = np.log(np.abs(operator.diagonal()).clip(1e-300))
    usual = np.exp(layout.dot(free, logarithms) / layout.dot(free, free))
    return layout.max(free * (operator @ np.ones(free.shape))) > PENALTY * usual


def _polished(
    layout: Layout, solver: Solver, kernel: NullModes | None, load: Array, solution: Array
) -> tuple[Array, Array]:
    """The solution and its reactions, corrected by a residual that does not leak.

    Integrated from the gradient, the residual of a conductor sums to zero whatever its rounding.
    The reactions take the last correction apart, as it can be below the last digit of u.
    """
    for _ in range(MAX_POLISHES):
        residual = load - layout.load(_applied(solver.operator, solution))
        if kernel is not None:
            residual = kernel.consistent(residual)
        correction = solver.solve(residual, tolerance=POLISH)[0]
        solution = solution + correction
        low, high = layout.range(solution)
        noise = 64 * EPSILON * max(high, -low)
        if layout.max(np.abs(correction)) <= POLISH * (high - low) + noise:
            solution = solution if kernel is None else kernel.centred(solution)
            return solution, solver.operator @ correction - residual
    raise SolveError(PAST_PRECISION)


def _applied(operator: Operator, solution: Array) -> list[Term]:
    """The terms whose load is A u, from the derivatives of u at the Gauss points."""
    splines = [Spline(operator.space, part) for part in solution]
    fluxes: dict[tuple[Region, Slot], Expression] = {}
    for term in operator.terms:
        test, trial = term.pair
        flux = term.coefficient * splines[trial.component].differentiated(trial.orders)
        fluxes[term.region, test] = fluxes.get((term.region, test), ZERO) + flux
    return [Term(flux, *key) for key, flux in fluxes.items()]
