"""Refuse constraints that nothing can meet, and loads that nothing holds."""

from dataclasses import replace

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.assembly.system import System
from fem_relu.errors import InputError
from fem_relu.solvers.constrained.complementarity import Complementarity
from fem_relu.solvers.constrained.constraints import Constraints
from fem_relu.solvers.kernel import Kernel

ROUNDING = 1e-12
BOUNDARY = "the boundary values"
UNHELD = "constraint: nothing holds u but the constraints, and "


def contradiction(names: list[str]) -> InputError:
    first, *others = dict.fromkeys(names)
    if not others:
        return InputError(f"{first}: no solution can meet it")
    return InputError(f"{first}: contradicts {' and '.join(others)}, so nothing meets them all")


def require_ordered(constraints: Constraints, free: Array) -> None:
    if (crossed := (constraints.lower > constraints.upper) & free).any():
        names = [origin.name for origin in constraints.origins if origin.marked[crossed].any()]
        raise contradiction(names or ["the lower bounds", "the upper bounds"])


def require_reachable(problem: Complementarity, constraints: Constraints, free: Array) -> None:
    """Refuse a row whose limits lie beyond all that the bounds allow it."""
    positive, negative = problem.rows.maximum(0), problem.rows.minimum(0)
    for sign, limits, near, far in (
        (1, problem.row_lower, problem.upper, problem.lower),
        (-1, problem.row_upper, problem.lower, problem.upper),
    ):
        reach = positive @ near + negative @ far
        noise = ROUNDING * (positive @ np.abs(near) - negative @ np.abs(far))
        if (missed := sign * reach + noise < sign * limits).any():
            weights = sign * (np.arange(len(limits)) == missed.argmax())
            raise _blamed(problem, constraints, free, weights)


def require_feasible(problem: Complementarity, constraints: Constraints, free: Array) -> None:
    """Refuse rows that contradict each other: a linear program finds the least violation."""
    from scipy.optimize import linprog

    used = np.unique(problem.rows.indices)
    rows, lower, upper = problem.rows[:, used], problem.lower[used], problem.upper[used]
    sizes = abs(rows).sum(axis=1).clip(1e-300)
    limits = np.stack([problem.row_lower, problem.row_upper]) / sizes
    # Measure from the point that best meets the rows' limits, so that offsets cost no digits.
    wanted = np.where(np.isfinite(limits[0]), limits[0], limits[1].clip(max=0))
    sums = rows.sum(axis=1) / sizes
    centre = np.clip(sums @ wanted / (sums @ sums + ROUNDING), lower, upper)
    limits -= rows @ centre / sizes
    unit = max(limits[0].max(), -limits[1].min())
    if unit <= ROUNDING * np.abs(centre).max(initial=0):
        return
    # Each row's largest entry is made 1, as HiGHS drops tiny ones.
    gains = sizes / abs(rows).max(axis=1).toarray().clip(1e-300)
    every = scipy.sparse.eye_array(len(sizes))
    scaled = scipy.sparse.diags_array(gains / sizes) @ rows
    zeros, endless = np.zeros(2 * len(sizes)), np.full(2 * len(sizes), np.inf)
    answer = linprog(
        np.concatenate([np.zeros(len(used) + len(sizes)), 1 / gains, 1 / gains]),
        A_eq=scipy.sparse.hstack([scaled, -every, every, -every]),
        b_eq=np.zeros(len(sizes)),
        bounds=np.column_stack(
            [
                np.concatenate([(lower - centre) / unit, gains * limits[0] / unit, zeros]),
                np.concatenate([(upper - centre) / unit, gains * limits[1] / unit, endless]),
            ]
        ),
        method="highs-ipm",
    )
    if answer.success and answer.fun > 1e-7:
        weights = answer.eqlin.marginals * gains
        raise _blamed(problem, constraints, free, weights * (np.abs(weights) > 1e-7) / sizes)


def _blamed(
    problem: Complementarity, constraints: Constraints, free: Array, weights: Array
) -> InputError:
    """Name what takes part in a sum of rows, with these weights, that cannot be large enough."""
    names = [constraints.row_names[index] for index in np.flatnonzero(weights)]
    total = problem.rows.T @ weights
    total[np.abs(total) <= 1e-7 * (abs(problem.rows).T @ np.abs(weights))] = 0
    total = total.reshape(free.shape)
    names += [o.name for o in constraints.origins if (o.side * total[o.marked & free] > 0).any()]
    if len(set(names)) == 1 and total[~free].any():
        names.append(BOUNDARY)
    return contradiction(names)


def idle_modes(kernel: Kernel, constraints: Constraints) -> Kernel | None:
    """The null modes that no constraint can feel, such as sliding along a frictionless floor."""
    bounded = ((constraints.lower > -np.inf) | (constraints.upper < np.inf)).ravel()
    units = scipy.sparse.diags_array(1 / abs(kernel.modes).max(axis=0).toarray())
    modes, rows = (kernel.modes @ units).tocsr(), constraints.rows
    sizes = scipy.sparse.diags_array(1 / abs(rows).sum(axis=1).clip(1e-300))
    felt = scipy.sparse.vstack([modes[bounded], sizes @ rows @ modes])
    values, vectors = np.linalg.eigh((felt.T @ felt).toarray())
    idle = vectors[:, values <= 1e-14 * max(1, values[-1])]
    if not idle.size:
        return None
    mix = units @ scipy.sparse.csc_array(idle * (np.abs(idle) > ROUNDING))
    parts = {key: getattr(kernel, key) @ mix for key in ("modes", "left_modes", "weights")}
    return replace(kernel, **parts)


def require_held(kernel: Kernel, constraints: Constraints, system: System, load: Array) -> bool:
    """Refuse a load that drives a null mode away from every constraint.

    Returns whether some mode can move that way at no cost, which leaves the solution open.
    """
    from scipy.optimize import linprog

    units = scipy.sparse.diags_array(1 / abs(kernel.modes).max(axis=0).toarray())
    modes, left = (kernel.modes @ units).tocsr(), kernel.left_modes @ units
    sizes = scipy.sparse.diags_array(1 / abs(constraints.rows).sum(axis=1).clip(1e-300))
    moved = scipy.sparse.vstack([modes, sizes @ constraints.rows @ modes], format="csr")
    below = np.append(constraints.lower, constraints.row_lower) > -np.inf
    above = np.append(constraints.upper, constraints.row_upper) < np.inf
    closing = scipy.sparse.vstack([-moved[below], moved[above]], format="csr")
    # Rows that repeat have the same product with a vector of no pattern.
    generic = np.random.default_rng(0).uniform(1, 2, closing.shape[1])
    closing = closing[np.unique(closing @ generic, return_index=True)[1]]
    work = left.T @ load.ravel() / ((abs(left).T @ np.abs(load).ravel()).max() or 1)
    opening = -closing.sum(axis=0) / max(1, closing.shape[0])
    # The small bonus picks out a direction that opens gaps, if the load is indifferent to it.
    gain = work + (1e-5 + kernel.uncertainty) * opening
    away = linprog(
        -gain / (np.abs(gain).max() or 1), closing, np.zeros(closing.shape[0]), bounds=(-1, 1)
    ).x
    if away is None or opening @ away <= 1e-9:
        return False
    mix = units @ scipy.sparse.csc_array(away[:, None])
    message = UNHELD + "the load pulls it away from them, so there is no steady state"
    if work @ away > 0:
        replace(kernel, left_modes=kernel.left_modes @ mix, message=message).require_balance(
            system, load
        )
    return bool(work @ away > -1e-9)
