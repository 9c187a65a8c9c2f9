"""Turn wishes for the width of cells into knots."""

from itertools import pairwise

import numpy as np

from fem_relu.arrays import Array

GROWTH = 0.9
"""The steepest slope of the width: each cell is at most e^GROWTH times its neighbour."""
FIRST_CELL = np.expm1(GROWTH) / GROWTH
"""The width of the cell at a mark, over the width that is wished for at the mark itself."""


def spaced(marks: Array, places: Array, widths: Array) -> Array:
    """Knots that include the marks, with cells no wider than `widths` at `places`.

    The width s(x) is linear between the places, and the knots lie at equal steps of the integral
    of 1/s. That makes them a geometric series round a place with a tiny width.

    >>> spaced(np.array([0.0, 1.0]), np.array([0.5]), np.array([0.25]))
    array([0.  , 0.25, 0.5 , 0.75, 1.  ])
    """
    x = np.union1d(marks, places)
    order = np.argsort(places, kind="stable")
    size = np.interp(x, places[order], widths[order])
    np.minimum.at(size, np.searchsorted(x, places), widths)
    ramp = GROWTH * (x - x[0])
    from_left = np.minimum.accumulate(size - ramp) + ramp
    from_right = np.minimum.accumulate((size + ramp)[::-1])[::-1] - ramp
    size = np.minimum(from_left, from_right)

    slopes = np.diff(size) / np.diff(x)
    slopes[np.abs(slopes) < 1e-12] = 1e-12
    counted = np.append(0, np.cumsum(np.log1p(slopes * np.diff(x) / size[:-1]) / slopes))
    steps = np.concatenate(
        [
            np.linspace(start, end, max(1, int(np.ceil(end - start - 0.15))) + 1)[1:-1]
            for start, end in pairwise(counted[np.searchsorted(x, marks)])
        ]
    )
    piece = np.searchsorted(counted, steps, "right") - 1
    slope = slopes[piece]
    inner = x[piece] + size[piece] * np.expm1(slope * (steps - counted[piece])) / slope
    return np.union1d(marks, inner)


def graded(knots: Array, sides: Array, levels: Array | int) -> Array:
    """The knots, with some cells halved `levels` times towards one end.

    A row of `sides` is the position of that end, and the sign of the way into the cell.
    """
    marks, signs = sides.T
    index = np.searchsorted(knots, marks)
    reach = knots[index + signs.astype(int)] - marks
    halvings = np.arange(1, 1 + int(np.max(levels)))[:, None]
    more = marks + reach * 0.5**halvings
    return np.union1d(knots, more[np.broadcast_to(halvings <= levels, more.shape)])


def denser(knots: Array, marks: Array, factor: float) -> Array:
    """Knots that are spread as the given ones are, with `factor` times the cells between marks."""
    stretches = pairwise(np.searchsorted(knots, marks))
    places = [np.linspace(a, b, int(np.ceil(factor * (b - a))) + 1) for a, b in stretches]
    return np.unique(np.interp(np.concatenate(places), np.arange(len(knots)), knots))


def sides_of(marks: Array) -> Array:
    """Both sides of each mark, in the form that `graded` takes."""
    ways = np.ones(len(marks) - 1)
    return np.column_stack([np.append(marks[:-1], marks[1:]), np.append(ways, -ways)])
