"""Integrals, Lp norms and suprema of functions that are smooth between given knots."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

import numpy as np

from fem_relu.approximation.methods import Approximant
from fem_relu.approximation.sources import as_function
from fem_relu.arrays import Array
from fem_relu.basis import Spline
from fem_relu.basis.tensor import apply, open_grid
from fem_relu.errors import InputError, TooLargeError
from fem_relu.parallel import split

type Integrand = Callable[..., Array]
"""A function of an open grid, with one array for each axis."""

BUDGET = 2**21
"""The points to spend on a norm, unless the cells are so many that each needs its share."""
AXIS_BUDGET = 2**16
MAX_POINTS = 3e8
GAUSS_POINTS = 5
SMOOTH_DEGREE = 2
SLAB_POINTS = 2**20
ZOOMS = 24


def lp_error(function: str | Callable[..., Any], approximant: Approximant, p: float = 2) -> float:
    """(integral |f - approximant|^p)^(1/p) over the box, for p > 0; the maximum if p is inf.

    Below 1 that is a quasi-norm, whose p-th power is a distance.

    >>> from fem_relu.approximation import approximate
    >>> print(f"{lp_error('x^2', approximate('x^2', cells=10), np.inf):.6f}")
    0.002500
    """
    box = {axis.name: (axis.start, axis.end) for axis in approximant.space}
    exact = as_function(function, box)
    knots = [axis.knots for axis in approximant.space]
    degree = approximant.space.degree if isinstance(approximant, Spline) else SMOOTH_DEGREE
    return lp_norm(lambda *x: exact(*x) - approximant(*x), knots, p, degree=degree)


def lp_norm(
    function: Integrand, knots: Sequence[Array], p: float, budget: int = BUDGET, degree: int = 1
) -> float:
    """The norm of a function that is like a polynomial of `degree` + 1 between the knots."""
    require_exponent(p)
    nodes, weights = gauss_rules(knots, budget, degree + 2)
    if p == np.inf:
        grid = [np.union1d(inside, ends) for inside, ends in zip(nodes, knots, strict=True)]
        return supremum(lambda *x: np.abs(function(*x)), grid)
    # Means of values scaled to at most 1 cannot overflow, whatever p and the units are.
    volume = prod(float(x[-1] - x[0]) for x in knots)
    sizes, means = [], []
    for rows, values in _slabs(function, nodes):
        size = np.abs(values).max()
        sizes.append(size)
        means.append(_weigh((np.abs(values) / (size or 1)) ** p, weights, rows) / volume)
    largest = max(sizes)
    mean = np.dot((np.array(sizes) / (largest or 1)) ** p, means)
    with np.errstate(over="ignore"):
        return float(largest * (mean * volume) ** (1 / p))


def gauss_integral(function: Integrand, knots: Sequence[Array], degree: int) -> float:
    """The integral by a rule that is much finer than one of the given degree on these knots."""
    nodes, weights = gauss_rules(knots, BUDGET, degree // 2 + 2)
    return sum(_weigh(values, weights, rows) for rows, values in _slabs(function, nodes))


def gauss_rules(knots: Sequence[Array], budget: int, least: int) -> tuple[list[Array], list[Array]]:
    """Nodes and weights along each axis, on cells cut as finely as the budget allows.

    Whatever the budget, a cell has `least` nodes along each axis.
    """
    each_cell = (budget / prod(len(x) - 1 for x in knots)) ** (1 / len(knots))
    count = max(least, min(int(each_cell), GAUSS_POINTS))
    if (total := prod(count * (len(x) - 1) for x in knots)) > MAX_POINTS:
        raise TooLargeError(
            f"the quadrature needs {total:.3g} points; the limit is {MAX_POINTS:.3g}"
        )
    places, shares = np.polynomial.legendre.leggauss(count)
    nodes, weights = [], []
    for x in knots:
        parts = max(1, int(min(each_cell, AXIS_BUDGET / (len(x) - 1)) / len(places)))
        edges = np.interp(np.arange((len(x) - 1) * parts + 1) / parts, np.arange(len(x)), x)
        halves = np.diff(edges)[:, None] / 2
        nodes.append((edges[:-1, None] + halves * (places + 1)).ravel())
        weights.append((halves * shares).ravel())
    return nodes, weights


def supremum(function: Integrand, grid: Sequence[Array], zooms: int = ZOOMS) -> float:
    """The largest value on a grid, and then on ever smaller ones around the best point."""
    best, index = -np.inf, [0] * len(grid)
    for rows, values in _slabs(function, grid):
        if values.max() > best:
            best, index = values.max(), [*map(int, np.unravel_index(values.argmax(), values.shape))]
            index[0] += rows.start
    around = np.array(
        [x.take([i - 1, i, i + 1], mode="clip") for x, i in zip(grid, index, strict=True)]
    )
    centre, radius = around[:, 1], np.diff(around).max(axis=1)
    ends = np.array([x[[0, -1]] for x in grid])
    for _ in range(zooms):
        radius = radius / 2
        near = np.clip(centre[:, None] + radius[:, None] * [0, -1, 1], ends[:, :1], ends[:, 1:])
        values = function(*open_grid(list(near)))
        centre = near[np.arange(len(grid)), np.unravel_index(values.argmax(), values.shape)]
        best = max(best, values.max())
    return float(best)


def require_exponent(p: float) -> None:
    if not p > 0:
        raise InputError(f"p: must be above 0, not {p}")


def _slabs(function: Integrand, grid: Sequence[Array]) -> Iterator[tuple[slice, Array]]:
    for rows in split(len(grid[0]), prod(map(len, grid)) // SLAB_POINTS):
        yield rows, function(*open_grid([grid[0][rows], *grid[1:]]))


def _weigh(values: Array, weights: Sequence[Array], rows: slice) -> float:
    return float(apply([w[None] for w in (weights[0][rows], *weights[1:])], values).item())
