"""Steady linear problems."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Slot
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import Region
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.basis import Spline
from fem_relu.errors import SolveError
from fem_relu.expressions import ZERO, Expression
from fem_relu.solvers.kernel import Kernel, constant_kernel
from fem_relu.solvers.linear import EPSILON, LinearSolver
from fem_relu.solvers.pieces import levels_at_rest
from fem_relu.solvers.settings import Settings, Statistics

FindKernel = Callable[[System, Operator], Kernel | None]

NEGLIGIBLE, VISIBLE = 1e-10, 1e-6
"""Shares of rounding. Between them, a slow solve is polished only if reactions are wanted."""
QUICK = 2_000_000
POLISH = 1e-5
MAX_POLISHES = 12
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
    load = system.load()
    if (resting := _at_rest(system, load)) is not None:
        return resting
    operator = system.operator()
    kernel = find_kernel(system, operator)
    if kernel is not None:
        kernel.require_balance(system, load)
        load = kernel.consistent(load)
    free = system.free if kernel is None or kernel.is_exact else system.free & ~kernel.pins
    solver = LinearSolver(operator, free, settings, kernel.pins if kernel else None)
    if system.components > 1:
        _require_unique(solver, kernel)
    coefficients, statistics = solver.solve(load, first_guess(system, solver, load))
    if kernel is not None:
        coefficients = kernel.centred(coefficients)

    doubt = solver.share_of_rounding
    if doubt <= NEGLIGIBLE:
        reactions = lambda: operator @ coefficients - load  # noqa: E731
    elif doubt <= VISIBLE and operator.size * statistics.iterations > QUICK:
        reactions = lambda: _polished(solver, kernel, load, coefficients)[1]  # noqa: E731
    else:
        coefficients, exact = _polished(solver, kernel, load, coefficients)
        reactions = exact.copy
    return Solution(coefficients, statistics, reactions, kernel is not None)


def _require_unique(solver: LinearSolver, kernel: Kernel | None) -> None:
    """Refuse a saddle point with spurious modes, which only a rough load is sure to stir."""
    operator = solver.operator
    if all((own, own) in operator.blocks for own in range(operator.components)):
        return
    rough = np.random.default_rng(0).normal(size=operator.shape) * solver.free
    try:
        solver.solve(rough if kernel is None else kernel.consistent(rough), tolerance=POLISH)
    except SolveError as error:
        raise SolveError(
            "an unknown has no term with its own test function, and on equal spaces that leaves "
            f"it undetermined; add a stabilising term ({error})"
        ) from None


def _at_rest(system: System, load: Array) -> Solution | None:
    """The exact answer for a cut domain in which nothing flows, as with no path across."""
    if system.mesh.kept is None or system.components > 1 or load.any() or not system.held.any():
        return None
    if not all(any(term.pair[1].orders) for term in system.jacobian_terms()):
        return None
    if any(sum(term.test.orders) > 1 for term in system.terms):
        return None
    levels = levels_at_rest(system.mesh, system.held[0], system.held_values()[0])
    if levels is None:
        return None
    statistics = Statistics("none", "no path joins two different held values", 0, 0.0)
    return Solution(levels[None], statistics, lambda: np.zeros(system.shape))


def _polished(
    solver: LinearSolver, kernel: Kernel | None, load: Array, solution: Array
) -> tuple[Array, Array]:
    """The solution and its reactions, corrected by a residual that does not leak.

    Integrated from the gradient, the residual of a conductor sums to zero whatever its rounding.
    The reactions take the last correction apart, as it can be below the last digit of u.
    """
    for _ in range(MAX_POLISHES):
        residual = load - integrated_product(solver.operator, solution)
        if kernel is not None:
            residual = kernel.consistent(residual)
        correction = solver.solve(residual, tolerance=POLISH)[0]
        solution = solution + correction
        noise = 64 * EPSILON * np.abs(solution).max()
        if np.abs(correction).max() <= POLISH * np.ptp(solution) + noise:
            solution = solution if kernel is None else kernel.centred(solution)
            return solution, solver.operator @ correction - residual
    raise SolveError(PAST_PRECISION)


def integrated_product(operator: Operator, solution: Array) -> Array:
    """A u, from the derivatives of u at the Gauss points."""
    splines = [Spline(operator.space, part) for part in solution]
    fluxes: dict[tuple[Region, Slot], Expression] = {}
    for term in operator.terms:
        test, trial = term.pair
        flux = term.coefficient * splines[trial.component].differentiated(trial.orders)
        fluxes[term.region, test] = fluxes.get((term.region, test), ZERO) + flux
    terms = [Term(flux, *key) for key, flux in fluxes.items()]
    return assemble_load(operator.space, terms, operator.components)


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
