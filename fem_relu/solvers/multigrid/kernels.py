"""The compiled loops of a cycle.

A kernel that ends with `start` and `stop` works on those rows. An empty array stands for none.
"""

from typing import Any, NamedTuple

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.multigrid.storage import Bands, Rows, Stored, compiled, inlined

BLOCK = 4096
"""Rows whose sums stay in cache while the bands pass by."""


@inlined
def _dot(matrix: Stored, row: Any, vector: Array) -> float:
    """One row times a vector, in three sums that need not wait for each other."""
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    place, end = matrix.span(row)
    first = second = third = 0.0
    while place + two < end:
        column, value = matrix.entry(row, place)
        first += value * vector[column]
        column, value = matrix.entry(row, place + one)
        second += value * vector[column]
        column, value = matrix.entry(row, place + two)
        third += value * vector[column]
        place += three
    while place < end:
        column, value = matrix.entry(row, place)
        first += value * vector[column]
        place += one
    return first + second + third


class Update(NamedTuple):
    """base + step weights (load - M vector), which may be written over the base."""

    base: Array
    step: float
    weights: Array
    load: Array


@inlined
def _updated(update: Update, row: Any, image: float) -> float:
    change = update.step * ((update.load[row] if len(update.load) else 0.0) - image)
    if len(update.weights):
        change *= update.weights[row]
    return update.base[row] + change if len(update.base) else change


@compiled
def update_by_rows(
    matrix: Stored, vector: Array, update: Update, result: Array, start: int, stop: int
) -> None:
    for row in range(np.uint64(start), np.uint64(stop)):
        result[row] = _updated(update, row, _dot(matrix, row, vector))


@compiled
def update_by_bands(
    matrix: Bands, vector: Array, update: Update, result: Array, start: int, stop: int
) -> None:
    """The same a block at a time, in vector registers. The result must be an array of its own."""
    seam = 0
    while start < stop:
        end = min(start + BLOCK, stop)
        _multiply_block(matrix, vector, start, result[start:end])
        while seam < len(matrix.seams) and matrix.seams[seam] < end:
            row = matrix.seams[seam]
            if row >= start:
                result[row] = _dot(matrix, row, vector)
            seam += 1
        for own in range(np.uint64(start), np.uint64(end)):
            result[own] = _updated(update, own, result[own])
        start = end


@compiled
def _multiply_block(matrix: Bands, vector: Array, start: int, total: Array) -> None:
    values, stop = matrix.values, start + len(total)
    offsets, places, lows, highs = matrix.diagonals
    for i in range(len(total)):
        total[i] = 0.0
    band = 0
    while band < len(offsets):
        whole = band + 2 < len(offsets)
        for own in range(band, band + 3 * whole):
            whole &= (lows[own] <= start) & (stop <= highs[own])
        low, high = max(start, lows[band]), min(stop, highs[band])
        x, a = vector[low + offsets[band] :], values[low + places[band] :]
        if whole:
            # Three bands at a time, which saves most of the loads and stores of the sum.
            y, b = vector[low + offsets[band + 1] :], values[low + places[band + 1] :]
            z, c = vector[low + offsets[band + 2] :], values[low + places[band + 2] :]
            for i in range(len(total)):
                total[i] += a[i] * x[i] + b[i] * y[i] + c[i] * z[i]
        else:
            part = total[low - start :]
            for i in range(high - low):
                part[i] += a[i] * x[i]
        band += 3 if whole else 1


@compiled
def sweep(
    matrix: Stored, steps: Array, load: Array, guess: Array, backward: bool, start: int, stop: int
) -> None:
    """Gauss-Seidel, where `steps` are the inverse diagonal, and zero on the rows that are held."""
    for count in range(stop - start):
        row = np.uint64(stop - 1 - count if backward else start + count)
        if steps[row]:
            guess[row] += steps[row] * (load[row] - _dot(matrix, row, guess))


@compiled
def factor_incompletely(matrix: Rows, pivots: Array, line: Array, definite: bool) -> bool:
    """Overwrite sorted rows with L and U, without fill. False if a pivot has collapsed."""
    starts, stops, columns, values = matrix.starts, matrix.stops, matrix.offsets, matrix.values
    for row in range(matrix.height):
        own = range(*matrix.span(row))
        for place in own:
            line[columns[place]] = values[place]
        diagonal = line[row]
        for place in range(np.uint64(starts[row]), np.uint64(pivots[row])):
            above = columns[place]
            line[above] = factor = line[above] / values[pivots[above]]
            for other in range(np.uint64(pivots[above] + 1), np.uint64(stops[above])):
                line[columns[other]] -= factor * values[other]
        if not (line[row] if definite else abs(line[row])) > 1e-13 * abs(diagonal):
            return False
        for place in own:
            values[place] = line[columns[place]]
    return True


@compiled
def substitute(lower: Rows, upper: Rows, vector: Array) -> None:
    """vector = U^-1 L^-1 vector, from the strict triangles. Each pivot precedes its row of U."""
    for row in range(lower.height):
        vector[row] -= _dot(lower, row, vector)
    for row in range(upper.height - 1, -1, -1):
        vector[row] = (vector[row] - _dot(upper, row, vector)) / upper.values[upper.starts[row] - 1]
