"""Any constrained problem, by cvxopt's interior-point method.

cvxopt is given the step from a guess, scaled to a unit diagonal and to gaps and forces of about 1,
so that neither units nor offsets matter. Its linear systems are solved here: an integral's row
would fill its own factorisation, which also takes no unsymmetric matrix and no repeated row.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.solvers.constrained.active_set import Guess, Outcome, newton_step
from fem_relu.solvers.constrained.complementarity import Complementarity, Iterate
from fem_relu.solvers.constrained.saddle import saddle_inverse
from fem_relu.solvers.inverses.quadratic import to_cvxopt
from fem_relu.solvers.settings import UnsuitableError

OPTIONS = {"abstol": 1e-11, "reltol": 1e-11, "feastol": 1e-8, "maxiters": 60, "refinement": 1}
FAR = 1e8
"""A limit further than this, in units of the expected step, would only spoil the scaling."""


def interior_point(problem: Complementarity, origin: Iterate) -> Outcome:
    """The solution, which has `converged` if cvxopt's status is "optimal"."""
    from cvxopt import solvers

    try:
        program = _ScaledProgram(problem, origin)
        if not len(program.gaps):
            return Outcome(origin, 0, False)
        answer = solvers.coneqp(
            _as_operator(program.hessian, program.hessian),
            to_cvxopt(program.gradient),
            _as_operator(program.inequalities.dot, program.inequalities.T.dot),
            to_cvxopt(program.gaps),
            {"l": len(program.gaps), "q": [], "s": []},
            _as_operator(program.equalities.dot, program.equalities.T.dot),
            to_cvxopt(program.misses),
            kktsolver=program.factor,
            options={"show_progress": False, **OPTIONS},
        )
    except ValueError, ArithmeticError, UnsuitableError:
        return Outcome(origin, 0, False)
    found = program.unscaled(*(_view(answer[key]) for key in "xyz"))
    if not np.isfinite(found.error):
        return Outcome(origin, answer["iterations"], False)
    return Outcome(found, answer["iterations"], answer["status"] == "optimal")


def _expected_sizes(problem: Complementarity, origin: Iterate) -> tuple[float, float]:
    """The largest scaled move and force, as one active-set step foretells them."""
    roots = problem.level.roots
    trial = newton_step(problem, Guess.at(origin), 0.1 * origin.error, settled=False)
    move = np.abs((trial.values.clip(problem.lower, problem.upper) - origin.values) * roots).max()
    push = max(np.abs(own.forces * ~problem.fixed / roots).max() for own in (origin, trial))
    push = push or origin.error
    return max(move, push), push


class _ScaledProgram:
    """Least y^T H y / 2 + gradient^T y with inequalities y <= gaps and equalities y = misses.

    The step in the free coefficients is unit * D^-1/2 y.
    """

    def __init__(self, problem: Complementarity, origin: Iterate) -> None:
        self.problem, self.start, self.free = problem, origin.values, ~problem.fixed
        self.roots = problem.level.roots[self.free]
        self.count = count = len(self.roots)
        reach, push = _expected_sizes(problem, origin)
        self.unit = (reach * push) ** 0.5
        forces = problem.level.product(self.start) - problem.load
        self.gradient = forces[self.free] / (self.roots * self.unit)
        rows = problem.rows[:, self.free] @ scipy.sparse.diags_array(1 / self.roots)
        reached = problem.rows @ self.start
        lower, upper = (
            np.append((limit - self.start)[self.free] * self.roots, row_limit - reached) / self.unit
            for limit, row_limit in (
                (problem.lower, problem.row_lower),
                (problem.upper, problem.row_upper),
            )
        )
        movable = np.append(np.ones(count, bool), abs(rows).sum(axis=1) > 0)
        self.is_equality = np.append(np.zeros(count, bool), problem.equalities) & movable
        # cvxopt starts from gaps and forces of about 1, and this weight makes both so.
        weight = self.unit / reach
        below, above = (
            movable & ~self.is_equality & (weight * gap < FAR) for gap in (-lower, upper)
        )
        every = weight * scipy.sparse.eye_array(len(lower), format="csr")
        self.selection = scipy.sparse.vstack([-every[below], every[above]], format="csr")
        limited = scipy.sparse.vstack([scipy.sparse.eye_array(count), rows], format="csr")
        self.inequalities, self.equalities = self.selection @ limited, limited[self.is_equality]
        self.gaps, self.misses = (
            weight * np.append(-lower[below], upper[above]),
            lower[self.is_equality],
        )

    def _spread(self, vector: Array) -> Array:
        whole = np.zeros(len(self.free))
        whole[self.free] = vector
        return whole

    def hessian(self, vector: Array) -> Array:
        return self.problem.level.product(self._spread(vector / self.roots))[self.free] / self.roots

    def factor(self, scaling: dict[str, Any]) -> Callable[[Any, Any, Any], None]:
        """cvxopt's `kktsolver`. With the slacks eliminated, each inequality is a spring."""
        weights, count = _view(scaling["di"]).copy(), self.count
        stiffness = self.selection.power(2).T @ weights**2
        acting = ((stiffness > 0) | self.is_equality)[count:]
        slack = np.divide(1, stiffness, out=np.zeros(len(stiffness)), where=stiffness > 0)[count:]
        inverse = saddle_inverse(
            self.problem.level,
            self.free,
            self.problem.rows[acting] if acting.any() else None,
            self._spread(stiffness[:count] * self.roots**2),
            slack[acting],
        )

        def solve(*sides: Any) -> None:
            x, y, z = map(_view, sides)
            pulls = self.selection.T @ (weights**2 * z)
            misses = slack * pulls[count:]
            misses[self.is_equality[count:]] = y
            residual = self._spread((x + pulls[:count]) * self.roots)
            step, pushes = inverse(residual, misses[acting], 1e-5)
            x[:] = step[self.free] * self.roots
            y[:] = -pushes[self.is_equality[count:][acting]]
            z[:] = weights * (self.inequalities @ x - z)

        return solve

    def unscaled(self, x: Array, y: Array, z: Array) -> Iterate:
        pushes = -(self.selection.T @ z)
        pushes[self.is_equality] = -y
        values = self.start + self._spread(self.unit * x / self.roots)
        return self.problem.judged(values, self.unit * pushes[self.count :])


def _view(vector: Any) -> Array:
    """A cvxopt column as an array that shares its memory."""
    return np.asarray(vector).reshape(-1)


def _as_operator(product: Callable, transposed: Callable) -> Callable[..., None]:
    """y := alpha M x + beta y, as cvxopt calls it."""

    def operator(x: Any, y: Any, alpha: float = 1, beta: float = 0, trans: str = "N") -> None:
        image = (product if trans == "N" else transposed)(_view(x))
        _view(y)[:] = alpha * image + beta * _view(y)

    return operator
