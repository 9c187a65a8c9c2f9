"""A sum of products of steps or smooth activations."""

from collections.abc import Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.approximation.banded import solve_banded_along
from fem_relu.approximation.local_bases import LocalBasis
from fem_relu.arrays import Array
from fem_relu.basis import Space, apply
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.basis.scattered import CHUNK_ENTRIES, sum_local
from fem_relu.basis.tensor import solve_along
from fem_relu.errors import InputError, SolveError
from fem_relu.parallel import in_parallel, split

LONGEST_GRID_AXIS = 2**16
MAX_MISS = 1e-6


class Expansion:
    """sum_i weights[i] unit_i1(x_1) ... unit_id(x_d), held as coefficients of local functions."""

    def __init__(self, bases: Sequence[LocalBasis], coefficients: Array) -> None:
        self.bases = tuple(bases)
        self.coefficients = coefficients
        self.space = Space([basis.axis for basis in bases])
        """The grid of points, as the knots of a linear space."""

    @classmethod
    def fitting(cls, bases: Sequence[LocalBasis], values: Array) -> Expansion:
        """The expansion for values on the grid, solved axis by axis."""
        matrices, coefficients = [basis.collocation for basis in bases], values
        for index, matrix in enumerate(matrices):
            if matrix is not None:
                coefficients = solve_banded_along(matrix, coefficients, index)
        # Noise from point to point costs up to three digits along each axis.
        miss = np.abs(apply(matrices, coefficients) - values).max()
        if not miss <= MAX_MISS * np.abs(values).max():
            raise SolveError(
                f"this basis misses the samples by {miss:.1e}, as they are too rough for it in "
                f"{len(bases)} dimensions; use relu"
            )
        return cls(bases, np.ascontiguousarray(coefficients))

    def __repr__(self) -> str:
        return f"Expansion on {' x '.join(map(str, self.space.shape))} points"

    def __call__(self, *coordinates: ArrayLike) -> Array:
        """The values at points, given as one array for each axis; the arrays broadcast."""
        if len(coordinates) != self.space.dimension:
            raise InputError(f"expected the coordinates {', '.join(self.space.names)}")
        arrays = [np.asarray(x, dtype=float) for x in coordinates]
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        if len(arrays) > 1 and all(
            x.ndim == len(arrays) and 0 < x.size == x.shape[index] <= LONGEST_GRID_AXIS
            for index, x in enumerate(arrays)
        ):
            matrices = [
                basis.matrix(x.ravel()) for basis, x in zip(self.bases, arrays, strict=True)
            ]
            return apply(list(map(BandMatrix, matrices)), self.coefficients)
        return self._scattered([np.broadcast_to(x, shape).ravel() for x in arrays]).reshape(shape)[
            ()
        ]

    def _scattered(self, points: list[Array]) -> Array:
        widths = tuple(basis.width for basis in self.bases)
        # If all functions are alive everywhere, a matrix product spares a copy for each point.
        whole = widths == self.coefficients.shape

        def evaluate(chunk: slice) -> Array:
            local = [basis.local(x[chunk]) for basis, x in zip(self.bases, points, strict=True)]
            firsts, factors = zip(*local, strict=True)
            if not whole:
                return sum_local(self.coefficients, firsts, factors)
            values = np.tensordot(factors[0], self.coefficients, 1)
            for factor in factors[1:]:
                values = np.einsum("pi...,pi->p...", values, factor)
            return values

        entries = len(points[0]) * (prod(widths[whole:]) + sum(widths))
        chunks = split(len(points[0]), entries // (4 * CHUNK_ENTRIES))
        return np.concatenate(list(in_parallel(evaluate, chunks)))

    def integral(self) -> float:
        """The integral over the box, exact to round-off."""
        rows = [basis.integrals[None] for basis in self.bases]
        return float(apply(rows, self.coefficients).item())

    def weights(self) -> Array:
        """The output weights of the network whose hidden units are `bases[axis].units(x)`."""
        weights = self.coefficients
        for index, basis in enumerate(self.bases):
            weights = solve_along(basis.weights, weights, index)
        return weights
