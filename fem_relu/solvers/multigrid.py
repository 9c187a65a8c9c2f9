"""Algebraic multigrid, for coefficients that jump and domains that are cut."""

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.memory import require_memory
from fem_relu.solvers.direct import on_unknowns
from fem_relu.solvers.settings import Inverse


def multigrid_inverse(operator: Operator, free: Array) -> Inverse:
    """One V-cycle of Ruge and Stuben's method."""
    require_memory(60 * operator.size * operator.neighbours * operator.components, "multigrid")

    def prepare(matrix: Sparse) -> Inverse:
        import pyamg

        matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
        return pyamg.ruge_stuben_solver(matrix, coarse_solver="splu").aspreconditioner().matvec

    return on_unknowns(operator, np.flatnonzero(free), prepare, scaled=False)
