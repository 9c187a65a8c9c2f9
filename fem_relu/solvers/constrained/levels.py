"""An operator with its coarser copies, and the choice of a solver for the faces of each."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError, SolveError, TooLargeError
from fem_relu.solvers.constrained.coarsening import (
    GalerkinOperator,
    Transfer,
    coarser_space,
    stiffnesses,
)
from fem_relu.solvers.constrained.faces import (
    BandedFaces,
    FaceInverse,
    Faces,
    GeneralFaces,
    SparseFaces,
)
from fem_relu.solvers.inverses.direct import bandwidth
from fem_relu.solvers.settings import UnsuitableError

if TYPE_CHECKING:
    from fem_relu.solvers.constrained.truncated import CompiledLevel

COARSEST = 100
"""A level with no more coefficients than this has no coarser one."""
NARROW_BAND = 150
QUICKER_THAN_MULTIGRID = 3e6
"""Floating-point operations of a banded factorisation."""


class Level:
    """One operator, on flat vectors. `pins` marks a coefficient for each of its null modes.

    The faces are solved by the first of `methods` that has not failed. If multigrid is among
    them, compiled kernels build the matrices too.
    """

    def __init__(
        self, operator: Operator, pins: Array, methods: list[str], finer: Level | None = None
    ) -> None:
        self.operator, self.pins, self.methods, self.size = operator, pins, methods, operator.size
        self._is_compiled: bool = finer._is_compiled if finer else "multigrid" in methods
        self._stiffness: Array | None = finer._stiffness if finer else None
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

    @cached_property
    def compiled(self) -> CompiledLevel:
        from fem_relu.solvers.constrained.truncated import CompiledLevel

        return CompiledLevel(self)

    def product(self, vector: Array) -> Array:
        if self.methods[0] == "multigrid":
            return self.compiled.product(vector)
        return self.matrix @ vector if "matrix" in vars(self) else self.operator @ vector

    @cached_property
    def transfer(self) -> Transfer | None:
        """The way to the next coarser space."""
        if self.size <= COARSEST:
            return None
        if self._stiffness is None:
            self._stiffness = stiffnesses(self.operator, self.product)
        coarse = coarser_space(self.operator.space, self._stiffness)
        return Transfer(coarse, self.operator.space, self.operator.components) if coarse else None

    @cached_property
    def coarser(self) -> Level | None:
        if (transfer := self.transfer) is None:
            return None
        if self._is_compiled:
            matrix = self.compiled.galerkin_product()
        else:
            matrix = (transfer.matrix.T @ self.matrix @ transfer.matrix).tocsr()
        pins = np.zeros(matrix.shape[0], bool)
        if self.pins.any():
            pins = np.isfinite(transfer.sampled(np.where(self.pins, 0, np.inf)))
        coarse = GalerkinOperator(transfer.coarse, matrix, self.operator)
        is_large = coarse.size * bandwidth(coarse) ** 2 > QUICKER_THAN_MULTIGRID
        methods = ["multigrid"] * (self._is_compiled and is_large) + ["direct"]
        return Level(coarse, pins, methods, self)

    def prolonged(self, vector: Array) -> Array:
        return self._transferred(vector, transposed=False)

    def restricted(self, vector: Array) -> Array:
        return self._transferred(vector, transposed=True)

    def _transferred(self, vector: Array, transposed: bool) -> Array:
        if self._is_compiled:
            return self.compiled.transferred(vector, transposed)
        assert self.transfer is not None
        return (self.transfer.matrix.T if transposed else self.transfer.matrix) @ vector

    def release(self) -> None:
        """Drop all that was built. Its parts refer to each other, so it would be freed late."""
        if coarser := vars(self).get("coarser"):
            coarser.release()
        vars(self).clear()

    def _prepare(self, method: str) -> Faces:
        if method == "direct":
            method = "banded" if bandwidth(self.operator) <= NARROW_BAND else "sparse"
        if method in ("banded", "sparse"):
            kind = BandedFaces if method == "banded" else SparseFaces
            return kind(self.operator, self.matrix, self.diagonal)
        if method == "multigrid":
            from fem_relu.solvers.constrained.truncated import MultigridFaces

            return MultigridFaces(self)
        return GeneralFaces(self.operator, method)

    def _persisting(self, attempt: Callable[[Faces], Array]) -> Array:
        """The outcome of `attempt` with the first method that can do it."""
        while True:
            try:
                self.faces = self.faces or self._prepare(self.methods[0])
                return attempt(self.faces)
            except UnsuitableError, TooLargeError, SolveError:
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
