"""Sparse matrices for the compiled kernels, in which rows that repeat are stored once.

On a uniform grid a Kronecker sum has only a few distinct rows, so it takes 12 bytes a row, whatever
the degree, and its entries stay in cache.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each
from fem_relu.solvers.multigrid.matrices import require_short, runs, stored, unsigned
from fem_relu.solvers.multigrid.storage import Rows, compiled

DIGITS = 11
"""Rows that agree to this many digits differ only by the rounding of their knots."""


class Factor(NamedTuple):
    """Matrices of one pattern in CSR form, with a row of `values` for each."""

    starts: Array
    columns: Array
    values: Array
    width: int


def kronecker_sum(products: Sequence[Sequence[Matrix]]) -> Rows:
    """sum_t M_t1 x ... x M_td."""
    kinds, bases, factors = np.zeros(1, np.uint32), np.zeros(1, np.uint32), []
    for matrices in zip(*products, strict=True):
        factor, own_kinds, own_bases = _distinct_rows(_merged(matrices))
        kinds = np.add.outer(kinds * np.uint32(len(factor.starts) - 1), own_kinds).ravel()
        bases = np.add.outer(bases * np.uint32(factor.width), own_bases).ravel()
        factors.append(factor)
    starts, columns, values, width = _expanded(factors)
    return stored(starts[:-1][kinds], starts[1:][kinds], columns, values[0], width, bases)


def _merged(matrices: Sequence[Matrix]) -> Factor:
    """Several matrices on the union of their patterns."""
    pattern, *others = sparse = [scipy.sparse.csr_array(matrix) for matrix in matrices]
    values = pattern.data[None]
    if others:
        pattern = sum(map(abs, others), abs(pattern))
        places = pattern.tocoo().coords
        values = np.stack([matrix[places] for matrix in sparse])
    return Factor(unsigned(pattern.indptr), unsigned(pattern.indices), values, pattern.shape[1])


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
    distinct = Factor(unsigned(starts), unsigned(columns[firsts][kept]), values, factor.width)
    return distinct, unsigned(kinds), unsigned(bases)


def _expanded(factors: Sequence[Factor]) -> Factor:
    """The Kronecker product of the factors, summed over their terms."""
    terms = len(factors[0].values)
    whole = Factor(np.arange(2, dtype=np.uint32), np.zeros(1, np.uint32), np.ones((terms, 1)), 1)
    for index, right in enumerate(factors, start=1):
        left, count = whole, len(whole.columns) * len(right.columns)
        require_short(count)
        require_memory(16 * count, "the sparse matrix")
        starts = np.zeros((len(left.starts) - 1) * (len(right.starts) - 1) + 1, np.uint32)
        values = np.zeros((1 if index == len(factors) else terms, count))
        whole = Factor(starts, np.empty(count, np.uint32), values, left.width * right.width)
        _fill_in_parallel(left, right, whole)
    return whole


def _fill_in_parallel(left: Factor, right: Factor, whole: Factor) -> None:
    own = runs(len(left.starts) - 1, len(whole.columns))
    for_each(lambda run: _fill(left, right, whole, run.start, run.stop), own)


@compiled
def _fill(left: Factor, right: Factor, whole: Factor, start: int, stop: int) -> None:
    """Fill in L_t x R_t for some rows of L. If `whole` has one row of values, it gets the sum."""
    height, apart = len(right.starts) - 1, len(whole.values) > 1
    for row in range(start, stop):
        first, last = np.int64(left.starts[row]), np.int64(left.starts[row + 1])
        place = np.uint64(first * len(right.columns))
        for inner in range(height):
            for one in range(first, last):
                shift = left.columns[one] * np.uint32(right.width)
                for other in range(right.starts[inner], right.starts[inner + 1]):
                    whole.columns[place] = shift + right.columns[other]
                    for term in range(len(left.values)):
                        value = left.values[term, one] * right.values[term, other]
                        whole.values[term if apart else 0, place] += value
                    place += np.uint64(1)
            whole.starts[row * height + inner + 1] = place
