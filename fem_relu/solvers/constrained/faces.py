"""Linear solves on a face of the feasible set: with some coefficients at their bounds."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.memory import require_memory
from fem_relu.solvers.inverses.direct import (
    band_order,
    bandwidth,
    factor_bands,
    factor_sparse,
    sparse_fill,
    to_bands,
)
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, UnsuitableError

type FaceInverse = Callable[[Array, float], Array]
"""From a flat residual, and the factor by which its error should fall, to the correction."""


class Faces(Protocol):
    name: str

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        """The inverse of A + diag(springs) on the `free` coefficients; it gives zero elsewhere."""


class BandedFaces:
    """The bands are laid out once, so that a new face costs only its factorisation."""

    name = "banded"

    def __init__(self, operator: Operator, matrix: Sparse, diagonal: Array) -> None:
        require_memory(50 * operator.size * bandwidth(operator), "the banded factorisation")
        self.order, self.symmetric = band_order(operator), operator.is_symmetric
        self.scale = diagonal[self.order] ** -0.5
        scaling = scipy.sparse.diags_array(self.scale)
        self.bands = to_bands(scaling @ matrix[self.order][:, self.order] @ scaling)
        self.width = self.bands.shape[1] // 2
        self._padded = np.zeros(operator.size + 2 * self.width)
        self._windows = np.lib.stride_tricks.sliding_window_view(self._padded, 2 * self.width + 1)

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        kept = self._padded[self.width : self.width + len(free)]
        kept[:] = free[self.order]
        bands = self.bands * self._windows * kept[:, None]
        bands[:, self.width] += 1 - kept
        scale = self.scale * kept
        if springs is not None:
            bands[:, self.width] += springs[self.order] * scale**2
        solve = factor_bands(bands, self.symmetric)

        def inverse(residual: Array, reduction: float) -> Array:
            correction = np.empty(len(residual))
            correction[self.order] = scale * solve(scale * residual[self.order])
            return correction

        return inverse


class SparseFaces:
    name = "sparse"

    def __init__(self, operator: Operator, matrix: Sparse, diagonal: Array) -> None:
        require_memory(20 * sparse_fill(operator), "the sparse factorisation")
        self.matrix, self.diagonal = matrix, diagonal

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        extra = np.zeros(np.count_nonzero(free)) if springs is None else springs[free]
        scale = (self.diagonal[free] + extra) ** -0.5
        scaling = scipy.sparse.diags_array(scale)
        block = self.matrix[free][:, free] + scipy.sparse.diags_array(extra)
        solve = factor_sparse(scaling @ block @ scaling)

        def inverse(residual: Array, reduction: float) -> Array:
            correction = np.zeros(len(residual))
            correction[free] = scale * solve(scale * residual[free])
            return correction

        return inverse


class GeneralFaces:
    """Each face as a linear problem of its own, for whichever method suits its structure."""

    def __init__(self, operator: Operator, method: str) -> None:
        self.operator, self.name, self.settings = operator, method, Settings(method)

    def inverse(self, free: Array, springs: Array | None) -> FaceInverse:
        if springs is not None and springs.any():
            raise UnsuitableError("it cannot take an interior-point step")
        shape = self.operator.shape
        solver = LinearSolver(self.operator, free.reshape(shape), self.settings)

        def inverse(residual: Array, reduction: float) -> Array:
            correction, statistics = solver.solve(residual.reshape(shape), None, reduction)
            self.name = statistics.method
            return correction.ravel()

        return inverse
