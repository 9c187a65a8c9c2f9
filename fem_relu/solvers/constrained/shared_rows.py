"""Sparse matrices for the compiled kernels, in which rows that repeat are stored once.

On a uniform grid a Kronecker sum has only a few distinct rows, so it takes 12 bytes a row, whatever
the degree, and its entries stay in cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.memory import require_memory
from fem_relu.parallel import WORKERS, for_each, split
from fem_relu.solvers.constrained import truncated_kernels as kernels
from fem_relu.solvers.constrained.coarsening import Products
from fem_relu.solvers.constrained.truncated_kernels import Factor, Rows
from fem_relu.solvers.settings import UnsuitableError

THREADED_ENTRIES = 400_000
DIGITS = 11
"""Rows that agree to this many digits differ only by the rounding of their knots."""


def as_rows(matrix: Sparse) -> Rows:
    """A view of a CSR array, which shares its values."""
    _require_short(matrix.nnz)
    starts, columns = _unsigned(matrix.indptr), _unsigned(matrix.indices)
    return Rows(starts[:-1], starts[1:], np.zeros(matrix.shape[0], np.uint32), columns, matrix.data)


def entries(matrix: Rows) -> int:
    """About how many entries the matrix has."""
    some = slice(None, None, 1 + len(matrix.starts) // 61)
    return int(len(matrix.starts) * (matrix.stops[some] - matrix.starts[some]).mean())


def over_rows(count: int, work: int, kernel: Callable, *arguments: Any) -> None:
    """Run a kernel over `count` rows: on all cores, if they hold enough `work`."""
    if work < THREADED_ENTRIES:
        kernel(*arguments, 0, count)
    else:
        for_each(lambda run: kernel(*arguments, run.start, run.stop), split(count, 2 * WORKERS))


def multiplied(matrix: Rows, vector: Array) -> Array:
    image = np.empty(len(matrix.starts))
    over_rows(len(image), entries(matrix), kernels.multiply, matrix, vector, image)
    return image


def kronecker_sum(products: Products) -> Rows:
    """sum_t M_t1 x ... x M_td."""
    kinds, bases, factors = np.zeros(1, np.uint32), np.zeros(1, np.uint32), []
    for matrices in zip(*products, strict=True):
        factor, own_kinds, own_bases = _distinct_rows(_merged(matrices))
        kinds = np.add.outer(kinds * np.uint32(len(factor.starts) - 1), own_kinds).ravel()
        bases = np.add.outer(bases * np.uint32(factor.width), own_bases).ravel()
        factors.append(factor)
    starts, columns, values, _ = _expanded(factors)
    return Rows(starts[:-1][kinds], starts[1:][kinds], bases, columns, values[0])


def kronecker_matrix(matrices: Sequence[Matrix]) -> Sparse:
    """M_1 x ... x M_d, with every row its own."""
    starts, columns, values, width = _expanded([_merged([matrix]) for matrix in matrices])
    indices = columns.view(np.int32), starts.view(np.int32)
    return scipy.sparse.csr_array((values[0], *indices), (len(starts) - 1, width))


def _require_short(count: int) -> None:
    if count >= 2**31:
        raise UnsuitableError("it numbers the entries in 32 bits")


def _unsigned(indices: Array) -> Array:
    return indices.astype(np.int32, copy=False).view(np.uint32)


def _merged(matrices: Sequence[Matrix]) -> Factor:
    """Several matrices on the union of their patterns."""
    pattern, *others = sparse = [scipy.sparse.csr_array(matrix) for matrix in matrices]
    values = pattern.data[None]
    if others:
        pattern = sum(map(abs, others), abs(pattern))
        places = pattern.tocoo().coords
        values = np.stack([matrix[places] for matrix in sparse])
    return Factor(_unsigned(pattern.indptr), _unsigned(pattern.indices), values, pattern.shape[1])


def _distinct_rows(factor: Factor) -> tuple[Factor, Array, Array]:
    """The distinct rows, each moved to start at column 0, and every row's kind and first column."""
    lengths = np.diff(factor.starts)
    filled = np.arange(lengths.max()) < lengths[:, None]
    columns = np.zeros(filled.shape, np.int64)
    values = np.zeros((len(factor.values), *filled.shape))
    columns[filled], values[:, filled] = factor.columns, factor.values
    bases = columns.min(axis=1, where=filled, initial=factor.width - 1)
    columns = np.where(filled, columns - bases[:, None], -1)
    sizes = np.abs(values).max(axis=2, keepdims=True).clip(1e-300)
    # Adding zero turns -0 into 0, as the keys are compared by their bytes.
    keys = np.hstack([columns, *(values / sizes), *np.log(sizes)]).round(DIGITS) + 0.0
    records = np.ascontiguousarray(keys).view(f"V{keys.itemsize * keys.shape[1]}").ravel()
    _, firsts, kinds = np.unique(records, return_index=True, return_inverse=True)
    kept, starts = filled[firsts], np.append(0, np.cumsum(lengths[firsts]))
    values = np.ascontiguousarray(values[:, firsts][:, kept])
    distinct = Factor(_unsigned(starts), _unsigned(columns[firsts][kept]), values, factor.width)
    return distinct, _unsigned(kinds), _unsigned(bases)


def _expanded(factors: Sequence[Factor]) -> Factor:
    """The Kronecker product of the factors, summed over their terms."""
    terms = len(factors[0].values)
    whole = Factor(np.arange(2, dtype=np.uint32), np.zeros(1, np.uint32), np.ones((terms, 1)), 1)
    for index, right in enumerate(factors, start=1):
        left, count = whole, len(whole.columns) * len(right.columns)
        _require_short(count)
        require_memory(16 * count, "the sparse matrix")
        starts = np.zeros((len(left.starts) - 1) * (len(right.starts) - 1) + 1, np.uint32)
        values = np.zeros((1 if index == len(factors) else terms, count))
        whole = Factor(starts, np.empty(count, np.uint32), values, left.width * right.width)
        over_rows(len(left.starts) - 1, count, kernels.kronecker_rows, left, right, whole)
    return whole
