"""Leaves that bring data into an expression: arrays of voxels, and Python functions."""

from collections.abc import Callable, Mapping

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions.tree import ZERO, Expression, Leaf, Points


class Steps(Leaf):
    """One value on each cell of a tensor grid, whose `edges` are given by axis name."""

    stepwise = True

    def __init__(self, array: Array, edges: Mapping[str, Array]) -> None:
        self.array = array
        self.edges = dict(edges)
        self.names = frozenset(edges)

    def values(self, points: Points) -> Array:
        index = []
        for name, edges in self.edges.items():
            # A face lies on an edge only up to round-off, so step clearly behind it.
            behind = points.sides.get(name, 0) * 1e-6 * np.diff(edges).min()
            side = "left" if behind > 0 else "right"
            index.append(np.searchsorted(edges[1:-1], points[name] - behind, side))  # type: ignore[call-overload]
        return np.asarray(self.array[tuple(index)], dtype=float)

    def derivative(self, name: str) -> Expression:
        return ZERO

    def cuts(self, name: str) -> Array:
        return self.edges[name]

    def jumps(self, name: str) -> Array:
        """The edges along an axis across which some value changes."""
        layers = np.moveaxis(self.array, list(self.edges).index(name), 0)
        changes = (layers[1:] != layers[:-1]).any(axis=tuple(range(1, layers.ndim)))
        return self.edges[name][1:-1][changes]


class Sampled(Leaf):
    """A Python function of `Points`, on a box whose sides have the given `lengths`."""

    def __init__(self, function: Callable[[Points], Array], lengths: Mapping[str, float]) -> None:
        self.function = function
        self.lengths = lengths
        self.names = frozenset(lengths)

    def values(self, points: Points) -> Array:
        return np.asarray(self.function(points), dtype=float)

    def derivative(self, name: str) -> Expression:
        """Central differences of order 4, since the function itself is opaque."""
        step = 1e-4 * self.lengths[name]

        def slope(points: Points) -> Array:
            def shifted(steps: int) -> Array:
                return self.values(Points({**points, name: points[name] + steps * step}))

            return (8 * (shifted(1) - shifted(-1)) - (shifted(2) - shifted(-2))) / (12 * step)

        return Sampled(slope, self.lengths)
