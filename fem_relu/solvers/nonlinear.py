"""Steady nonlinear problems: Newton's method, and two ways to bring it near enough to a root."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import TRIAL, Slot
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import Region
from fem_relu.assembly.residual import Residual
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term, arguments
from fem_relu.errors import InputError, NotFiniteError, SolveError
from fem_relu.expressions import Expression, Operation, call, walk, where
from fem_relu.solvers.constrained.constraints import Constraints, Forces
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.newton import Equations, Newton, StalledError, rounding_of
from fem_relu.solvers.norms import length, spread
from fem_relu.solvers.projection import plain_mass, project
from fem_relu.solvers.settings import Settings, Statistics
from fem_relu.solvers.steady import Solution

NEWTON_STEPS = 60
DESCENTS = 3
RELAXATION_STEPS = 300
RELAXED = "pseudo-time steps found a start for Newton's method"
INSENSITIVE = "the Jacobian is singular to working precision at the state where relaxation ends"


@dataclass
class Root(Solution):
    forces: Forces | None = None
    """What the constraints exert, if there are any."""
    is_isolated: bool = True
    """If not, other states nearby meet the equations to rounding too, as with a thin layer."""


def solve_nonlinear(
    system: System,
    settings: Settings | None = None,
    guess: Sequence[Expression] | None = None,
    constraints: Constraints | None = None,
    progress: Callable[[int], None] = lambda iterations: None,
) -> Root:
    """Solve F(u) = 0, from a `guess` for each component or else from the held values.

    Where Newton's method stalls, a step of steepest descent finds the size of the solution, and
    if that is not enough the equation relaxes in a pseudo-time.
    """
    settings = settings or Settings()
    if constraints is None:
        _require_anchor(system)
    equations = Equations(system, constraints=constraints)
    tolerance = settings.tolerance_for(system.space.degree)
    newton = Newton(settings, NEWTON_STEPS)
    newton.report = progress
    smoother = _Smoother(system)
    start = _first_guess(equations, smoother, guess)
    found = None
    if fences := _fences(system, start):
        with suppress(SolveError):
            found = _root(replace(equations, fences=fences), newton, smoother, start, tolerance)
    u, reason = found or _root(equations, newton, smoother, start, tolerance)
    statistics = Statistics(f"newton+{newton.method}", reason, newton.iterations, newton.error)
    forces = newton.latest.forces if newton.latest else None
    total = 0 if forces is None else forces.total
    return Root(
        u, statistics, lambda: -system.residual([u]) - total, False, forces, reason != INSENSITIVE
    )


def _root(
    equations: Equations, newton: Newton, smoother: _Smoother, start: Array, tolerance: float
) -> tuple[Array, str]:
    """A root, and how it was found."""
    u: Array | None = start
    reason, causes = "the equation is nonlinear", []
    while u is not None:
        try:
            return newton.solve(equations, u, tolerance), reason
        except StalledError as error:
            causes.append(str(error))
            may_descend = len(causes) <= DESCENTS and equations.constraints is None
            origin = error.best if len(causes) > 1 else start
            u = _descended(equations, smoother, origin) if may_descend else None
            reason = "steepest descent found a start for Newton's method"
    if relaxed := _relaxed(equations, newton, start, tolerance):
        return relaxed
    raise SolveError(
        f"Newton's method did not converge ({causes[0]}), nor did relaxing the equation in a "
        "pseudo-time; it may have no solution, or need a closer guess"
    )


def _fences(system: System, u: Array) -> list[Residual]:
    """Keep each denominator on the side of zero where it starts.

    Past the pole of a rate such as u / (K + u) lie roots that mean nothing.
    """
    found: dict[tuple[Region, Expression], Residual] = {}
    for term in system.terms:
        for node in walk(term.coefficient, through=frozenset([TRIAL])):
            if not isinstance(node, Operation) or node.name != "/":
                continue
            trials = arguments([denominator := node.operands[1]], TRIAL)
            if not trials or any(any(trial.slot.orders) for trial in trials):
                continue
            for sign in (1, -1):
                root = where(system.mesh.inside, call("sqrt", sign * denominator), 0)
                fence = Residual(system.space, [replace(term, coefficient=root)], system.components)
                with suppress(NotFiniteError):
                    fence([u])
                    found[term.region, denominator] = fence
                    break
    return list(found.values())


def _require_anchor(system: System) -> None:
    """Without a held value, F(u; 1) = 0 must be a condition on u, or the roots form a family."""
    for component, held in enumerate(system.held):
        if not held.any() and not any(
            term.test.component == component
            and not any(term.test.orders)
            and TRIAL in term.coefficient.names
            for term in system.terms
        ):
            raise InputError(
                "boundary: nothing holds u, so this nonlinear problem has no single solution; "
                "add a value or robin condition, or follow it in [time]"
            )


class _Smoother:
    """Solves with the Laplacian of the box scaled to a cube, whatever the equation's units."""

    def __init__(self, system: System) -> None:
        self.system, terms = system, []
        for mass in plain_mass(system):
            component = mass.test.component
            for axis, orders in zip(system.space, np.eye(system.space.dimension, dtype=int)):  # noqa: B905
                slot = Slot(component, tuple(orders.tolist()))
                terms.append(Term(mass.coefficient * axis.length**2, mass.region, slot, slot))
            if system.mesh.kept is not None or not system.held[component].any():
                terms.append(replace(mass, coefficient=1e-4 * mass.coefficient))
        self._terms = terms
        self._solver: LinearSolver | None = None

    def solve(self, load: Array, start: Array | None = None) -> Array:
        system = self.system
        if self._solver is None:
            operator = Operator(system.mesh, self._terms, system.components)
            self._solver = LinearSolver(operator, system.free, Settings(tolerance=1e-6))
        return self._solver.solve(load, start)[0]


def _first_guess(
    equations: Equations, smoother: _Smoother, guess: Sequence[Expression] | None
) -> Array:
    """The guess, or else zero or one, bent smoothly to meet the held values."""
    system = equations.system
    held = system.held_values()
    u = np.zeros(system.shape) if guess is None else project(system, guess)
    misfit = (held - u) * system.held
    for component, own in enumerate(system.held):
        if own.any() and (guess is None or np.ptp(u[component]) > 0):
            level = np.median(misfit[component][own]) * (guess is None)
            u[component] += level * system.mesh.active
            misfit[component] -= level * own
    if misfit.any():
        u += smoother.solve(np.zeros(system.shape), misfit)
    u = np.where(system.held, held, u)
    if guess is None and equations.residual_if_finite(u) is None:
        raised = u + system.free
        if equations.residual_if_finite(raised) is not None:
            return raised
    if equations.residual_if_finite(u) is None:
        # A formula that fails whatever u is has its own message.
        system.require_finite_data()
        raise SolveError(
            "Newton's method cannot converge from the first guess, where the equation has no "
            "finite value; give a guess at which it has one"
        )
    return u


def _descended(equations: Equations, smoother: _Smoother, u: Array) -> Array | None:
    """The first point along the smoothed residual d where d . F changes sign, if there is one.

    That minimises the energy, if there is one, and needs no Jacobian and no scale.
    """
    direction = smoother.solve(equations.residual(u))
    if not direction.any():
        return None
    direction /= np.abs(direction).max()

    def is_short(power: float) -> bool | None:
        residual = equations.residual_if_finite(u + 10**power * direction)
        return None if residual is None else bool(np.vdot(residual, direction) > 0)

    low = high = np.log10(np.abs(u).max() or 1e-24) - 8
    while (short := is_short(high)) and high < 40:
        low, high = high, high + 1
    for _ in range(10):
        middle = (low + high) / 2
        if found := is_short(middle):
            low = middle
        else:
            high, short = middle, found
    return u + 10**low * direction if short is False and low < high else None


def _relaxed(
    equations: Equations, newton: Newton, u: Array, tolerance: float
) -> tuple[Array, str] | None:
    """Follow u_t = -F(u) by linearised implicit steps, each as long as the linear model holds."""
    system, constraints = equations.system, equations.constraints
    mass = Operator(system.mesh, plain_mass(system), system.components)
    start = u
    residual, volumes = equations.residual(u), mass.diagonal()[system.free]
    pull = np.abs(residual[system.free] / volumes).max()
    damping = usual = float(pull / (np.abs(u).max() or 1)) or 1.0
    for _ in range(RELAXATION_STEPS):
        newton.iterations += 1
        newton.report(newton.iterations)
        terms = [replace(term, coefficient=damping * term.coefficient) for term in mass.terms]
        try:
            tangent = equations.tangent(u, newton.settings, terms)
            step = tangent.correction(residual, u, constraints, 1e-3)
        except SolveError:
            damping *= 4
            continue
        drag = damping * (mass @ step) * system.free
        left = equations.residual_if_finite(u + step)
        # A step against the flow means that the damping is too weak for an unstable mode.
        if left is None or (constraints is None and np.vdot(step, residual) < 0):
            damping *= 4
            continue
        miss = length(tangent.estimate(left - drag, u + step, constraints)) / (length(step) or 1)
        if miss < 0.5:
            usual = max(usual, damping) if u is start else usual
            u, residual = u + step, left
        damping *= np.clip(miss / 0.2, 0.1, 10)
        if damping > 1e12 * usual:
            break
        # What the damping held back says how far the root still is.
        held_back = length(tangent.estimate(left, u, constraints)) if miss < 0.5 else np.inf
        if held_back <= 0.05 * length(step) or length(step) <= 1e-10 * spread(system, u):
            try:
                return newton.solve(equations, u, tolerance), RELAXED
            except StalledError:
                pass
        if length(residual) <= rounding_of(tangent, u) and damping < usual:
            return u, INSENSITIVE
    return None
