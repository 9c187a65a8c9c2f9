"""A formula or a Python function on a box, and the points at which to sample it."""

from collections.abc import Callable, Mapping, Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.approximation.samples import distinct_positions, real_array, require_finite
from fem_relu.arrays import Array
from fem_relu.basis.tensor import open_grid
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import Expression, Points, evaluate, parse
from fem_relu.expressions.parser import NAME
from fem_relu.memory import require_memory

type Box = dict[str, tuple[float, float]]
type BoxLike = Mapping[str, Sequence[float]] | Sequence[Any]
"""{"x": (0, 1), "y": (0, 2)}, or [(0, 1), (0, 2)], or for one axis (0, 1)."""
type PointsLike = Mapping[str, ArrayLike] | Sequence[Any] | Array
"""Positions along each axis, in the same three forms."""

MAX_AXES = 12
BYTES_PER_POINT = 64
SPACINGS: dict[str, Callable[[Array], Array]] = {
    "equispaced": lambda share: share,
    "chebyshev": lambda share: np.sin(np.pi / 2 * share) ** 2,
}


class Function:
    """A formula, or a callable with one argument for each axis, on a box.

    The default box is the unit box in x, y and z, as far as the formula names them.

    >>> Function("x*y").box
    {'x': (0.0, 1.0), 'y': (0.0, 1.0)}
    """

    def __init__(self, source: str | Callable[..., Any], box: BoxLike | None = None) -> None:
        self.source = source
        self.box = read_box([(0, 1)] * 3 if box is None else box)
        self.expression: Expression | None = None
        used = {"x"}
        if isinstance(source, str):
            self.expression = parse(source, list(self.box))
            used |= self.box.keys() & NAME.findall(source)
        if box is None:
            self.box = {name: ends for name, ends in self.box.items() if name <= max(used)}

    def __call__(self, *coordinates: Array) -> Array:
        """The values, which must be finite, in the shape to which the coordinates broadcast."""
        values = self.unchecked(*coordinates)
        require_finite(values, self.points(coordinates), "the function")
        return values

    def unchecked(self, *coordinates: Array) -> Array:
        points = self.points(coordinates)
        if self.expression is not None:
            return evaluate(self.expression, points)
        assert callable(self.source)
        with np.errstate(all="ignore"):
            try:
                values = self.source(*coordinates)
            except TypeError, ValueError:
                # Functions written with `math` or `if` take one point at a time.
                values = np.frompyfunc(self.source, len(coordinates), 1)(*coordinates)
        values = real_array(values, "the function")
        try:
            return np.broadcast_to(values, points.shape)
        except ValueError:
            raise InputError(
                f"the function gave the shape {values.shape} at points of shape {points.shape}"
            ) from None

    def points(self, coordinates: Sequence[Array]) -> Points:
        return Points(dict(zip(self.box, coordinates, strict=True)))

    def on_grid(self, positions: Sequence[Array]) -> Array:
        require_room(list(map(len, positions)))
        return self(*open_grid(positions))


def by_axis(entries: BoxLike | PointsLike, key: str) -> dict[str, Array]:
    """One array for each axis. Axes with no names are x, y and z, or x1, x2, ... if more."""
    if not isinstance(entries, Mapping):
        if np.isscalar(entries) or not len(entries):
            raise InputError(f"{key}: expected a list of numbers for each axis, not {entries!r}")
        rows = [entries] if np.ndim(entries[0]) == 0 else list(entries)
        names = list("xyz") if len(rows) <= 3 else [f"x{n + 1}" for n in range(len(rows))]
        entries = dict(zip(names, rows, strict=False))
    if not 1 <= len(entries) <= MAX_AXES:
        raise InputError(f"{key}: there may be 1 to {MAX_AXES} axes, not {len(entries)}")
    return {name: real_array(row, f"{key}.{name}") for name, row in entries.items()}


def read_box(box: BoxLike) -> Box:
    sides = by_axis(box, "box")
    for name, ends in sides.items():
        if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < np.inf:
            raise InputError(f"box.{name}: expected two finite ends, the lower first, not {ends}")
    return {name: (float(start), float(end)) for name, (start, end) in sides.items()}


def spaced_points(box: Box, cells: int | Sequence[int], spacing: str) -> dict[str, Array]:
    """cells + 1 points along each axis, ends included. Chebyshev points are the extrema of T_n."""
    if spacing not in SPACINGS:
        raise InputError(
            f"points: unknown spacing {spacing!r}; {suggestion(spacing, list(SPACINGS))}"
        )
    counts = np.ravel(np.array(cells, dtype=object)).tolist()
    if len(counts) not in (1, len(box)) or not all(
        isinstance(count, int | np.integer) and count >= 1 for count in counts
    ):
        raise InputError(f"cells: expected a whole number from 1 up, or one an axis, not {cells}")
    counts *= len(box) // len(counts)
    require_room([count + 1 for count in counts])
    positions = {}
    for (name, (start, end)), count in zip(box.items(), counts, strict=True):
        shares = SPACINGS[spacing](np.arange(count) / count)
        positions[name] = np.append(start + (end - start) * shares, end)
    return positions


def given_points(points: PointsLike) -> dict[str, Array]:
    """Positions along each axis, sorted and with no repeats."""
    return {
        name: distinct_positions(x.ravel(), name)[0]
        for name, x in by_axis(points, "points").items()
    }


def require_room(shape: Sequence[int]) -> None:
    size = min(prod(map(int, shape)), 10**100)
    require_memory(BYTES_PER_POINT * size, f"{' x '.join(map(str, shape))} points")
