"""The limit of a quantity under refinement, with an error bar (Richardson)."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import log

import numpy as np

SLOWEST = 0.3
"""A quantity that settles at a lower order than this cannot be told from one that diverges."""
SAFETY = 1.5


@dataclass(frozen=True)
class Limit:
    """`value` and `error` are None if the quantity is not yet converging, and `status` says why."""

    status: str
    value: float | None = None
    error: float | None = None
    order: float | None = None


def extrapolate(
    widths: Sequence[float],
    values: Sequence[float],
    noise: float = 0.0,
    fastest: float = np.inf,
    is_erratic: bool = False,
) -> Limit:
    """Fit q(h) = q + c h^p to the last three values, where p is at most `fastest`.

    The bar covers the correction and the last change. Once four values agree on the order, it is
    what the limit has moved since the grid before, or half the correction. Changes below `noise`
    are rounding. If `is_erratic`, as on a staircase, one small change is put down to luck.

    >>> limit = extrapolate([4, 2, 1], [17, 5, 2])
    >>> print(f"{limit.value:.3f} at order {limit.order:.3f}")
    1.000 at order 2.000
    """
    changes = np.abs(np.diff(values))
    if len(values) >= 2 and changes[-1] <= noise and not (is_erratic and changes.max() > noise):
        return Limit("at round-off", values[-1], noise)
    if len(values) < 3:
        return Limit("needs three rows")
    order = _order(widths[-3:], values[-3:])
    earlier = _order(widths[-4:-1], values[-4:-1]) if len(values) > 3 else None
    ratio = widths[-2] / widths[-1]
    if order is None or is_erratic:
        # The changes wander, so only their envelope says anything.
        if not changes[-1] < 0.8 * changes[:-1][-2:].max():
            return Limit("not yet converging")
        rate = min(fastest, 2)
        envelope = (changes * (widths[-1] / np.array(widths[1:])) ** rate)[-3:].max()
        return Limit("irregular", values[-1], float(SAFETY * envelope / min(1, ratio**rate - 1)))
    correction = _correction(widths, values, min(order, fastest))
    error = SAFETY * max(abs(correction), changes[-1], changes[-2] / ratio**fastest)
    if earlier is not None and abs(order - earlier) <= 0.1 * order:
        before = values[-2] + _correction(widths[:-1], values[:-1], min(earlier, fastest))
        error = max(SAFETY * abs(values[-1] + correction - before), abs(correction) / 2)
    return Limit("converging", float(values[-1] + correction), float(max(error, noise)), order)


def _correction(widths: Sequence[float], values: Sequence[float], order: float) -> float:
    return (values[-1] - values[-2]) / ((widths[-2] / widths[-1]) ** order - 1)


def _order(widths: Sequence[float], values: Sequence[float]) -> float | None:
    """The p of q + c h^p through three points, if they approach a limit from one side."""
    from scipy.optimize import brentq

    first, second = np.diff(values)
    if np.sign(first) * np.sign(second) <= 0:
        return None
    coarse, middle = widths[0] / widths[2], widths[1] / widths[2]

    def misfit(order: float) -> float:
        return log((coarse**order - middle**order) / (middle**order - 1) * second / first)

    if misfit(SLOWEST) > 0:
        return None
    return 30.0 if misfit(30) < 0 else float(brentq(misfit, SLOWEST, 30))
