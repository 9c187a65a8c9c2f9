"""Spline coefficients from values at the Greville points, to full order and without overshoot."""

from math import comb

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.basis.axis import Axis
from fem_relu.basis.space import Space
from fem_relu.basis.tensor import along, from_rows


def limited_coefficients(space: Space, values: Array) -> Array:
    """A local quasi-interpolant that reproduces polynomials. NaN marks values that are missing.

    The values themselves are coefficients of order 2. The polynomial through k + 1 neighbours
    corrects each to order k + 1. Of the corrections from the left, the middle and the right the
    least is taken, so one side of a jump or a kink never sees the other.
    """
    for index, axis in enumerate(space):
        if axis.degree == 1 or np.nanmin(values) == np.nanmax(values):
            continue
        shifts = sorted({0, axis.degree // 2, axis.degree})
        steps = [along(_stencils(axis, shift), values, index) - values for shift in shifts]
        least, most = np.fmin.reduce(steps), np.fmax.reduce(steps)
        values = values + np.nan_to_num(np.clip(0, least, most))
    return values


def _stencils(axis: Axis, shift: int) -> Sparse:
    """Coefficient i of the polynomial through the values i - shift to i - shift + k."""
    degree, size = axis.degree, axis.size
    inner = np.lib.stride_tricks.sliding_window_view(axis.knot_vector[1:], degree)[:size]
    centres, own = inner.mean(axis=1), np.arange(size)
    # Where a function peaks alone, at an end or a break, a stencil must stop.
    stops = np.flatnonzero(inner[:, 0] == inner[:, -1])
    laps = [stops - size, stops, stops + size] if axis.periodic else [stops]
    stops = np.concatenate([[-2 * size - degree], *laps, [3 * size + degree]])
    after = np.searchsorted(stops, np.minimum(own, size - 1 - (not axis.periodic)), "right")
    first = np.clip(own - shift, stops[after - 1], stops[after] - degree)
    turns, columns = np.divmod(first[:, None] + np.arange(degree + 1), size)
    nodes = centres[columns] + turns * axis.length - centres[:, None]
    unit = np.ptp(nodes, axis=1, keepdims=True)
    # The blossom of x^m is the m-th elementary symmetric polynomial of the knots, over C(k, m).
    blossoms = np.zeros((size, degree + 1))
    blossoms[:, 0] = 1
    for knot in ((inner - centres[:, None]) / unit).T:
        blossoms[:, 1:] += knot[:, None] * blossoms[:, :-1]
    blossoms /= [comb(degree, power) for power in range(degree + 1)]
    powers = (nodes / unit)[:, None, :] ** np.arange(degree + 1)[:, None]
    return from_rows(np.linalg.solve(powers, blossoms[..., None])[..., 0], columns, size)
