"""The compiled loops of truncated multigrid. Importing this module loads Numba.

Indices are unsigned, so that no loop tests them for being negative. A kernel that ends with `start`
and `stop` works on those rows.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from fem_relu.arrays import Array

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


class Rows(NamedTuple):
    """M[i, bases[i] + offsets[e]] = values[e], for starts[i] <= e < stops[i]."""

    starts: Array
    stops: Array
    bases: Array
    offsets: Array
    values: Array


class Factor(NamedTuple):
    """Matrices of one pattern in CSR form, with a row of `values` for each."""

    starts: Array
    columns: Array
    values: Array
    width: int


@njit(forceinline=True, fastmath={"contract"})
def _dot(matrix: Rows, row: Any, vector: Array) -> float:
    """One row times a vector, in three sums that need not wait for each other."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    entry, last = np.uint64(matrix.starts[row]), np.uint64(matrix.stops[row])
    base = np.uint64(matrix.bases[row])
    first = second = third = 0.0
    while entry + two < last:
        first += matrix.values[entry] * vector[base + matrix.offsets[entry]]
        second += matrix.values[entry + one] * vector[base + matrix.offsets[entry + one]]
        third += matrix.values[entry + two] * vector[base + matrix.offsets[entry + two]]
        entry += three
    while entry < last:
        first += matrix.values[entry] * vector[base + matrix.offsets[entry]]
        entry += one
    return first + second + third


@compiled
def multiply(matrix: Rows, vector: Array, image: Array, start: int, stop: int) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        image[row] = _dot(matrix, row, vector)


@compiled
def add_product(
    matrix: Rows, weights: Array, vector: Array, total: Array, start: int, stop: int
) -> None:
    """total += weights * (M vector)."""
    for row in range(np.uint64(start), np.uint64(stop)):
        if weights[row]:
            total[row] += weights[row] * _dot(matrix, row, vector)


@compiled
def defect(
    matrix: Rows,
    springs: Array,
    weights: Array,
    load: Array,
    guess: Array,
    left: Array,
    start: int,
    stop: int,
) -> None:
    """left = weights * (load - (A + diag(springs)) guess). Empty springs are none."""
    for row in range(np.uint64(start), np.uint64(stop)):
        left[row] = 0.0
        if weights[row]:
            pull = springs[row] * guess[row] if len(springs) else 0.0
            left[row] = weights[row] * (load[row] - pull - _dot(matrix, row, guess))


@compiled
def sweep(
    matrix: Rows,
    springs: Array,
    steps: Array,
    load: Array,
    guess: Array,
    backward: bool,
    start: int,
    stop: int,
) -> None:
    """Gauss-Seidel, where `steps` are the inverse diagonal, and zero on the rows that are held."""
    for count in range(stop - start):
        row = np.uint64(stop - 1 - count if backward else start + count)
        if steps[row]:
            pull = springs[row] * guess[row] if len(springs) else 0.0
            guess[row] += steps[row] * (load[row] - pull - _dot(matrix, row, guess))


@compiled
def galerkin(
    matrix: Rows,
    springs: Array,
    weights: Array,
    prolongation: Rows,
    restriction: Rows,
    coarse: Rows,
    diagonal: Array,
    rows: Array,
    start: int,
    stop: int,
) -> None:
    """Write the listed `rows` of P^T W (A + diag(springs)) W P into `coarse`, and `diagonal`."""
    fine_row, coarse_row = np.zeros(len(weights)), np.zeros(len(diagonal))
    touched = np.empty(len(weights), np.uint32)
    listed = np.zeros(len(weights), np.bool_)
    for row in rows[start:stop]:
        count = np.uint64(0)
        for link in range(restriction.starts[row], restriction.stops[row]):
            child = restriction.bases[row] + restriction.offsets[link]
            share = restriction.values[link] * weights[child]
            if share:
                if len(springs):
                    fine_row[child] += share * springs[child]
                base = matrix.bases[child]
                for entry in range(matrix.starts[child], matrix.stops[child]):
                    column = base + matrix.offsets[entry]
                    fine_row[column] += share * matrix.values[entry]
                    if not listed[column]:
                        listed[column], touched[count] = True, column
                        count += np.uint64(1)
        for place in range(count):
            child = touched[place]
            value, base = fine_row[child] * weights[child], prolongation.bases[child]
            fine_row[child], listed[child] = 0.0, False
            for link in range(prolongation.starts[child], prolongation.stops[child]):
                coarse_row[base + prolongation.offsets[link]] += value * prolongation.values[link]
        diagonal[row] = coarse_row[row]
        for entry in range(coarse.starts[row], coarse.stops[row]):
            column = coarse.bases[row] + coarse.offsets[entry]
            coarse.values[entry], coarse_row[column] = coarse_row[column], 0.0


@compiled
def mark_columns(matrix: Rows, rows: Array, marks: Array) -> None:
    """Mark the columns in which some of the listed rows have an entry."""
    for row in rows:
        for entry in range(matrix.starts[row], matrix.stops[row]):
            marks[matrix.bases[row] + matrix.offsets[entry]] = True


@compiled
def kronecker_rows(left: Factor, right: Factor, whole: Factor, start: int, stop: int) -> None:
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
