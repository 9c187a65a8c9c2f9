"""Solve a banded system along one axis of an array."""

from functools import partial

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.basis.tensor import solve_along
from fem_relu.errors import SolveError
from fem_relu.parallel import serial_blas


def solve_banded_along(matrix: Sparse, array: Array, axis: int) -> Array:
    """The inverse of `tensor.along`, in time linear in the size of the array."""
    from scipy.linalg import solve_banded

    rows = scipy.sparse.csr_array(matrix, copy=True)
    rows.eliminate_zeros()
    entries = rows.tocoo(copy=False)
    diagonals = entries.row - entries.col
    below, above = max(0, diagonals.max()), max(0, -diagonals.min())
    bands = np.zeros((below + above + 1, matrix.shape[1]))
    bands[above + diagonals, entries.col] = entries.data
    solve = partial(solve_banded, (below, above), bands, check_finite=False)
    try:
        # LAPACK makes a tiny BLAS call for each row, and threads only slow those down.
        with serial_blas():
            return solve_along(solve, array, axis)
    except np.linalg.LinAlgError:
        raise SolveError("the interpolation matrix is singular on these points") from None
