"""Solve a banded system along one axis of an array."""

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.basis.tensor import solve_along
from fem_relu.errors import SolveError


def solve_banded_along(matrix: Sparse, array: Array, axis: int) -> Array:
    """The inverse of `tensor.along`, in time linear in the size of the array."""
    from scipy.linalg import solve_banded

    entries = scipy.sparse.coo_array(matrix)
    entries.eliminate_zeros()
    diagonals = entries.row - entries.col
    below, above = max(0, diagonals.max()), max(0, -diagonals.min())
    bands = np.zeros((below + above + 1, matrix.shape[1]))
    bands[above + diagonals, entries.col] = entries.data
    try:
        return solve_along(
            lambda columns: solve_banded((below, above), bands, columns, check_finite=False),
            array,
            axis,
        )
    except np.linalg.LinAlgError:
        raise SolveError("the interpolation matrix is singular on these points") from None
