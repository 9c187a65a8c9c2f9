"""Linear problems under bounds and linear constraints."""

import weakref
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.errors import InputError, SolveError
from fem_relu.parallel import serial_blas
from fem_relu.solvers.constrained import feasibility
from fem_relu.solvers.constrained.active_set import (
    Goal,
    Guess,
    Outcome,
    active_set,
    from_coarser_grids,
)
from fem_relu.solvers.constrained.complementarity import (
    Complementarity,
    Iterate,
    has_bounds,
)
from fem_relu.solvers.constrained.constraints import Constraints, Forces
from fem_relu.solvers.constrained.levels import Level
from fem_relu.solvers.inverses.direct import bandwidth
from fem_relu.solvers.kernel import constant_kernel
from fem_relu.solvers.linear import EPSILON
from fem_relu.solvers.norms import length
from fem_relu.solvers.settings import Settings, Statistics
from fem_relu.solvers.steady import FindKernel

WARM_STEPS = 8
"""After this many steps from a warm start, a coarser grid is the quicker way on."""
POLISHING_STEPS = 12
RESTARTS = 3
SINGULAR = 1e-4
"""If rounding in the step leaves this share of the first residual, the forces are noise."""
SMOOTHED_DEGREE = 5
"""Above this degree Gauss-Seidel smooths too poorly to beat a factorisation in two dimensions."""
QUICK_BAND = 3e8
"""Floating-point operations of a banded factorisation that is done before Numba has loaded."""


class ConstrainedSolver:
    """Set up once for an operator, it solves for any number of loads and constraints.

    If the operator is singular, `pins` marks one coefficient for each null mode.
    """

    def __init__(
        self,
        operator: Operator,
        free: Array,
        settings: Settings | None = None,
        pins: Array | None = None,
    ) -> None:
        self.operator, self.free, self.settings = operator, free, settings or Settings()
        self.tolerance = self.settings.tolerance_for(operator.space.degree)
        self._held = np.flatnonzero(~free)
        self._pins = np.zeros(operator.size, bool) if pins is None else pins.ravel()
        self._level: Level | None = None

    def solve(
        self, load: Array, start: Array, constraints: Constraints, warm: bool = True
    ) -> tuple[Array, Statistics, Forces]:
        """The solution, from a `start` that has the held values and, if `warm`, a good guess."""
        feasibility.require_ordered(constraints, self.free)
        lower, upper = constraints.lower.flatten(), constraints.upper.flatten()
        lower[self._held] = upper[self._held] = start.ravel()[self._held]
        row_limits = constraints.row_lower, constraints.row_upper
        if self._level is None:
            methods = self._methods(has_bounds(lower, upper), has_bounds(*row_limits))
            self._level = Level(self.operator, self._pins, methods)
            weakref.finalize(self, self._level.release)
        level = self._level
        problem = Complementarity(level, load.ravel(), (lower, upper), constraints.rows, row_limits)
        if problem.has_rows:
            feasibility.require_reachable(problem, constraints, self.free)
        with serial_blas():
            origin = problem.judged(start.ravel().clip(lower, upper))
            if not np.isfinite(origin.error):
                raise SolveError("the load is so large that the residual overflows")
            outcome, method, reason = self._search(problem, origin, constraints, warm)
        found = outcome.best
        values = problem.on_sides(found.values, found.sides).clip(lower, upper)
        method += f"+{level.faces.name}" if level.faces else ""
        statistics = Statistics(method, reason, outcome.steps, found.error / (origin.error or 1))
        return values.reshape(load.shape), statistics, self._forces(problem, found, values, origin)

    def _methods(self, faces_change: bool, rows_change: bool) -> list[str]:
        """How to solve the faces, in the order in which to try."""
        method, operator = self.settings.method, self.operator
        has_one_face = operator.is_symmetric and not (faces_change or rows_change)
        if method in ("banded", "sparse"):
            return [method]
        if method != "auto" and (method != "qp" or has_one_face):
            return [method, "direct"]
        if operator.space.dimension == 1 or operator.size * bandwidth(operator) ** 2 <= QUICK_BAND:
            return ["direct"]
        if not faces_change:
            return ["auto", "direct"]
        if operator.space.dimension > 2:
            return ["multigrid", "auto", "direct"]
        return ["multigrid"] * (method == "auto" and operator.space.degree <= SMOOTHED_DEGREE) + [
            "direct",
            "auto",
        ]

    def _search(
        self, problem: Complementarity, origin: Iterate, constraints: Constraints, warm: bool
    ) -> tuple[Outcome, str, str]:
        goal, steps, asked = Goal(self.tolerance, origin.error), 0, self.settings.method == "qp"
        if not asked or origin.error <= goal.target(origin) or not _has_inequalities(problem):
            outcome, first = Outcome(origin, 0, False), Guess.at(origin)
            if not problem.has_bounds:
                outcome = active_set(problem, first, goal)
                reason = "only values, points and integrals constrain it"
            elif warm or origin.error <= goal.target(origin):
                outcome, reason = active_set(problem, first, goal, WARM_STEPS), "a guess was near"
            if not outcome.converged and problem.has_bounds:
                steps, guess = outcome.steps, from_coarser_grids(problem, origin.values)
                outcome = active_set(problem, guess or Guess.at(outcome.best), goal)
                reason = "coarser grids outline the contact set" if guess else "the grid is small"
            steps += outcome.steps
            if outcome.converged and not _is_noise(problem, origin, outcome.best):
                return replace(outcome, steps=steps), "active-set", reason
        if problem.has_rows:
            feasibility.require_feasible(problem, constraints, self.free)
        outcome = _by_interior_point(problem, origin, goal)
        reason = "it was asked for" if asked else "the active set did not settle"
        return replace(outcome, steps=steps + outcome.steps), "qp", reason

    def _forces(
        self, problem: Complementarity, found: Iterate, values: Array, origin: Iterate
    ) -> Forces:
        level, shape = problem.level, self.operator.shape
        touching = np.flatnonzero((found.sides != 0) & self.free.ravel())
        bounds = np.zeros(level.size)
        bounds[touching] = found.forces[touching]
        unbalanced = found.forces * (found.sides == 0) / level.roots
        beyond = (found.values - values) * level.roots
        outside = length(beyond)
        limits = np.where(
            found.sides[touching] < 0, problem.lower[touching], problem.upper[touching]
        )
        work = np.abs(bounds[touching] * (values[touching] - limits)).sum()
        total, multipliers = bounds, found.multipliers
        if problem.has_rows:
            multipliers = multipliers * (found.row_sides != 0)
            reached = problem.rows @ values
            allowed = reached.clip(problem.row_lower, problem.row_upper)
            outside = float(np.hypot(outside, length(reached - allowed)))
            limits = np.where(found.row_sides < 0, problem.row_lower, problem.row_upper)
            work += np.abs(multipliers * np.where(found.row_sides != 0, reached - limits, 0)).sum()
            total = bounds + problem.rows.T @ multipliers
        scale = max(origin.error, found.energy) or 1.0
        residuals = {
            "stationarity": length(unbalanced) / scale,
            "feasibility": outside / scale,
            "complementarity": float(work) / scale**2,
        }
        misfits = (np.hypot(unbalanced, beyond) / scale).reshape(shape)
        multipliers = multipliers / problem.row_scale
        return Forces(bounds.reshape(shape), multipliers, total.reshape(shape), residuals, misfits)


def _by_interior_point(problem: Complementarity, origin: Iterate, goal: Goal) -> Outcome:
    """cvxopt's status speaks of its own scaling, so its answer is judged here as well."""
    from fem_relu.solvers.constrained.interior import interior_point

    start, steps, lenient = origin, 0, replace(goal, tolerance=goal.tolerance**0.5)
    for _ in range(RESTARTS):
        interior = interior_point(problem, start)
        # An interior point only nears its bounds. A few active-set steps land on them.
        polished = active_set(problem, Guess.at(interior.best), goal, POLISHING_STEPS)
        found, steps = polished.best, steps + interior.steps + polished.steps
        if _is_noise(problem, origin, found):
            raise SolveError(
                "the constrained solver did not converge: the matrix is singular to working "
                "precision, so rounding hides where the constraints act. That happens on too many "
                "cells, and where strong convection enters through a side that nothing holds"
            )
        # Where a gap and its force both vanish, each is only the root of their product.
        if polished.converged or (interior.converged and found.error <= lenient.target(found)):
            return Outcome(found, steps, True)
        if not found.error < start.error:
            break
        start = problem.judged(found.values.clip(problem.lower, problem.upper))
    raise SolveError(
        "the constrained solver did not converge: the residual stalled at "
        f"{found.error / origin.error:.1e}. The energy may have no minimum, as with a negative "
        "reaction, or with a load that no constraint resists"
    )


def _is_noise(problem: Complementarity, origin: Iterate, found: Iterate) -> bool:
    step = (found.values - origin.values) * problem.level.roots
    return EPSILON * length(step) > SINGULAR * origin.error


def _has_inequalities(problem: Complementarity) -> bool:
    return problem.has_bounds or not problem.equalities.all()


@dataclass
class ConstrainedSolution:
    coefficients: Array
    statistics: Statistics
    forces: Forces
    reactions: Array
    """F(u; B_i) less the constraints' forces: on held functions, what the boundary lets in."""
    floating: bool = False
    """Whether some null mode that no constraint feels was fixed by a mean of zero."""
    adrift: bool = False
    """Whether the solution could move away from its limits at no cost, and so is one of many."""


def solve_constrained(
    system: System,
    constraints: Constraints,
    settings: Settings | None = None,
    find_kernel: FindKernel = constant_kernel,
) -> ConstrainedSolution:
    """Solve a steady linear system under constraints on its coefficients."""
    if constraints.lower.shape != system.shape:
        raise InputError(
            f"constraints: are for shape {constraints.lower.shape}, not the system's {system.shape}"
        )
    operator, load, count = system.operator(), system.load(), len(constraints.row_lower)
    # A region at a given value holds a body just as the boundary does.
    holding = copy(system)
    holding.held = system.held | (constraints.lower >= constraints.upper)
    holding.free = system.free & ~holding.held
    kernel, idle, adrift = find_kernel(holding, operator), None, False
    if kernel is not None:
        if (idle := feasibility.idle_modes(kernel, constraints)) is not None:
            idle.require_balance(system, load)
            load = idle.consistent(load)
        adrift = feasibility.require_held(kernel, constraints, system, load)
        if idle is not None:
            constraints = constraints.with_rows(idle.weights.T, value=0, name="a mean of zero")
    start = system.held_values()
    np.copyto(start, constraints.lower, where=system.free & holding.held)
    for values, held, free in zip(start, holding.held, holding.free, strict=True):
        # From the offset of a solution, such as 300 K, the tolerance concerns what lies on top.
        values[free] = values[held].mean() if held.any() else 0
    solver = ConstrainedSolver(operator, system.free, settings, kernel.pins if kernel else None)
    coefficients, statistics, forces = solver.solve(load, start, constraints, warm=False)
    reactions = operator @ coefficients - load - forces.total
    forces = replace(forces, multipliers=forces.multipliers[:count])
    return ConstrainedSolution(
        coefficients, statistics, forces, reactions, idle is not None, adrift
    )
