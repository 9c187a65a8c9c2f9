"""Banded and sparse factorisations."""

from collections.abc import Callable
from math import prod

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.memory import require_memory
from fem_relu.parallel import serial_blas
from fem_relu.solvers.settings import Inverse, UnsuitableError

type Solve = Callable[[Array], Array]
SINGULAR = "the matrix is singular"


def bandwidth(operator: Operator) -> int:
    """The half-width of the band, with the coefficients in `band_order`."""
    axes = sorted(operator.space, key=lambda axis: -axis.size)
    reach = sum(
        axis.degree * (1 + axis.periodic) * prod(later.size for later in axes[index + 1 :])
        for index, axis in enumerate(axes)
    )
    return min(operator.size, operator.components * (reach + 1)) - 1


def band_order(operator: Operator) -> Array:
    """The flat indices with the longest axis slowest, and periodic axes walked from both ends."""
    indices = np.arange(operator.size).reshape(operator.shape)
    for position, axis in enumerate(operator.space, start=1):
        if axis.periodic:
            line = np.arange(axis.size)
            indices = indices.take(np.argsort(np.minimum(line, axis.size - 0.5 - line)), position)
    longest_first = 1 + np.argsort([-size for size in operator.space.shape], kind="stable")
    return indices.transpose([*longest_first, 0]).ravel()


def to_bands(matrix: Sparse, width: int | None = None, order: Array | None = None) -> Array:
    """bands[j, w + i - j] = A[i, j], which transposed is LAPACK's layout.

    With an `order`, A is the block of those rows and columns.
    """
    matrix, order = matrix.tocsr(), np.arange(matrix.shape[0]) if order is None else order
    places = np.full(matrix.shape[0], -1)
    places[order] = np.arange(len(order))
    rows, columns = np.repeat(places, np.diff(matrix.indptr)), places.take(matrix.indices)
    kept = (rows | columns) >= 0
    columns, offsets = columns[kept], (rows - columns)[kept]
    width = int(max(offsets.max(initial=0), -offsets.min(initial=0))) if width is None else width
    require_memory(8 * len(order) * (5 * width + 2), "the banded factorisation")
    bands = np.zeros((len(order), 2 * width + 1))
    bands.ravel()[columns * (2 * width + 1) + offsets + width] = matrix.data[kept]
    return bands


def factor_bands(bands: Array, symmetric: bool) -> Solve:
    """Cholesky's factorisation where it exists, and else LU with pivoting."""
    from scipy.linalg import lapack

    width = bands.shape[1] // 2
    if symmetric and width == 1 and len(bands) > 1:
        # The general routines call BLAS once for each row, which takes four times as long.
        pivots, multipliers, failed = lapack.dpttrf(bands[:, 1], bands[:-1, 2])
        if not failed:
            return lambda load: lapack.dpttrs(pivots, multipliers, load)[0]
    elif symmetric:
        with serial_blas():
            cholesky, failed = lapack.dpbtrf(bands[:, width:].T, lower=1)
        if not failed:
            return lambda load: lapack.dpbtrs(cholesky, load, lower=1)[0]
    padded = np.pad(bands, [(0, 0), (width, 0)]).T
    with serial_blas():
        factors, pivots, failed = lapack.dgbtrf(padded, width, width, overwrite_ab=1)
    if failed:
        raise UnsuitableError(SINGULAR)
    return lambda load: lapack.dgbtrs(factors, width, width, load, pivots)[0]


def factor_sparse(matrix: Sparse) -> Solve:
    """SuperLU, in a minimum-degree order that suits the symmetric pattern."""
    from scipy.sparse.linalg import splu

    try:
        with serial_blas():
            # Floating inclusions have small but sound pivots, and leaving the diagonal adds fill.
            options = {"SymmetricMode": True}
            return splu(
                matrix.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=1e-6, options=options
            ).solve
    except RuntimeError:
        raise UnsuitableError(SINGULAR) from None


def sparse_fill(operator: Operator) -> float:
    """An estimate of the entries in the LU factors: a few dense separators, and the rest."""
    across = bandwidth(operator)
    layers = np.log2(2 + across / operator.space.degree)
    rest = 4 * operator.size * operator.components * operator.space.degree**2 * layers
    return min(rest + 16 * across**2, 2.0 * operator.size * (across + 1))


def _unit_scale(diagonal: Array) -> Array:
    """s such that s A s has ones on its diagonal."""
    sizes = np.abs(diagonal)
    return np.where(sizes > 0, sizes, sizes.max() or 1) ** -0.5


def on_unknowns(operator: Operator, unknowns: Array, prepare: Callable[[Sparse], Solve]) -> Inverse:
    """An inverse from a solver for the sparse block of some flat indices, with a unit diagonal."""
    matrix = operator.to_sparse()[unknowns][:, unknowns]
    scale = _unit_scale(matrix.diagonal())
    matrix.data *= np.repeat(scale, np.diff(matrix.indptr)) * scale[matrix.indices]
    return _scattered(prepare(scipy.sparse.csr_array(matrix)), unknowns, scale)


def _scattered(solve: Solve, unknowns: Array, scale: Array) -> Inverse:
    def inverse(residual: Array) -> Array:
        correction = np.zeros(residual.size)
        correction[unknowns] = scale * solve(scale * residual.ravel()[unknowns])
        return correction.reshape(residual.shape)

    return inverse


def banded_inverse(operator: Operator, free: Array) -> Inverse:
    require_memory(40 * operator.size * bandwidth(operator), "the banded factorisation")
    order = band_order(operator)
    unknowns = order[free.ravel()[order]]
    bands = to_bands(operator.to_sparse(), order=unknowns)
    width = bands.shape[1] // 2
    scale = _unit_scale(bands[:, width])
    bands *= scale[:, None]
    bands *= np.lib.stride_tricks.sliding_window_view(np.pad(scale, width), 2 * width + 1)
    return _scattered(factor_bands(bands, operator.is_symmetric), unknowns, scale)


def sparse_inverse(operator: Operator, free: Array) -> Inverse:
    require_memory(20 * sparse_fill(operator) * free.mean(), "the sparse factorisation")
    return on_unknowns(operator, np.flatnonzero(free), factor_sparse)
