"""Newton's method with the exact Jacobian and a line search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.residual import Residual
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.errors import NotFiniteError, SolveError
from fem_relu.expressions import where
from fem_relu.solvers.constrained.constraints import Constraints
from fem_relu.solvers.linear import EPSILON
from fem_relu.solvers.norms import length, spread
from fem_relu.solvers.repeated import RepeatedSolver
from fem_relu.solvers.settings import Settings

ROUNDING = 30 * EPSILON
SHORTEST_STEP = 1e-14
PATIENT_STEPS = 6

type Point = tuple[Array, Array, float, float]
"""A point on the line, its residual, its share of the step, and the share of the error it keeps."""


class StalledError(SolveError):
    """Newton's method got no further than `best`."""

    def __init__(self, cause: str, best: Array) -> None:
        super().__init__(cause)
        self.best = best


@dataclass
class Equations:
    """F(time, state(u)) = 0, where `weights[n]` is the derivative of state[n] by u."""

    system: System
    state: Callable[[Array], Sequence[Array]] = lambda u: [u]
    time: float | None = None
    weights: Mapping[int, float] = field(default_factory=lambda: {0: 1.0})
    constraints: Constraints | None = None
    fences: Sequence[Residual] = ()
    """Integrals that have no value where u must not go."""
    travelled: float = 0.0
    """In time, how far u has come. It sets the scale of a state that is uniform in space."""

    def residual(self, u: Array) -> Array:
        return self.system.residual(self.state(u), self.time) * self.system.free

    def residual_if_finite(self, u: Array) -> Array | None:
        try:
            with np.errstate(all="ignore"):
                for fence in self.fences:
                    fence(self.state(u), self.time)
                residual = self.residual(u)
        except NotFiniteError:
            return None
        return residual if np.abs(residual).max() < 1e140 else None

    def tangent(self, u: Array, settings: Settings, damping: Sequence[Term] = ()) -> RepeatedSolver:
        """The solver for the Jacobian at u, plus some `damping`."""
        system = self.system
        terms = [*system.jacobian_terms(self.state(u), self.time, self.weights)]
        for term in damping:
            place = (term.region, term.pair)
            same = [own for own in terms if (own.region, own.pair) == place]
            terms = [own for own in terms if (own.region, own.pair) != place]
            total = sum((own.coefficient for own in same), term.coefficient)
            terms.append(replace(term, coefficient=total))
        try:
            operator = Operator(system.mesh, terms, system.components)
        except NotFiniteError:
            # The chain rule gives 0 / 0 for the slope of |grad u|^p where the gradient vanishes.
            terms = [
                replace(t, coefficient=where(abs(t.coefficient) < 1e150, t.coefficient, 0))
                for t in terms
            ]
            operator = Operator(system.mesh, terms, system.components)
        if system.components == 1 and not operator.diagonal()[system.free].all():
            raise StalledError("the Jacobian is singular", u)
        is_constrained, is_stage = self.constraints is not None, self.time is not None
        return RepeatedSolver(operator, system.free, settings, is_constrained, is_stage)


def rounding_of(tangent: RepeatedSolver, u: Array) -> float:
    """The length of the residual that rounding u alone can cause."""
    return ROUNDING * length(tangent.operator.diagonal() * u * tangent.free)


class Newton:
    """Solves one set of equations after another, and counts its `iterations`.

    The line search measures a residual by the correction that it would cause, which depends on
    neither the units nor the grid. A Jacobian is kept for as long as each step with it leaves
    less than `keep` of the error.
    """

    def __init__(self, settings: Settings, limit: int, keep: float = 0.0) -> None:
        self.settings, self.limit, self.keep = settings, limit, keep
        self.tangent: RepeatedSolver | None = None
        self.latest: RepeatedSolver | None = None
        self.iterations, self.method, self.error = 0, "none", 0.0
        self.report: Callable[[int], None] = lambda iterations: None

    def solve(self, equations: Equations, u: Array, tolerance: float) -> Array:
        """The root near u, with an error below `tolerance` times its variation."""
        try:
            return self._iterate(equations, u, tolerance)
        except SolveError as error:
            self.tangent = None
            raise (
                error if isinstance(error, StalledError) else StalledError(str(error), u)
            ) from None

    def _iterate(self, equations: Equations, u: Array, tolerance: float) -> Array:
        system, constraints = equations.system, equations.constraints
        if (residual := equations.residual_if_finite(u)) is None:
            raise StalledError("the equation has no finite value at the first guess", u)
        first, origin, forcing, crawling = length(residual), u, 1e-2, 0
        if not first and constraints is None:
            return u
        for count in range(self.limit):
            fresh = self.tangent is None
            tangent = self.tangent = self.tangent or equations.tangent(u, self.settings)
            self.latest, self.iterations = tangent, self.iterations + 1
            self.report(self.iterations)
            try:
                step = tangent.correction(residual, u, constraints, forcing)
            except SolveError as error:
                raise StalledError("the Jacobian is singular", u) from error
            self.method, size = tangent.statistics.method, length(step)
            trial, left, share, kept = _search(equations, tangent, u, residual, step, fresh)
            if fresh and count >= PATIENT_STEPS and constraints is None:
                trial, left, share, kept = _stretched(
                    equations, tangent, step, (trial, left, share, kept)
                )
            scale = max(spread(system, trial), equations.travelled)
            noise = ROUNDING * max(length(trial), length(origin))
            if kept >= 0.5 and size <= max(1e-7 * scale, 1e4 * noise):
                # A small step means little beside a huge Jacobian, so look at the residual too.
                floor = 1e3 * rounding_of(tangent, u)
                at_rest = constraints is not None or length(residual) <= max(1e-6 * first, floor)
                if at_rest and (fresh or size <= tolerance * scale + noise):
                    self.error = size / (scale + noise or 1)
                    return u + step
            if kept >= 1 and fresh:
                raise StalledError("no step along Newton's direction lowers the residual", u)
            u, residual = trial, left
            if share == 1 and kept < 0.5 and kept * size <= tolerance * scale + noise:
                self.error = kept * size / (scale + noise or 1)
                return u + tangent.estimate(residual, u, constraints) if tangent.is_exact else u
            crawling = crawling + 1 if kept > 0.98 else 0
            if crawling > 5:
                raise StalledError("the residual stopped falling", u)
            # A shortened or stretched step may land on the root, and leave no error to divide by.
            needed = 0.1 * tolerance * scale / (kept * size or np.inf)
            forcing = min(max(kept**2, needed, 1e-10), 1e-2)
            if kept >= self.keep:
                self.tangent = None
        raise StalledError(f"{self.limit} iterations were not enough", u)


def _search(
    equations: Equations,
    tangent: RepeatedSolver,
    u: Array,
    residual: Array,
    step: Array,
    shorten: bool,
) -> Point:
    """The best of the whole step and, if `shorten`, of ever shorter ones."""
    constraints = equations.constraints
    start = length(step if tangent.is_exact else tangent.estimate(residual, u, constraints))
    best, share = (u, residual, 0.0, 1.0), 1.0
    # Near the root all is rounding, and no shorter step would do better.
    shorten &= length(step) > 1e4 * ROUNDING * length(u)
    while start and share > SHORTEST_STEP:
        trial, kept = u + share * step, np.inf
        if (left := equations.residual_if_finite(trial)) is not None:
            kept = length(tangent.estimate(left, trial, constraints)) / start
            if kept < min(best[3], 1 - 1e-4 * share):
                best = (trial, left, share, kept)
        if not shorten or (best[2] and (best[2] > share or kept <= 1 - share / 2)):
            break
        share *= 0.5 if kept < 100 else 0.2
    return best


def _stretched(equations: Equations, tangent: RepeatedSolver, step: Array, best: Point) -> Point:
    """Double a whole step while that helps: from far up an exponential, each gains only 1."""
    if best[2] != 1 or best[3] < 0.3:
        return best
    start = length(tangent.estimate(best[1], best[0])) / best[3]
    while (left := equations.residual_if_finite(trial := best[0] + best[2] * step)) is not None:
        if (kept := length(tangent.estimate(left, trial)) / start) > 0.7 * best[3]:
            break
        best = (trial, left, 2 * best[2], kept)
    return best
