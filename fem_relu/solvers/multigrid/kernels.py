"""The compiled loops of multigrid. Importing this module loads Numba."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fem_relu.arrays import Array

compiled = njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc"})
inlined = njit(inline="always")

BLOCK = 512
SLIGHT = 0.08
"""Smaller shares of a row's largest weight cost more in the coarse matrices than they gain."""
LOOSE = -1
"""In place of an aggregate's number: the node belongs to none."""


class Rows(NamedTuple):
    """A sparse matrix, stored by rows as SciPy does or, if it has `offsets`, by bands.

    In bands, A[i, i + offsets[e]] = values[i + places[e]].
    """

    values: Array
    starts: Array
    columns: Array
    places: Array
    offsets: Array
    longest: int
    size: int


@inlined
def _read(matrix: Rows, row: int, columns: Array, values: Array) -> int:
    """Copy the entries of one row, and count them."""
    count = 0
    if len(matrix.offsets):
        for entry in range(len(matrix.offsets)):
            column = row + matrix.offsets[entry]
            if 0 <= column < matrix.size:
                value = matrix.values[np.uint64(row + matrix.places[entry])]
                columns[np.uint64(count)], values[np.uint64(count)] = column, value
                count += value != 0
    else:
        for entry in range(matrix.starts[row], matrix.starts[row + 1]):
            columns[np.uint64(count)] = matrix.columns[np.uint64(entry)]
            values[np.uint64(count)] = matrix.values[np.uint64(entry)]
            count += 1
    return count


@compiled
def measure(
    matrix: Rows, free: Array, diagonal: Array, sums: Array, peaks: Array, start: int, stop: int
) -> None:
    """For each row: a_ii, the sum of |a_ij|, and the root of the largest -a_ij, over free j.

    Positive links mark stretched cells. Their diagonal links reach half the largest and yet carry
    nothing, so the peak is raised until those are weak.
    """
    columns, values = np.empty(matrix.longest, np.uint32), np.empty(matrix.longest)
    for row in range(start, stop):
        if free[row]:
            total = peak = against = 0.0
            for entry in range(_read(matrix, row, columns, values)):
                if free[columns[entry]]:
                    total += abs(values[entry])
                    if columns[entry] == row:
                        diagonal[row] = values[entry]
                    else:
                        peak, against = max(peak, -values[entry]), max(against, values[entry])
            sums[row], peaks[row] = total, np.sqrt(peak + min(against / 2, peak / 4))


@compiled
def seed(matrix: Rows, peaks: Array, threshold: float, labels: Array) -> int:
    """Make an aggregate of each node whose strong neighbours are all loose, and count them.

    A link is strong if -a_ij >= threshold peaks[i] peaks[j]. So no aggregate joins a good
    conductor to a poor one, or two good ones across a gap. Nodes of peak 0 take no part.
    """
    columns, values = np.empty(matrix.longest, np.uint32), np.empty(matrix.longest)
    count = 0
    for row in range(matrix.size):
        if labels[row] != LOOSE or peaks[row] == 0:
            continue
        strong = 0
        for entry in range(_read(matrix, row, columns, values)):
            column = columns[entry]
            if -values[entry] >= threshold * peaks[row] * peaks[column] > 0:
                if labels[column] != LOOSE:
                    strong = 0
                    break
                columns[strong] = column
                strong += 1
        if strong:
            labels[row] = count
            for entry in range(strong):
                labels[columns[entry]] = count
            count += 1
    return count


@compiled
def attach(
    matrix: Rows, peaks: Array, share: float, seeds: Array, labels: Array, start: int, stop: int
) -> None:
    """Put each loose node in the aggregate that pulls hardest, if with `share` of its peak."""
    columns, values = np.empty(matrix.longest, np.uint32), np.empty(matrix.longest)
    found, pulls = np.empty(matrix.longest, np.int32), np.empty(matrix.longest)
    for row in range(start, stop):
        if seeds[row] != LOOSE or peaks[row] == 0:
            continue
        count = 0
        for entry in range(_read(matrix, row, columns, values)):
            label, pull = seeds[columns[entry]], -values[entry]
            if label != LOOSE and pull >= share * peaks[row] * min(
                peaks[row], peaks[columns[entry]]
            ):
                place = 0
                while place < count and found[place] != label:
                    place += 1
                if place == count:
                    found[place], pulls[place] = label, 0.0
                    count += 1
                pulls[place] += pull
        best = 0.0
        for place in range(count):
            if pulls[place] > best:
                labels[row], best = found[place], pulls[place]


@inlined
def _averaging(
    row: int, count: int, columns: Array, values: Array, free: Array, floor: float, damping: float
) -> int:
    """Turn a row of A into that of I - damping D^-1 F.

    F keeps the links with -a_ij >= floor, and its diagonal D gives it the row sum of A.
    """
    kept, row_sum, links = 0, 0.0, 0.0
    for entry in range(count):
        if free[columns[entry]]:
            row_sum += values[entry]
            if -values[entry] >= floor > 0:
                links -= values[entry]
                columns[kept], values[kept] = columns[entry], values[entry]
                kept += 1
    scale = -damping / (links + max(row_sum, 0.0))
    for entry in range(kept):
        values[entry] *= scale
    columns[kept], values[kept] = row, 1 - damping if kept else 1.0
    return kept + 1


@inlined
def _thinned(columns: Array, weights: Array, first: int, last: int) -> int:
    """Drop the slight weights of one row, keep its sum, and return its new end."""
    largest = total = kept = 0.0
    for entry in range(first, last):
        largest, total = max(largest, weights[entry]), total + weights[entry]
    end = first
    for entry in range(first, last):
        weight = weights[entry]
        columns[end], weights[end] = columns[entry], weight
        end += weight > SLIGHT * largest
        kept += weight * (weight > SLIGHT * largest)
    for entry in range(first, end):
        weights[entry] *= total / kept
    return end


@compiled
def multiply(
    left: Rows,
    right: Rows,
    free: Array,
    floors: Array,
    damping: float,
    start: int,
    product: Rows,
    seen: Array,
    sums: Array,
) -> int:
    """Rows of left @ right from `start` on, while they fit in `product`, and their number.

    Rows that are not free stay empty. With `floors`, `_averaging` first changes each left row.
    `seen` and `sums` are zeros, one for each column.
    """
    columns, values = np.empty(left.longest + 1, np.uint32), np.empty(left.longest + 1)
    starts, indices, entries = right.starts, right.columns, right.values
    new_starts, new_indices, new_entries = product.starts, product.columns, product.values
    room = len(new_entries) - 1 - min(len(seen), (left.longest + 1) * right.longest)
    row, filled = start, 0
    while row < start + product.size and filled <= room:
        first, count = filled, _read(left, row, columns, values) * free[row]
        if len(floors) and count:
            count = _averaging(row, count, columns, values, free, floors[row], damping)
        row += 1
        for entry in range(count):
            middle, weight = np.int64(columns[entry]), values[entry]
            for other in range(np.uint64(starts[middle]), np.uint64(starts[middle + 1])):
                # No branch here, since it could not be predicted.
                column = new_indices[np.uint64(filled)] = np.uint32(indices[other])
                filled += seen[column] != row
                seen[column] = row
                sums[column] += weight * entries[other]
        for entry in range(np.uint64(first), np.uint64(filled)):
            column = np.uint32(new_indices[entry])
            new_entries[entry], sums[column] = sums[column], 0
        if len(floors):
            filled = _thinned(new_indices, new_entries, first, filled)
        new_starts[row - start] = filled
    return row - start


@inlined
def _row_times(matrix: Rows, row: int, vector: Array) -> float:
    total = 0.0
    for entry in range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1])):
        total += matrix.values[entry] * vector[np.uint32(matrix.columns[entry])]
    return total


@compiled
def _block_times(matrix: Rows, vector: Array, first: int, total: Array) -> None:
    """total = (A x)[first : first + len(total)]."""
    values, places, offsets, count = matrix.values, matrix.places, matrix.offsets, len(total)
    if not len(offsets):
        for i in range(count):
            total[i] = _row_times(matrix, first + i, vector)
        return
    total[:] = 0
    # Three neighbours along the last axis at a time, which saves most of the loads and stores.
    for entry in range(0, len(offsets), 3):
        near = first + offsets[entry]
        if near >= 0 and near + count + 2 <= len(vector):
            x, a = vector[near:], values[first + places[entry] :]
            b, c = values[first + places[entry + 1] :], values[first + places[entry + 2] :]
            for i in range(count):
                total[i] += a[i] * x[i] + b[i] * x[i + 1] + c[i] * x[i + 2]
        else:
            for step in range(3):
                for i in range(max(0, -near - step), min(count, len(vector) - near - step)):
                    total[i] += values[first + places[entry + step] + i] * vector[near + step + i]


@compiled
def relax(
    matrix: Rows,
    load: Array,
    vector: Array,
    weights: Array,
    step: float,
    result: Array,
    start: int,
    stop: int,
) -> None:
    """result = x + step weights (b - A x) or, with no weights, the residual b - A x."""
    buffer = np.empty(BLOCK)
    for first in range(start, stop, BLOCK):
        image = buffer[: min(BLOCK, stop - first)]
        _block_times(matrix, vector, first, image)
        b, x, w, out = load[first:], vector[first:], weights[first:], result[first:]
        if len(weights):
            for i in range(len(image)):
                out[i] = x[i] + step * w[i] * (b[i] - image[i])
        else:
            for i in range(len(image)):
                out[i] = b[i] - image[i]


@compiled
def prolong(transfer: Rows, coarse: Array, fine: Array, start: int, stop: int) -> None:
    """fine += P coarse."""
    for row in range(start, stop):
        fine[row] += _row_times(transfer, row, coarse)


@compiled
def restrict(transfer: Rows, fine: Array, coarse: Array, start: int, stop: int) -> None:
    """coarse += P^T fine, from some rows of P."""
    starts, columns, values = transfer.starts, transfer.columns, transfer.values
    for row in range(start, stop):
        value = fine[row]
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            coarse[np.uint32(columns[entry])] += values[entry] * value


@compiled
def factor_incompletely(matrix: Rows, pivots: Array, definite: bool) -> bool:
    """Overwrite sorted rows with L and U, without fill. False if a pivot has collapsed."""
    starts, columns, values = matrix.starts, matrix.columns, matrix.values
    line = np.zeros(matrix.size)
    for row in range(matrix.size):
        own = range(np.uint64(starts[row]), np.uint64(starts[row + 1]))
        for entry in own:
            line[columns[entry]] = values[entry]
        diagonal = line[row]
        for entry in range(starts[row], pivots[row]):
            above = columns[entry]
            line[above] = factor = line[above] / values[pivots[above]]
            for other in range(np.uint64(pivots[above] + 1), np.uint64(starts[above + 1])):
                line[np.uint32(columns[other])] -= factor * values[other]
        if not (line[row] if definite else abs(line[row])) > 1e-13 * abs(diagonal):
            return False
        for entry in own:
            values[entry] = line[columns[entry]]
    return True


@compiled
def substitute(factors: Rows, pivots: Array, vector: Array) -> None:
    """vector = U^-1 L^-1 vector."""
    starts, columns, values = factors.starts, factors.columns, factors.values
    for row in range(factors.size):
        total = 0.0
        for entry in range(np.uint64(starts[row]), np.uint64(pivots[row])):
            total += values[entry] * vector[np.uint32(columns[entry])]
        vector[row] -= total
    for row in range(factors.size - 1, -1, -1):
        total = 0.0
        for entry in range(np.uint64(pivots[row] + 1), np.uint64(starts[row + 1])):
            total += values[entry] * vector[np.uint32(columns[entry])]
        vector[row] = (vector[row] - total) / values[pivots[row]]
