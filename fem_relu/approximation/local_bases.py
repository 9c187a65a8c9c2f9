"""The steps and smooth activations of one axis, computed in local functions.

As hats do for ReLU, differences of neighbouring units give bumps that span the same functions,
are well conditioned, and vanish to round-off a fixed number of cells away. The units act on the
index coordinate t, which is k at point k and linear between: t = n x on equal cells of [0, 1].
"""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse
from numpy.polynomial import chebyshev
from numpy.typing import ArrayLike

from fem_relu.approximation.activations import Activation, softswish_bump
from fem_relu.arrays import Array, Sparse
from fem_relu.basis import Axis
from fem_relu.basis.tensor import from_rows
from fem_relu.memory import require_memory

REACH = 40
"""Cells from its centre at which a bump, which decays like t exp(-t), is below round-off."""
TABLE_DEGREE = 19
"""On a cell, a Chebyshev series of this degree equals a bump to round-off."""
END_DEGREE = 3
BYTES_PER_POINT = 6000


class LocalBasis:
    """One function for each knot of a linear `axis`, of which `width` are alive at a point."""

    axis: Axis
    width: int
    integrals: Array
    collocation: Sparse | None = None
    """The matrix to solve for the coefficients, or None if they are the values themselves."""
    centres: Array
    """The index coordinate of each unit."""

    @property
    def signs(self) -> Array:
        """1 for a unit that faces the start of the axis, and -1 for one that is mirrored."""
        return np.ones(len(self.centres))

    def local(self, x: Array) -> tuple[Array, Array]:
        """The first function alive at each point, and the values of all `width`."""
        raise NotImplementedError

    def weights(self, coefficients: Array) -> Array:
        """The weights of the units, from coefficients in columns."""
        raise NotImplementedError

    def units(self, x: ArrayLike) -> Array:
        """Every unit at x, along a new last axis: the hidden layer of the network."""
        raise NotImplementedError

    def matrix(self, x: Array) -> Sparse:
        first, values = self.local(x)
        return from_rows(values, first[:, None] + np.arange(self.width), self.axis.size)

    def distances(self, x: ArrayLike) -> Array:
        """sign (centre - t) for every unit, along a new last axis."""
        cells, offsets = self.axis.locate(x)
        return self.signs * (self.centres - (cells + offsets / self.axis.widths[cells])[..., None])


class HeavisideBasis(LocalBasis):
    """The units H(k + 1 - t), k = 0..n. Each value is held up to the next point."""

    def __init__(self, axis: Axis) -> None:
        self.axis, self.width = axis, 1
        self.integrals = np.append(axis.widths, 0)
        self.centres = np.arange(axis.size) + 1.0

    def local(self, x: Array) -> tuple[Array, Array]:
        # A point that misses a knot by round-off, as 0.3 does 3 * 0.1, is meant to be on it.
        noise = 4 * np.spacing(max(abs(self.axis.start), abs(self.axis.end)))
        steps = self.axis.knots[1:] - np.minimum(noise, self.axis.widths / 2)
        return np.searchsorted(steps, self.axis.wrap(x), "right"), np.ones((len(x), 1))

    def weights(self, coefficients: Array) -> Array:
        return _differences(coefficients, 1)

    def units(self, x: ArrayLike) -> Array:
        return 1.0 * (self.distances(x) > 0)


class BumpBasis(LocalBasis):
    """sum_j c[j] bump(t - j), where the coefficients past the ends continue those inside.

    They continue as the polynomial of the given degree at each end; degree -1 is zero.
    """

    normalised = False

    def __init__(self, axis: Axis, bump: Callable[[Array], Array], ends: tuple[int, int]) -> None:
        require_memory(BYTES_PER_POINT * axis.size, f"a smooth basis on {axis.size} points")
        self.axis, self.width = axis, min(axis.size, 2 * REACH + 2)
        before, after = (_continuation(axis.size, min(degree, axis.cells)) for degree in ends)
        self.extension = scipy.sparse.vstack(
            [before, scipy.sparse.eye_array(axis.size), after[::-1, ::-1]], "csr"
        )
        cells = np.arange(axis.cells)
        self._first = np.clip(cells - REACH, 0, axis.size - self.width)
        # All cells far from the ends are of one kind, so there are few tables however fine.
        self._kinds = cells - self._first
        nodes = chebyshev.chebpts1(TABLE_DEGREE + 1)
        bumps = bump((nodes[:, None] + 1) / 2 - np.arange(-REACH, REACH + 2))
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, TABLE_DEGREE))
        tables = []
        for cell in np.unique(self._kinds, return_index=True)[1]:
            window = slice(self._first[cell], self._first[cell] + self.width)
            values = bumps @ self.extension[cell : cell + 2 * REACH + 2, window].toarray()
            if self.normalised:
                values /= values.sum(axis=1, keepdims=True)
            tables.append(to_series @ values)
        self._tables = np.array(tables)

    def local(self, x: Array) -> tuple[Array, Array]:
        cells, offsets = self.axis.locate(x)
        terms = chebyshev.chebvander(2 * offsets / self.axis.widths[cells] - 1, TABLE_DEGREE)
        kinds, values = self._kinds[cells], np.empty((len(x), self.width))
        for kind in np.unique(kinds):
            chosen = np.flatnonzero(kinds == kind)
            values[chosen] = terms[chosen] @ self._tables[kind]
        return self._first[cells], values

    @cached_property
    def integrals(self) -> Array:  # type: ignore[override]
        series = chebyshev.chebint(self._tables, lbnd=-1, scl=0.5, axis=1)
        on_cells = series.sum(axis=1)[self._kinds] * self.axis.widths[:, None]
        columns = self._first[:, None] + np.arange(self.width)
        return np.bincount(columns.ravel(), on_cells.ravel(), self.axis.size)


class ActivationBasis(BumpBasis):
    """The units activation(sign (centre - t)), weighted so that their sum interpolates.

    The paper has the centres 1..n + 1 only. Its bump coefficients are then zero past the upper
    end, where the data are not, and the error there falls slowly or not at all. The default goes
    on for `REACH` units past each end, with coefficients that continue as a cubic. It also puts
    steps midway between the points, as a step on a point cannot see values that alternate.
    """

    def __init__(self, axis: Axis, activation: Activation, paper: bool = False) -> None:
        order = activation.order
        shift = 1 - order / 2 if paper else 0
        ends = (order - 1, -1) if paper else (END_DEGREE, END_DEGREE)
        super().__init__(axis, lambda t: activation.bump(t - shift), ends)
        self.activation = activation
        added = 0 if paper else REACH
        self._facing = np.arange(-added, axis.size)
        # Bumps are even, so those past the upper end can be made of mirrored units. These are
        # small inside the box, where units that faced it would be large and cancel.
        self._mirrored = np.arange(axis.size, axis.size + added)[::-1]
        self.centres = np.append(self._facing + order / 2 + shift, self._mirrored - order / 2)
        self.collocation = self.matrix(axis.knots)

    @property
    def signs(self) -> Array:
        return np.repeat([1.0, -1.0], [len(self._facing), len(self._mirrored)])

    def weights(self, coefficients: Array) -> Array:
        extended = self.extension @ coefficients
        parts = [extended[REACH + bumps] for bumps in (self._facing, self._mirrored)]
        return np.vstack([_differences(part, self.activation.order) for part in parts])

    def units(self, x: ArrayLike) -> Array:
        return self.activation.function(self.distances(x))


class SoftSwishOperatorBasis(BumpBasis):
    """The units B(t - k) / sum_j B(t - j), k = 0..n, whose weights are the values themselves."""

    normalised = True

    def __init__(self, axis: Axis) -> None:
        super().__init__(axis, softswish_bump, (-1, -1))
        self.centres = np.arange(axis.size, dtype=float)

    def weights(self, coefficients: Array) -> Array:
        return coefficients

    def units(self, x: ArrayLike) -> Array:
        bumps = softswish_bump(self.distances(x))
        return bumps / bumps.sum(axis=-1, keepdims=True)


def _continuation(size: int, degree: int) -> Sparse:
    """Entries -REACH..-1 of the polynomial through entries 0..degree, in Lagrange's form."""
    places, nodes = np.arange(-REACH, 0)[:, None], np.arange(degree + 1)
    values = np.empty((REACH, degree + 1))
    for node in nodes:
        others = np.delete(nodes, node)
        values[:, node] = np.prod((places - others) / (node - others), axis=1)
    return from_rows(values, np.tile(nodes, (REACH, 1)), size)


def _differences(coefficients: Array, order: int) -> Array:
    """c[k] - c[k + 1], or c[k] - 2 c[k + 1] + c[k + 2], with zeros after the end."""
    padded = np.pad(coefficients, [(0, order), (0, 0)])
    return (-1) ** order * np.diff(padded, order, axis=0)
