"""The ReLU basis of one axis, and the banded map between its weights and B-spline coefficients."""

from functools import cached_property
from math import factorial

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fem_relu.arrays import Array, Sparse
from fem_relu.basis.axis import Axis
from fem_relu.basis.tensor import along, from_rows, solve_along


class ReluBasis:
    """The units ReLU((x_j - x) / h_j)^p, where h_j = x_j - x_(j-1).

    Each inner knot has the power p = k, and a break has the lower powers too. The last knot has
    all of k, ..., 0, which are the polynomials. At k = 1 this is the basis of Bessi's
    Proposition 2.1, and `conversion` is the matrix A_n:

    >>> ReluBasis(Axis([0, 1, 2, 3])).conversion.toarray()
    array([[ 1., -2.,  1.,  0.],
           [ 0.,  1., -2.,  1.],
           [ 0.,  0.,  1., -1.],
           [ 0.,  0.,  0.,  1.]])
    """

    def __init__(self, axis: Axis) -> None:
        self.axis = axis
        counts = np.append(axis.multiplicities[1:-1], axis.degree + 1)
        self._cells = np.repeat(np.arange(axis.cells), counts)
        self.size = len(self._cells)
        self.knots = axis.knots[self._cells + 1]
        self.widths = axis.widths[self._cells]
        self.powers = axis.degree - (np.arange(self.size) - axis.first[self._cells])

    def __call__(self, x: ArrayLike, order: int = 0) -> Array:
        """A derivative of every unit, along a new last axis."""
        x = self.axis.wrap(np.asarray(x, dtype=float))
        distance = (self.knots - x[..., None]) / self.widths
        active = (distance > 0) | (self._cells == self.axis.cells - 1)
        falling = np.prod([self.powers - step for step in range(order)], axis=0)
        powers = (distance * active) ** np.maximum(self.powers - order, 0)
        return active * powers * falling / (-self.widths) ** order

    @cached_property
    def _unfolded_conversion(self) -> Sparse:
        """A unit's weight is (-h)^p / p! times the drop of the p-th derivative at its knot."""
        axis, cells = self.axis, self._cells
        following = np.minimum(cells + 1, axis.cells - 1)
        before, after = np.zeros((2, self.size, axis.degree + 1))
        for power in np.unique(self.powers):
            units = self.powers == power
            widths = self.widths[units]
            scale = (-widths[:, None]) ** power / factorial(power)
            before[units] = scale * axis.local_values(cells[units], widths, power)
            after[units] = scale * axis.local_values(following[units], 0 * widths, power)
        after[cells == following] = 0
        local = np.arange(axis.degree + 1)
        matrix = from_rows(before, axis.first[cells, None] + local, self.size)
        return matrix - from_rows(after, axis.first[following, None] + local, self.size)

    @cached_property
    def conversion(self) -> Sparse:
        """The banded matrix that takes B-spline coefficients to weights."""
        return scipy.sparse.csr_array(self._unfolded_conversion @ self.axis.unfolding)

    def from_splines(self, coefficients: Array, axis: int = 0) -> Array:
        """The weights of the spline whose B-spline coefficients run along an array's `axis`."""
        return along(self.conversion, np.asarray(coefficients, dtype=float), axis)

    def to_splines(self, weights: Array, axis: int = 0) -> Array:
        """The inverse of `from_splines`, by a banded solve."""
        from scipy.sparse.linalg import splu

        solve = splu(self._unfolded_conversion.tocsc(), "NATURAL").solve
        weights = np.asarray(weights, dtype=float)
        return solve_along(lambda columns: solve(columns)[: self.axis.size], weights, axis)
