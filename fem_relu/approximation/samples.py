"""Values on a tensor grid, from data in any order."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.basis import Axis, Space
from fem_relu.basis.tensor import open_grid
from fem_relu.errors import InputError, describe_point
from fem_relu.expressions import Points

SAME_POSITION = 1e-15
"""Positions that differ by this share of their size are one: 0.3 and 3 * 0.1."""
SAME_VALUE = 1e-13


@dataclass(frozen=True)
class Samples:
    """Finite `values` on the grid of the increasing `positions` along each named axis."""

    positions: dict[str, Array]
    values: Array
    name: str = "f"

    @classmethod
    def on_grid(cls, positions: Mapping[str, ArrayLike], values: ArrayLike) -> Samples:
        """From values[i, j, ...] at (x[i], y[j], ...). The positions may be in any order."""
        axes = {name: real_array(x, name) for name, x in positions.items()}
        values = real_array(values, "values")
        if [x.shape for x in axes.values()] != [(length,) for length in values.shape]:
            counts = " x ".join(str(x.size) for x in axes.values())
            raise InputError(f"values: their shape is {values.shape}, but the points are {counts}")
        points = Points(dict(zip(axes, open_grid(list(axes.values())), strict=True)))
        if all(len(x) > 1 and np.isfinite(x).all() and _apart(x).all() for x in axes.values()):
            require_finite(values, points, "the value")
            return cls(axes, values)
        columns = {name: np.broadcast_to(x, values.shape).ravel() for name, x in points.items()}
        return cls.from_rows(columns, values.ravel())

    @classmethod
    def from_rows(
        cls, coordinates: Mapping[str, ArrayLike], values: ArrayLike, name: str = "f"
    ) -> Samples:
        """From a list of points, in any order, that fill a grid. Repeats must agree.

        >>> Samples.from_rows({"x": [1, 0, 1]}, [5, 4, 5]).values
        array([4., 5.])
        """
        points = Points({axis: real_array(x, axis) for axis, x in coordinates.items()})
        values = real_array(values, "values")
        positions, places = {}, []
        for axis, x in points.items():
            if x.ndim != 1 or x.shape != values.shape:
                raise InputError(f"{axis}: expected {values.size} positions, one for each value")
            positions[axis], place = distinct_positions(x, axis)
            places.append(place)
        require_finite(values, points, "the value")
        shape = tuple(map(len, positions.values()))
        # Random points in d dimensions span a grid of size n^d, which must not be allocated.
        if prod(shape) > 2 * len(values):
            raise _not_a_grid(shape, f"there are only {len(values)} samples")
        grid = np.full(shape, np.nan)
        grid[tuple(places)] = values
        if (missing := np.isnan(grid)).any():
            mesh = Points(dict(zip(positions, open_grid(list(positions.values())), strict=True)))
            gap = describe_point(mesh.at(int(missing.argmax())))
            raise _not_a_grid(shape, f"there is no sample at {gap}")
        if len(values) > grid.size:
            kept = grid[tuple(places)]
            if (clash := np.abs(kept - values) > SAME_VALUE * np.abs(values)).any():
                row = int(clash.argmax())
                raise InputError(
                    f"two samples at {describe_point(points.at(row))} disagree: "
                    f"{values[row]} and {kept[row]}"
                )
        return cls(positions, grid, name)

    @property
    def space(self) -> Space:
        """The piecewise linear functions with a knot at each position."""
        return Space([Axis(x, name=name) for name, x in self.positions.items()])


def real_array(data: Any, key: str) -> Array:
    """A copy in floating point, in which masked entries are NaN."""
    try:
        if np.iscomplexobj(data):
            raise TypeError("they are complex")
        if isinstance(data, np.ma.MaskedArray):
            return np.ma.filled(data.astype(float), np.nan)
        return np.array(data, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: expected real numbers ({error})") from None


def require_finite(values: Array, points: Points, subject: str) -> None:
    if not (good := np.isfinite(values)).all():
        index = int(np.broadcast_to(good, points.shape).argmin())
        value = np.broadcast_to(values, points.shape).flat[index]
        raise InputError(f"{subject} is {value} at {describe_point(points.at(index))}")


def distinct_positions(x: Array, name: str) -> tuple[Array, Array]:
    """The different positions in increasing order, and the place of each entry among them."""
    if not (good := np.isfinite(x)).all():
        raise InputError(f"{name}: position {good.argmin() + 1} is {x[good.argmin()]}")
    order = np.argsort(x)
    ordered = x[order]
    if not (apart := _apart(ordered)).any():
        raise InputError(f"{name}: two or more different positions are needed")
    new = np.append(True, apart)
    places = np.empty(len(x), np.intp)
    places[order] = np.cumsum(new) - 1
    return ordered[new], places


def _apart(x: Array) -> Array:
    return np.diff(x) > SAME_POSITION * np.abs(x[1:])


def _not_a_grid(shape: tuple[int, ...], cause: str) -> InputError:
    return InputError(
        f"the points must fill a grid: their positions span {' x '.join(map(str, shape))}, "
        f"but {cause}"
    )
