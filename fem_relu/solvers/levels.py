"""An operator with its coarser copies, and the choice of a solver for the faces of each."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.basis.tensor import kronecker
from fem_relu.errors import InputError, SolveError, TooLargeError
from fem_relu.solvers.coarsening import GalerkinOperator, Transfer, coarser_space, stiffnesses
from fem_relu.solvers.direct import bandwidth
from fem_relu.solvers.faces import BandedFaces, FaceInverse, Faces, GeneralFaces, SparseFaces
from fem_relu.solvers.settings import UnsuitableError

COARSEST = 100
"""A level with no more coefficients than this has no coarser one."""
NARROW_BAND = 150


class Level:
    """One operator, on flat vectors. `pins` marks a coefficient for each of its null modes.

    The faces are solved by the first of `methods` that has not failed.
    """

    def __init__(
        self, operator: Operator, pins: Array, methods: list[str], stiffness: Array | None = None
    ) -> None:
        self.operator, self.pins, self.methods = operator, pins, methods
        self.size, self._stiffness = operator.size, stiffness
        self.diagonal = diagonal = np.abs(operator.diagonal().ravel())
        if not np.isfinite(diagonal.max()):
            raise InputError("the coefficients are so large that the matrix overflows")
        self.alive = diagonal > 0
        diagonal[~self.alive] = diagonal.max() or 1
        self.roots = np.sqrt(diagonal)
        self.faces: Faces | None = None
        self._last: tuple[Array, FaceInverse] | None = None

    @cached_property
    def matrix(self) -> Sparse:
        return self.operator.to_sparse()

    def product(self, vector: Array) -> Array:
        return self.matrix @ vector if "matrix" in vars(self) else self.operator @ vector

    @cached_property
    def coarser(self) -> tuple[Level, Transfer] | None:
        operator = self.operator
        if self.size <= COARSEST:
            return None
        stiffness = stiffnesses(operator) if self._stiffness is None else self._stiffness
        if (space := coarser_space(operator.space, stiffness)) is None:
            return None
        transfer = Transfer(space, operator.space, operator.components)
        self.prolongation = kronecker(
            [scipy.sparse.eye_array(operator.components), *transfer.factors]
        )
        matrix = (self.prolongation.T @ self.matrix @ self.prolongation).tocsr()
        pins = np.zeros(matrix.shape[0], bool)
        if self.pins.any():
            pins = np.isfinite(transfer.sampled(np.where(self.pins, 0, np.inf)))
        coarse = GalerkinOperator(space, matrix, operator)
        return Level(coarse, pins, ["direct"], stiffness), transfer

    def _prepare(self, method: str) -> Faces:
        if method == "direct":
            method = "banded" if bandwidth(self.operator) <= NARROW_BAND else "sparse"
        if method in ("banded", "sparse"):
            kind = BandedFaces if method == "banded" else SparseFaces
            return kind(self.operator, self.matrix, self.diagonal)
        return GeneralFaces(self.operator, method)

    def _persisting(self, attempt: Callable[[Faces], Array]) -> Array:
        """The outcome of `attempt` with the first method that can do it."""
        while True:
            try:
                self.faces = self.faces or self._prepare(self.methods[0])
                return attempt(self.faces)
            except (UnsuitableError, TooLargeError, SolveError):
                if len(self.methods) == 1:
                    raise
                self.methods, self.faces, self._last = self.methods[1:], None, None

    def inverse(self, free: Array, springs: Array | None = None) -> FaceInverse:
        """The inverse of A + diag(springs) on the `free` coefficients, until the next is made."""
        if not free.any():
            return lambda residual, reduction: np.zeros(self.size)
        if springs is None and self._last and np.array_equal(self._last[0], free):
            return self._last[1]
        made: dict[Faces, FaceInverse] = {}

        def inverse(residual: Array, reduction: float) -> Array:
            def attempt(faces: Faces) -> Array:
                if faces not in made:
                    made[faces] = faces.inverse(free, springs)
                return made[faces](residual, reduction)

            return self._persisting(attempt)

        self._last = (free, inverse) if springs is None else None
        return inverse
