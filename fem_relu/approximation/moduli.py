"""How smooth a function is: the classical modulus, and the Zuo-Cui modulus as it is printed."""

from collections.abc import Callable
from math import comb
from typing import Any

import numpy as np

from fem_relu.approximation.functions import BoxLike, Function
from fem_relu.approximation.norms import lp_norm, require_exponent, supremum
from fem_relu.approximation.sources import as_function
from fem_relu.arrays import Array
from fem_relu.errors import InputError

NORM_POINTS = 2**14
STEPS = {1: 33, 2: 9, 3: 5, 4: 3}
"""The steps first tried along each axis, by dimension."""
STEP_ZOOMS = 6
PAIR_BUDGET = 2**20


def modulus_of_smoothness(
    function: str | Callable[..., Any],
    t: float,
    box: BoxLike | None = None,
    *,
    order: int = 1,
    p: float = np.inf,
) -> float:
    """omega_r(f, t)_p = sup over |h| <= t of the Lp norm of the r-th difference with step h.

    The norm is over the x for which x and x + r h are in the box, and |h| is the Euclidean length.
    The supremum is found by a search, so the result may fall a little short of it.

    >>> print(f"{modulus_of_smoothness('x^2', 0.1, order=2):.6f}")
    0.020000
    """
    f = _checked(function, t, box, p)
    if order not in range(1, 21):
        raise InputError(f"order: must be a whole number from 1 to 20, not {order}")
    starts, ends = np.array(list(f.box.values())).T
    signs = [(-1) ** (order - k) * comb(order, k) for k in range(order + 1)]

    def norm(*vector: float) -> float:
        step = np.array(vector) / max(1, np.linalg.norm(vector) / t)
        lower = starts - order * np.minimum(step, 0)
        upper = ends - order * np.maximum(step, 0)
        if p < np.inf and (upper <= lower).any():
            return 0.0

        def difference(*x: Array) -> Array:
            sides = list(zip(x, step, starts, ends, strict=True))
            return sum(  # type: ignore[return-value]
                sign * f(*(np.clip(place + k * h, a, b) for place, h, a, b in sides))
                for k, sign in enumerate(signs)
            )

        return lp_norm(difference, list(np.column_stack([lower, upper])), p, NORM_POINTS)

    count = STEPS[len(starts)]
    longest = np.minimum(t, (ends - starts) / order)
    # The steps h and -h give the same norm, so half of them are enough.
    grid = [np.linspace(-h * (index > 0), h, count) for index, h in enumerate(longest)]
    return supremum(np.vectorize(norm, [float]), grid, STEP_ZOOMS)


def zuo_cui_modulus(
    function: str | Callable[..., Any],
    t: float,
    box: BoxLike | None = None,
    *,
    p: float = 2,
    constant: float = 1,
) -> float:
    """Almurieb and Sharba's (3.1): sup over x, y of (|f(x + t y)|^p + |f(x - t y)|^p) / (2 C^p).

    x ranges over the box, and y over the box moved to the origin: both over [-1, 1]^d in the paper.
    So x + t y may leave the box; pairs at which f has no value are left out. This adds values, not
    differences, and tends to max |f|^p / C^p, not to 0, with t.

    >>> print(f"{zuo_cui_modulus('x^2', 0.5, (-1, 1), p=1):.6f}")
    1.250000
    """
    f = _checked(function, t, box, p)
    if not (p < np.inf and t < 1 and constant > 0):
        raise InputError("the Zuo-Cui modulus needs t below 1, a finite p and a positive constant")
    starts, ends = np.array(list(f.box.values())).T
    dimension = len(starts)
    # Approximants are not defined outside their box, and refuse such points.
    confined = hasattr(f.source, "space")

    def power(x: list[Array]) -> Array:
        if not confined:
            return np.abs(f.unchecked(*x) / constant) ** p
        inside = list(map(np.clip, x, starts, ends, strict=True))
        moved = sum(np.abs(a - b) for a, b in zip(x, inside, strict=True))
        return np.where(moved == 0, np.abs(f(*inside) / constant) ** p, np.nan)

    def mean(*pair: Array) -> Array:
        sides = list(zip(pair[:dimension], pair[dimension:], strict=True))
        total = power([x + t * y for x, y in sides]) + power([x - t * y for x, y in sides])
        return np.where(np.isnan(total), -np.inf, total / 2)

    count = 2 * int(PAIR_BUDGET ** (1 / (2 * dimension)) / 2) + 1
    centres = list(map(np.linspace, starts, ends, [count] * dimension, strict=True))
    f.on_grid(centres)
    halves = [np.linspace(-0.5, 0.5, count) * length for length in ends - starts]
    return supremum(mean, centres + halves)


def _checked(
    function: str | Callable[..., Any], t: float, box: BoxLike | None, p: float
) -> Function:
    require_exponent(p)
    if not 0 < t < np.inf:
        raise InputError(f"t: must be above 0, not {t}")
    f = as_function(function, box)
    if len(f.box) not in STEPS:
        raise InputError(
            f"a modulus is searched for on {max(STEPS)} axes at most, not {len(f.box)}"
        )
    return f
