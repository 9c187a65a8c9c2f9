"""The compiled loops of truncated multigrid. Importing this module loads Numba.

A sparse matrix is a tuple (starts, columns, values), whose indices are unsigned so that no loop
tests them for being negative. Each kernel works on the rows from `start` to `stop`.
"""

from typing import Any

import numpy as np
from numba import njit

from fem_relu.arrays import Array

Rows = tuple[Array, Array, Array]

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})


@njit(forceinline=True, fastmath={"contract"})
def _dot(starts: Array, columns: Array, values: Array, row: Any, vector: Array) -> float:
    """One row times a vector, in three sums that need not wait for each other."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    entry, last = np.uint64(starts[row]), np.uint64(starts[row + one])
    first = second = third = 0.0
    while entry + two < last:
        first += values[entry] * vector[columns[entry]]
        second += values[entry + one] * vector[columns[entry + one]]
        third += values[entry + two] * vector[columns[entry + two]]
        entry += three
    while entry < last:
        first += values[entry] * vector[columns[entry]]
        entry += one
    return first + second + third


@compiled
def multiply(matrix: Rows, vector: Array, image: Array, start: int, stop: int) -> None:
    starts, columns, values = matrix
    for row in range(np.uint64(start), np.uint64(stop)):
        image[row] = _dot(starts, columns, values, row, vector)


@compiled
def add_product(
    matrix: Rows, weights: Array, vector: Array, total: Array, start: int, stop: int
) -> None:
    """total += weights * (M vector)."""
    starts, columns, values = matrix
    for row in range(np.uint64(start), np.uint64(stop)):
        if weights[row]:
            total[row] += weights[row] * _dot(starts, columns, values, row, vector)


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
    starts, columns, values = matrix
    for row in range(np.uint64(start), np.uint64(stop)):
        left[row] = 0.0
        if weights[row]:
            pull = springs[row] * guess[row] if len(springs) else 0.0
            left[row] = weights[row] * (
                load[row] - pull - _dot(starts, columns, values, row, guess)
            )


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
    starts, columns, values = matrix
    for count in range(stop - start):
        row = np.uint64(stop - 1 - count if backward else start + count)
        if steps[row]:
            pull = springs[row] * guess[row] if len(springs) else 0.0
            guess[row] += steps[row] * (
                load[row] - pull - _dot(starts, columns, values, row, guess)
            )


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
    starts, columns, values = matrix
    fine_row, coarse_row = np.zeros(len(weights)), np.zeros(len(diagonal))
    touched = np.empty(len(weights), np.uint32)
    listed = np.zeros(len(weights), np.bool_)
    for row in rows[start:stop]:
        count = 0
        for link in range(restriction[0][row], restriction[0][row + 1]):
            child = restriction[1][link]
            share = restriction[2][link] * weights[child]
            if share:
                if len(springs):
                    fine_row[child] += share * springs[child]
                for entry in range(starts[child], starts[child + 1]):
                    column = columns[entry]
                    fine_row[column] += share * values[entry]
                    if not listed[column]:
                        listed[column], touched[count] = True, column
                        count += 1
        for column in touched[:count]:
            value = fine_row[column] * weights[column]
            fine_row[column], listed[column] = 0.0, False
            for link in range(prolongation[0][column], prolongation[0][column + 1]):
                coarse_row[prolongation[1][link]] += value * prolongation[2][link]
        diagonal[row] = coarse_row[row]
        for entry in range(coarse[0][row], coarse[0][row + 1]):
            coarse[2][entry], coarse_row[coarse[1][entry]] = coarse_row[coarse[1][entry]], 0.0


@compiled
def reached(matrix: Rows, rows: Array, width: int) -> Array:
    """The columns in which some of the listed rows have an entry."""
    marks = np.zeros(width, np.bool_)
    for row in rows:
        for entry in range(matrix[0][row], matrix[0][row + 1]):
            marks[matrix[1][entry]] = True
    return np.flatnonzero(marks)


@compiled
def kronecker_rows(left: Rows, right: Rows, width: int, whole: Rows, start: int, stop: int) -> None:
    """Fill in sum_t L_t x R_t for some rows of L. The factors' values have a row for each t."""
    height, terms = len(right[0]) - 1, len(left[2])
    for row in range(start, stop):
        first, last = np.int64(left[0][row]), np.int64(left[0][row + 1])
        place = np.uint64(first * len(right[1]))
        for inner in range(height):
            for one in range(first, last):
                shift = left[1][one] * np.uint32(width)
                for other in range(right[0][inner], right[0][inner + 1]):
                    value = 0.0
                    for term in range(terms):
                        value += left[2][term, one] * right[2][term, other]
                    whole[1][place], whole[2][place] = shift + right[1][other], value
                    place += np.uint64(1)
            whole[0][row * height + inner + 1] = place
