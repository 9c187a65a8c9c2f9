"""Tensor products of axes."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.axis import Axis
from fem_relu.basis.tensor import apply, solve_along
from fem_relu.errors import InputError


class Space:
    """The products of one function from each axis. Coefficients are arrays of `shape`."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self.axes = tuple(axes)
        self.names = tuple(axis.name for axis in axes)
        if len(set(self.names)) != len(axes) or not axes:
            raise InputError(f"a space needs axes with different names, not {self.names}")
        self.dimension = len(axes)
        self.degree = max(axis.degree for axis in axes)
        self.cells = tuple(axis.cells for axis in axes)
        self.shape = tuple(axis.size for axis in axes)
        self.unfolded_shape = tuple(axis.unfolded_size for axis in axes)
        self.size = prod(self.shape)
        self.periodic = any(axis.periodic for axis in axes)

    @classmethod
    def uniform(
        cls,
        box: Mapping[str, Sequence[float]],
        cells: int | Sequence[int],
        degree: int = 1,
        periodic: Sequence[str] = (),
    ) -> Space:
        """Equal cells on a box such as {"x": (0, 1), "y": (0, 2)}."""
        counts = np.broadcast_to(cells, len(box))
        return cls(
            [
                Axis(
                    np.linspace(start, end, count + 1), degree, periodic=name in periodic, name=name
                )
                for (name, (start, end)), count in zip(box.items(), counts, strict=True)
            ]
        )

    def __iter__(self) -> Iterator[Axis]:
        return iter(self.axes)

    def __repr__(self) -> str:
        return f"Space({' x '.join(map(str, self.cells))} cells of degree {self.degree})"

    @property
    def greville(self) -> list[Array]:
        return [axis.greville for axis in self]

    def interpolate(self, values: Array) -> Array:
        """The coefficients of the spline with these values on the grid of Greville points."""
        values = np.broadcast_to(np.asarray(values, dtype=float), self.shape)
        for index, axis in enumerate(self):
            values = solve_along(axis.interpolate, values, index)
        return np.ascontiguousarray(values)

    def unfold(self, coefficients: Array) -> Array:
        """The coefficients, with those that wrap round a periodic axis repeated at its end."""
        if not self.periodic:
            return coefficients
        return np.pad(coefficients, [(0, axis.unfolded_size - axis.size) for axis in self], "wrap")

    def fold(self, values: Array) -> Array:
        """The transpose of `unfold`."""
        return apply([axis.unfolding.T if axis.periodic else None for axis in self], values)
