"""The splines of one axis, in their B-spline basis."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.basis.tensor import banded, from_rows
from fem_relu.errors import InputError

MAX_DEGREE = 10
ROUND_OFF = 1e-10
"""A point may lie past an end by this share of the axis."""


class Axis:
    """The span of ReLU(x_j - x)^k over the `knots` x_j, with the polynomials of degree k.

    At each of the `breaks`, which must be knots, only `continuity` derivatives are continuous.
    On a periodic axis the last functions wrap round and are the first ones again; before that
    identification the functions are called unfolded.

    >>> Axis([0, 0.5, 1], degree=2).matrix([0.25]).toarray()
    array([[0.25 , 0.625, 0.125, 0.   ]])
    """

    share = 1.0
    """Its part of the cells of a longer axis, whose quadrature it must then have."""

    def __init__(
        self,
        knots: ArrayLike,
        degree: int = 1,
        *,
        breaks: ArrayLike = (),
        continuity: int = 0,
        periodic: bool = False,
        name: str = "x",
    ) -> None:
        self.knots = np.array(knots, dtype=float)
        self.degree, self.periodic, self.name = int(degree), periodic, name
        if degree != self.degree or not 1 <= degree <= MAX_DEGREE:
            raise InputError(f"degree: must be a whole number from 1 to {MAX_DEGREE}, not {degree}")
        if self.knots.ndim != 1 or len(self.knots) < 2 or not np.isfinite(self.knots).all():
            raise InputError(f"knots: axis {name!r} needs two or more finite knots")
        self.widths = np.diff(self.knots)
        if not (self.widths > 0).all():
            raise InputError(f"knots: those of axis {name!r} must increase")
        self.start, self.end = float(self.knots[0]), float(self.knots[-1])
        self.length, self.cells = self.end - self.start, len(self.widths)

        self.breaks, self.continuity = np.array(breaks, dtype=float), continuity
        broken = self.nearest_knots(self.breaks)
        if (np.abs(self.knots[broken] - self.breaks) > ROUND_OFF * self.length).any():
            raise InputError(f"breaks: each one on axis {name!r} must be a knot")
        self.multiplicities = np.ones(self.cells + 1, dtype=int)
        self.multiplicities[broken] = max(1, self.degree - continuity)
        ends = self.multiplicities[[0, -1]].max() if periodic else self.degree + 1
        self.multiplicities[[0, -1]] = ends

        self.first = np.cumsum(self.multiplicities[:-1]) - ends
        """The first of the k + 1 unfolded functions that are not zero on each cell."""
        self.unfolded_size = int(self.first[-1]) + self.degree + 1
        self.size = int(self.multiplicities[:-1].sum()) if periodic else self.unfolded_size

    def __repr__(self) -> str:
        return f"Axis({self.name}: {self.cells} cells of degree {self.degree})"

    def changed(self, knots: ArrayLike | None = None, degree: int | None = None) -> Axis:
        """The same axis on other knots, or of another degree. Breaks on the new knots stay."""
        new = self.knots if knots is None else np.asarray(knots, dtype=float)
        return Axis(
            new,
            degree or self.degree,
            breaks=np.intersect1d(self.knots[self.nearest_knots(self.breaks)], new),
            continuity=self.continuity,
            periodic=self.periodic,
            name=self.name,
        )

    @cached_property
    def knot_vector(self) -> Array:
        """The repeated knots t: unfolded function i lives on [t[i], t[i + k + 1]]."""
        if not self.periodic:
            return np.repeat(self.knots, self.multiplicities)
        one_period = np.repeat(self.knots[:-1], self.multiplicities[:-1])
        index = np.arange(self.unfolded_size + self.degree + 1)
        turns, place = np.divmod(index + self.multiplicities[0] - 1 - self.degree, self.size)
        knots = one_period[place] + turns * self.length
        return np.where((turns == 1) & (place < self.multiplicities[0]), self.end, knots)

    @cached_property
    def is_uniform(self) -> bool:
        noise = 8 * np.spacing(max(abs(self.start), abs(self.end)))
        return bool(np.ptp(self.widths) <= max(noise, 1e-12 * self.widths[0]))

    def nearest_knots(self, positions: Array) -> Array:
        return np.searchsorted(self.knots[:-1] + self.widths / 2, positions)

    def contains(self, x: Array) -> Array:
        if self.periodic:
            return np.isfinite(x)
        slack = ROUND_OFF * self.length
        return (x >= self.start - slack) & (x <= self.end + slack)

    def wrap(self, x: Array) -> Array:
        """The positions brought into [start, end]. One that is outside is an error."""
        if x.size and not self.start <= x.min() <= x.max() <= self.end:
            if not (inside := self.contains(x)).all():
                raise InputError(
                    f"{self.name} = {x[~inside].flat[0]:g} is outside "
                    f"[{self.start:g}, {self.end:g}]"
                )
            if self.periodic:
                return self.start + (x - self.start) % self.length
            return x.clip(self.start, self.end)
        return x

    def locate(self, x: ArrayLike, side: int = 0) -> tuple[Array, Array]:
        """The cell of each point, and its offset from that cell's start.

        A knot belongs to the cell after it or, if `side` is positive, to the one before.
        """
        x = self.wrap(np.asarray(x, dtype=float))
        cells = np.searchsorted(self.knots[1:-1], x, "left" if side > 0 else "right")
        return cells, x - self.knots[cells]

    def local_values(self, cells: Array, offsets: Array, order: int = 0) -> Array:
        """A derivative of the k + 1 functions alive at each point, by the Cox-de Boor recurrence.

        Working from the cell's start keeps every digit on a tiny cell far from the origin.
        """
        degree = self.degree
        if order > degree:
            return np.zeros((len(cells), degree + 1))
        around = self.first[cells] + np.arange(1, 2 * degree + 1)[:, None]
        knots = self.knot_vector[around] - self.knots[cells]
        values = np.ones((1, len(cells)))
        for power in range(1, degree + 1):
            left, right = knots[degree - power : degree], knots[degree : degree + power]
            share = values / (right - left)
            values = np.zeros((power + 1, len(cells)))
            differentiate = power > degree - order
            values[:-1] = share * (-power if differentiate else right - offsets)
            values[1:] += share * (power if differentiate else offsets - left)
        return values.T

    def window(self, cells: Array) -> slice:
        """The unfolded functions that are alive on some of the cells."""
        return slice(self.first[cells.min()], self.first[cells.max()] + self.degree + 1)

    def local_matrix(self, cells: Array, offsets: Array, order: int = 0) -> Matrix:
        """A derivative of the functions in `window(cells)`, one row for each point."""
        window, values = self.window(cells), self.local_values(cells, offsets, order)
        columns = self.first[cells, None] - window.start + np.arange(self.degree + 1)
        return banded(values, columns, window.stop - window.start, np.ptp(cells) + 1)

    def matrix(self, x: ArrayLike, order: int = 0, side: int = 0) -> Sparse:
        """B[p, i], a derivative of function i at x[p]."""
        return self.matrix_on_cells(*self.locate(np.ravel(x), side), order)

    def matrix_on_cells(self, cells: Array, offsets: Array, order: int = 0) -> Sparse:
        columns = (self.first[cells, None] + np.arange(self.degree + 1)) % self.size
        matrix = from_rows(self.local_values(cells, offsets, order), columns, self.size)
        if self.periodic:
            matrix.sum_duplicates()
        return matrix

    @cached_property
    def unfolding(self) -> Sparse:
        """The matrix that repeats the coefficients that wrap round."""
        columns = np.arange(self.unfolded_size)[:, None] % self.size
        return from_rows(np.ones(columns.shape), columns, self.size)

    @cached_property
    def greville(self) -> Array:
        """The mean of each function's inner knots: where it peaks, and a stable place to sample."""
        if self.degree == 1:
            return self.wrap(self.knot_vector[1 : 1 + self.size])
        inner = np.lib.stride_tricks.sliding_window_view(self.knot_vector[1:-1], self.degree)
        means = inner[:, 0] + (inner - inner[:, :1]).mean(axis=1)
        return self.wrap(means[: self.size])

    @cached_property
    def interpolate(self) -> Callable[[Array], Array]:
        """The map from values at the Greville points, in columns, to coefficients."""
        if self.degree == 1:
            return np.array
        from scipy.sparse.linalg import splu

        return splu(self.matrix(self.greville).tocsc()).solve

    @cached_property
    def integrals(self) -> Array:
        """The integral of each function: (t[i + k + 1] - t[i]) / (k + 1)."""
        span = self.degree + 1
        return (self.knot_vector[span:] - self.knot_vector[:-span])[: self.size] / span

    def subdivided(self, parts: int) -> Array:
        """The knots, with each cell cut into equal parts."""
        inner = self.knots[:-1, None] + self.widths[:, None] * (np.arange(parts) / parts)
        return np.append(inner, self.end)
