"""The multigrid cycle, for coarse spaces of any origin."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.solvers.inverses.direct import factor_sparse
from fem_relu.solvers.multigrid.kernels import Update
from fem_relu.solvers.multigrid.matrices import NONE, multiplied, residual_of, updated
from fem_relu.solvers.multigrid.products import block_of
from fem_relu.solvers.multigrid.smoothers import Smoother
from fem_relu.solvers.multigrid.storage import Rows, Stored
from fem_relu.solvers.settings import Inverse


@dataclass(frozen=True)
class Cycle:
    """An approximate inverse: smooth, correct from the coarser level, and smooth again."""

    matrix: Stored
    smooth: Smoother
    prolongation: Rows
    restriction: Rows
    coarser: Inverse
    weights: Array
    """How much of each function the coarse ones keep, or `NONE` for all."""

    def __call__(self, load: Array) -> Array:
        guess = self.smooth(load, None)
        left = multiplied(self.restriction, residual_of(self.matrix, load, guess, self.weights))
        correcting = Update(guess, -1.0, self.weights, NONE)
        return self.smooth(load, updated(self.prolongation, self.coarser(left), correcting, guess))


def coarsest_inverse(matrix: Stored, diagonal: Array, shift: float) -> Inverse:
    """The inverse of A + shift D, on the unknowns where the `diagonal` D is not zero."""
    unknowns = np.flatnonzero(diagonal)
    if not len(unknowns):
        return np.zeros_like
    scale, block = np.abs(diagonal[unknowns]) ** -0.5, block_of(matrix, unknowns)
    block.data *= np.repeat(scale, np.diff(block.indptr)) * scale[block.indices]
    solve = factor_sparse(block + shift * scipy.sparse.eye_array(len(scale), format="csr"))

    def inverse(load: Array) -> Array:
        solution = np.zeros(len(load))
        solution[unknowns] = scale * solve(scale * load[unknowns])
        return solution

    return inverse
