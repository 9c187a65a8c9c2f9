"""The linear system of one face, with the rows that are active on it.

    (A + diag(springs)) x - C^T m = r   on the free coefficients,
    C x + diag(slack) m           = s.

A may be singular, and the rows of C may repeat each other.
"""

from collections.abc import Callable

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.memory import require_memory
from fem_relu.solvers.constrained.levels import Level
from fem_relu.solvers.inverses.direct import SINGULAR, sparse_fill
from fem_relu.solvers.settings import UnsuitableError

type SaddleInverse = Callable[[Array, Array, float], tuple[Array, Array]]
"""From r, s and the wanted reduction of the error to x and m."""

MAX_BORDER = 64
"""Up to this many rows and null modes get one solve each."""
ACCURATE = 1e-11
NEGLIGIBLE = 1e-12


def saddle_inverse(
    level: Level,
    free: Array,
    rows: Sparse | None,
    springs: Array | None = None,
    slack: Array | None = None,
) -> SaddleInverse:
    """The rows must be scaled so that C D^-1 C^T has a unit diagonal, with D that of A."""
    pins = np.flatnonzero(level.pins & free)
    if rows is None and not len(pins):
        inverse = level.inverse(free, springs)
        return lambda residual, misses, reduction: (inverse(residual, reduction), misses)
    rows = scipy.sparse.csr_array((0, level.size)) if rows is None else rows
    slack = np.zeros(rows.shape[0]) if slack is None else slack
    if len(pins) + rows.shape[0] > MAX_BORDER:
        return _factored(level, free, rows, springs, slack)
    return _bordered(level, free, rows, springs, slack, pins)


def _bordered(
    level: Level, free: Array, rows: Sparse, springs: Array | None, slack: Array, pins: Array
) -> SaddleInverse:
    """Eliminate all but the pins and the multipliers, which leaves a small dense system."""
    inverse, count = level.inverse(free & ~level.pins, springs), len(pins)
    require_memory(8 * level.size * (count + len(slack)), "the constraints")
    extra = np.zeros(count) if springs is None else springs[pins]
    responses = np.zeros((count + len(slack), level.size))
    for response, pin in zip(responses, pins, strict=False):
        response[pin] = 1
        response -= inverse(level.product(response), ACCURATE)
    for index, response in enumerate(responses[count:]):
        response += inverse(rows[[index]].toarray()[0], ACCURATE)

    def border(vector: Array) -> Array:
        at_pins = level.product(vector)[pins] + extra * vector[pins] if count else extra
        return np.append(at_pins, rows @ vector)

    small = np.stack([border(response) for response in responses], axis=1)
    small[:count, count:] -= rows[:, pins].toarray().T
    small[count:, count:] += np.diag(slack)
    scale = (
        np.append(level.diagonal[pins] + extra, np.abs(small.diagonal()[count:]).clip(1)) ** -0.5
    )
    left, values, right = np.linalg.svd(scale[:, None] * small * scale)
    # A mode that nothing holds stays where it is, and rows that repeat share their force.
    kept = values > NEGLIGIBLE * max(1, values[0])
    solver = scale[:, None] * (right[kept].T / values[kept]) @ left[:, kept].T * scale

    def solve(residual: Array, misses: Array, reduction: float) -> tuple[Array, Array]:
        step = inverse(residual, ACCURATE)
        mix = solver @ (np.append(residual[pins], misses) - border(step))
        return step + mix @ responses, mix[count:]

    return solve


def _factored(
    level: Level, free: Array, rows: Sparse, springs: Array | None, slack: Array
) -> SaddleInverse:
    """Factor the whole system, shifted a little so that it is regular; callers iterate."""
    from scipy.sparse.linalg import splu

    require_memory(40 * sparse_fill(level.operator), "the sparse factorisation")
    extra = NEGLIGIBLE * (level.diagonal * level.pins)[free]
    extra += 0 if springs is None else springs[free]
    block, border = level.matrix[free][:, free] + scipy.sparse.diags_array(extra), rows[:, free]
    corner = scipy.sparse.diags_array(np.where(slack > 0, slack, NEGLIGIBLE))
    scale = np.append(level.diagonal[free] + extra, slack + 1) ** -0.5
    scaling = scipy.sparse.diags_array(scale)
    whole = scaling @ scipy.sparse.block_array([[block, -border.T], [border, corner]]) @ scaling
    try:
        factors = splu(whole.tocsc(), diag_pivot_thresh=0.1)
    except RuntimeError:
        raise UnsuitableError(SINGULAR) from None

    def solve(residual: Array, misses: Array, reduction: float) -> tuple[Array, Array]:
        both = scale * factors.solve(scale * np.append(residual[free], misses))
        step = np.zeros(level.size)
        step[free] = both[: len(extra)]
        return step, both[len(extra) :]

    return solve
