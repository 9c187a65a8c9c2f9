"""Turn what a user gives, a formula, a callable, an array or a file, into samples on a grid."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.approximation.functions import (
    BoxLike,
    Function,
    PointsLike,
    by_axis,
    given_points,
    read_box,
    spaced_points,
)
from fem_relu.approximation.samples import Samples, real_array
from fem_relu.approximation.tables import read_samples
from fem_relu.arrays import Array
from fem_relu.errors import InputError

type Source = str | Path | Callable[..., Any] | Samples | ArrayLike

DEFAULT_CELLS = 20
FILE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".npy")


def is_file(source: Source) -> bool:
    """A string is a formula, unless it ends like the name of a data file."""
    return isinstance(source, Path) or (
        isinstance(source, str) and source.lower().endswith(FILE_SUFFIXES)
    )


def is_table(source: Source) -> bool:
    return is_file(source) and not str(source).lower().endswith(".npy")


def resolve(
    source: Source,
    box: BoxLike | None = None,
    cells: int | Sequence[int] | None = None,
    points: str | PointsLike | None = None,
) -> tuple[Samples, Function | None]:
    """The samples, and the function if there is one. An argument with no effect is an error."""
    if is_file(source):
        source = (read_samples if is_table(source) else _read_array)(Path(str(source)))
    if isinstance(source, Samples):
        _refuse("the samples bring their own points", box=box, cells=cells, points=points)
        return source, None
    spacing = "equispaced" if points is None else points
    if not isinstance(spacing, str):
        _refuse("the points are given", box=box, cells=cells)
    if not isinstance(source, str) and not callable(source):
        _refuse("the array's shape gives the cells", cells=cells)
        return _samples_of_array(real_array(source, "values"), box, spacing), None
    if isinstance(spacing, str):
        function = as_function(source, box)
        positions = spaced_points(function.box, DEFAULT_CELLS if cells is None else cells, spacing)
    else:
        positions = given_points(spacing)
        function = as_function(source, {name: (x[0], x[-1]) for name, x in positions.items()})
    return Samples(positions, function.on_grid(list(positions.values())).copy()), function


def as_function(source: str | Callable[..., Any], box: BoxLike | None) -> Function:
    """The source on the given box, or else on its own, if it has one."""
    if isinstance(source, Function):
        return source if box is None else Function(source.source, box)
    if box is None and hasattr(source, "space"):
        box = {axis.name: (axis.start, axis.end) for axis in source.space}
    return Function(source, box)


def _samples_of_array(values: Array, box: BoxLike | None, points: str | PointsLike) -> Samples:
    if min(values.shape, default=0) < 2:
        raise InputError(f"values: two or more are needed along each axis, not {values.shape}")
    if isinstance(points, str):
        sides = read_box([(0, 1)] * values.ndim if box is None else box)
        if len(sides) != values.ndim:
            raise InputError(f"box: it has {len(sides)} axes, and the array has {values.ndim}")
        cells = [length - 1 for length in values.shape]
        return Samples.on_grid(spaced_points(sides, cells, points), values)
    if values.ndim == 1 and not isinstance(points, Mapping) and len(points) == len(values):
        points = real_array(points, "points").T
    positions = by_axis(points, "points")
    listed = values.ndim == 1 < len(positions)
    return (Samples.from_rows if listed else Samples.on_grid)(positions, values)


def _read_array(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as an array of numbers: {error}") from None


def _refuse(reason: str, **arguments: Any) -> None:
    for key, value in arguments.items():
        if value is not None:
            raise InputError(f"{key}: has no effect, since {reason}")
