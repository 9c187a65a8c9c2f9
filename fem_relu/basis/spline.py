"""A function in a tensor-product space."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.basis.relu import ReluBasis
from fem_relu.basis.scattered import evaluate_scattered
from fem_relu.basis.space import Space
from fem_relu.basis.tensor import apply, open_grid
from fem_relu.errors import InputError
from fem_relu.expressions import Leaf, Points
from fem_relu.expressions.tree import unique


class Spline(Leaf):
    """A derivative, by default none, of sum_i c[i] B_i1(x_1) ... B_id(x_d), on the space's box.

    It is also a leaf, so it can stand in any expression.

    >>> space = Space.uniform({"x": (0, 1), "y": (0, 2)}, cells=3, degree=2)
    >>> spline = Spline.interpolating(space, lambda x, y: x**2 * y)
    >>> print(f"{spline(0.5, 2):.3f} {spline.derivative('x')(0.5, 2):.3f} {spline.integral():.3f}")
    0.500 2.000 0.667
    """

    def __init__(
        self, space: Space, coefficients: ArrayLike, orders: tuple[int, ...] | None = None
    ) -> None:
        self.space = space
        self.coefficients = np.asarray(coefficients, dtype=float)
        self.orders = orders or (0,) * space.dimension
        self.names = frozenset(space.names)
        self._primitive: Spline | None = None
        if self.coefficients.shape != space.shape:
            raise InputError(
                f"coefficients: the space has shape {space.shape}, not {self.coefficients.shape}"
            )

    @classmethod
    def interpolating(cls, space: Space, function: Callable[..., ArrayLike]) -> Spline:
        """The spline that equals `function(x, y, ...)` at the Greville points."""
        return cls(space, space.interpolate(np.asarray(function(*open_grid(space.greville)))))

    @classmethod
    def from_relu_weights(cls, space: Space, weights: Array) -> Spline:
        for index, axis in enumerate(space):
            weights = ReluBasis(axis).to_splines(weights, index)
        return cls(space, weights)

    def __repr__(self) -> str:
        return f"Spline on {self.space}"

    @cached_property
    def _unfolded(self) -> Array:
        if self._primitive is not None:
            return self._primitive._unfolded
        return self.space.unfold(self.coefficients)

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values at points, given as one array for each axis; the arrays broadcast."""
        if len(coordinates) != self.space.dimension:
            raise InputError(f"expected the coordinates {', '.join(self.space.names)}")
        arrays = [np.asarray(x, dtype=float) for x in coordinates]
        return self.values(Points(dict(zip(self.space.names, arrays, strict=True))))[()]

    def values(self, points: Points) -> Array:
        coordinates = [np.asarray(points[name]) for name in self.space.names]
        sides = [points.sides.get(name, 0) for name in self.space.names]
        shape = np.broadcast_shapes(*(x.shape for x in coordinates))
        directions = [
            [index for index in range(-x.ndim, 0) if x.shape[index] > 1] for x in coordinates
        ]
        taken = [index for indices in directions for index in indices]
        if 0 in shape:
            return np.empty(shape)
        if len(coordinates) > 1 and len(set(taken)) == len(taken):
            # No two coordinates vary along the same array axis, so the points form a grid.
            values = self.on_grid([x.ravel() for x in coordinates], sides)
            values = values.reshape([shape[index] for index in taken])
            return values.transpose(np.argsort(taken)).reshape(shape)
        flat = [np.broadcast_to(x, shape).ravel() for x in coordinates]
        values = evaluate_scattered(self.space, self._unfolded, flat, self.orders, sides)
        return values.reshape(shape)

    def on_grid(self, positions: Sequence[ArrayLike], sides: Sequence[int] | None = None) -> Array:
        """The values on the tensor grid of the given positions along each axis."""
        windows, matrices = [], []
        for index, axis in enumerate(self.space):
            cells, offsets = axis.locate(positions[index], sides[index] if sides else 0)
            windows.append(axis.window(cells))
            matrices.append(axis.local_matrix(cells, offsets, self.orders[index]))
        return apply(matrices, self._unfolded[tuple(windows)])

    def derivative(self, name: str, order: int = 1) -> Spline:
        """A partial derivative along the axis `name`."""
        if name not in self.names:
            raise InputError(f"{name!r} is not one of the axes {', '.join(self.space.names)}")
        steps = [order * (other == name) for other in self.space.names]
        return self.differentiated(tuple(steps))

    def differentiated(self, orders: tuple[int, ...]) -> Spline:
        """The mixed derivative with the given order along each axis."""
        if not any(orders):
            return self
        total = tuple(own + more for own, more in zip(self.orders, orders, strict=True))
        return unique(_derivative, self if self._primitive is None else self._primitive, total)

    def cuts(self, name: str) -> Array:
        return self.space.axes[self.space.names.index(name)].knots

    def integral(self) -> float:
        """The exact integral over the box."""
        rows = []
        for axis, order in zip(self.space, self.orders, strict=True):
            if order == 0:
                rows.append(axis.integrals[None])
            else:
                ends = axis.matrix(axis.knots[1:], order - 1, side=1)
                rows.append((ends - axis.matrix(axis.knots[:-1], order - 1)).sum(axis=0)[None])
        return float(apply(rows, self.coefficients).item())

    def relu_weights(self) -> Array:
        """w such that the spline is sum_j w[j] R_j1(x_1) ... R_jd(x_d), with R from `ReluBasis`."""
        if any(self.orders):
            raise InputError("a derivative is not in the span of the space's ReLU units")
        return apply([ReluBasis(axis).conversion for axis in self.space], self.coefficients)

    def transferred(self, space: Space) -> Spline:
        """The interpolant in another space: the same function, if that space holds it."""
        return Spline(space, space.interpolate(self.on_grid(space.greville)))


def _derivative(primitive: Spline, orders: tuple[int, ...]) -> Spline:
    spline = Spline(primitive.space, primitive.coefficients, orders)
    spline._primitive = primitive
    return spline
