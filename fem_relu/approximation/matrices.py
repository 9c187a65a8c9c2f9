"""Bessi's matrices between values at the points and weights of the ReLU units."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.approximation.banded import solve_banded_along
from fem_relu.approximation.functions import spaced_points
from fem_relu.arrays import Array, Sparse
from fem_relu.basis import Axis, ReluBasis, along
from fem_relu.errors import InputError
from fem_relu.memory import require_memory


@dataclass(frozen=True)
class KroneckerMatrix:
    """The Kronecker product of banded `factors`, or its inverse. `@` takes linear time."""

    factors: Sequence[Sparse]
    inverted: bool = False

    @property
    def shape(self) -> tuple[int, int]:
        size = prod(factor.shape[0] for factor in self.factors)
        return size, size

    def __matmul__(self, values: ArrayLike) -> Array:
        """The product with a vector, with the columns of a matrix, or with values on the grid."""
        values = np.asarray(values, dtype=float)
        grid = tuple(factor.shape[0] for factor in self.factors)
        if values.shape != grid and values.shape[:1] != self.shape[:1]:
            raise InputError(f"expected the shape {grid} or {self.shape[:1]}, not {values.shape}")
        result = values.reshape(*grid, -1)
        for axis, factor in enumerate(self.factors):
            result = (solve_banded_along if self.inverted else along)(factor, result, axis)
        return result.reshape(values.shape)

    def toarray(self) -> Array:
        require_memory(32 * prod(self.shape), "the dense matrix")
        return self @ np.eye(self.shape[0])


def weight_matrix(
    points: int | ArrayLike, dimension: int = 1, *, constant: bool = False
) -> KroneckerMatrix:
    """A_n^(d), which takes values at the points to the weights of ReLU(k + 1 - n x), k = 0..n.

    `points` is the number n of equal cells, or increasing positions. With `constant`, the last unit
    is 1: that is A_n of Proposition 2.1 and, on given positions, D_n of Proposition 2.3.

    >>> weight_matrix(2).toarray()
    array([[ 1., -2.,  1.],
           [ 0.,  1., -2.],
           [ 0.,  0.,  1.]])
    """
    if dimension < 1:
        raise InputError(f"dimension: must be 1 or more, not {dimension}")
    knots = np.asarray(points)
    if knots.ndim == 0:
        cells = knots.item()
        knots = spaced_points({"x": (0, cells)}, cells, "equispaced")["x"].round()
    axis = Axis(knots)
    if constant:
        return KroneckerMatrix([ReluBasis(axis).conversion] * dimension)
    # The last unit has its kink one cell past the end, where the function is then zero.
    longer = Axis(np.append(axis.knots, axis.end + axis.widths[-1]))
    return KroneckerMatrix([ReluBasis(longer).conversion[:-1, :-1]] * dimension)


def value_matrix(
    points: int | ArrayLike, dimension: int = 1, *, constant: bool = False
) -> KroneckerMatrix:
    """B_n^(d), the inverse of `weight_matrix`. It is dense, and is applied by back substitution.

    >>> value_matrix(2) @ [0, 0, 1]
    array([3., 2., 1.])
    """
    factors = weight_matrix(points, dimension, constant=constant).factors
    return KroneckerMatrix(factors, inverted=True)
