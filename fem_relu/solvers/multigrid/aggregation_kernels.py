"""The compiled loops of smoothed aggregation.

As scratch, `sums` is a zero for each aggregate, and `found` and `links` have room for a row.
"""

from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.multigrid.storage import Rows, Stored, compiled, inlined

LOOSE = -1
"""In place of an aggregate's number: the node belongs to none."""
STRONG = 0.45
"""Just below the one half of a cube's corner links, which must count as strong."""
PARENTS = 4
"""The most aggregates from which a node takes its value."""
SLIGHT = 0.08
"""Smaller shares of a row's largest weight cost more in the coarse matrices than they gain."""


@compiled
def measure(
    matrix: Stored, free: Array, diagonal: Array, sums: Array, peaks: Array, start: int, stop: int
) -> None:
    """For each row: a_ii, the sum of |a_ij|, and the root of the largest -a_ij, over free j.

    Positive links mark stretched cells. Their diagonal links reach half the largest and yet carry
    nothing, so the peak is raised until those are weak.
    """
    for row in range(np.uint64(start), np.uint64(stop)):
        own = total = lowest = highest = 0.0
        if free[row]:
            for place in range(*matrix.span(row)):
                column, value = matrix.entry(row, place)
                if free[column]:
                    total += abs(value)
                    if column == row:
                        own += value
                    else:
                        lowest, highest = min(lowest, value), max(highest, value)
        diagonal[row], sums[row] = own, total
        peaks[row] = np.sqrt(min(highest / 2, -lowest / 4) - lowest)


@compiled
def seed(matrix: Stored, peaks: Array, labels: Array) -> int:
    """Make an aggregate of each node whose strong neighbours are all loose, and count them.

    A link is strong if -a_ij >= STRONG peaks[i] peaks[j]. So no aggregate joins a good conductor
    to a poor one, or two good ones across a gap. Nodes of peak 0 take no part.
    """
    count = 0
    for row in range(np.uint64(matrix.height)):
        if labels[row] != LOOSE or peaks[row] == 0:
            continue
        places, least = range(*matrix.span(row)), STRONG * peaks[row]
        for place in places:
            column, value = matrix.entry(row, place)
            if labels[column] != LOOSE and -value >= least * peaks[column]:
                break
        else:
            for place in places:
                column, value = matrix.entry(row, place)
                if -value >= least * peaks[column] > 0:
                    labels[row] = labels[column] = count
            count += labels[row] != LOOSE
    return count


@compiled
def attach(
    matrix: Stored,
    peaks: Array,
    seeds: Array,
    labels: Array,
    sums: Array,
    found: Array,
    links: Array,
    start: int,
    stop: int,
) -> None:
    """Put each loose node in the aggregate that pulls most along links that are strong for it."""
    for row in range(np.uint64(start), np.uint64(stop)):
        if seeds[row] != LOOSE or peaks[row] == 0:
            continue
        count, peak = np.uint64(0), peaks[row]
        for place in range(*matrix.span(row)):
            column, value = matrix.entry(row, place)
            found[count], links[count] = seeds[column], -value
            is_felt = -value >= STRONG * peak * min(peak, peaks[column])
            count += np.uint64(is_felt & (seeds[column] != LOOSE))
        for index in range(count):
            sums[found[index]] += links[index]
        best = 0.0
        for index in range(count):
            label = found[index]
            if sums[label] > best:
                labels[row], best = label, sums[label]
            sums[label] = 0.0


@compiled
def smooth_indicators(
    matrix: Stored,
    free: Array,
    peaks: Array,
    labels: Array,
    damping: float,
    transfer: Rows,
    sums: Array,
    found: Array,
    links: Array,
    start: int,
    stop: int,
) -> None:
    """Rows of (I - damping D^-1 F) T, cut down to their largest weights with the same sum.

    T holds the indicators of the aggregates. F keeps the links with -a_ij >= STRONG peaks[i]^2,
    and its diagonal D gives it the row sum of A. Each row of `transfer` has room for `PARENTS`.
    """
    for row in range(np.uint64(start), np.uint64(stop)):
        if not free[row]:
            continue
        own, floor = labels[row], STRONG * peaks[row] ** 2
        count, row_sum, strong, inward = np.uint64(0), 0.0, 0.0, 0.0
        # These loops have no branches, since those could not be predicted.
        for place in range(*matrix.span(row)):
            column, value = matrix.entry(row, place)
            if free[column]:
                label, is_strong = labels[column], -value >= floor
                found[count], links[count] = label, -value
                count += np.uint64(is_strong & (label != own) & (label != LOOSE))
                row_sum += value
                strong -= value * is_strong
                inward -= value * (is_strong & (label == own))
        scale = damping / (strong + max(row_sum, 0.0)) if strong else 0.0
        for index in range(count):
            sums[found[index]] += scale * links[index]
        total = (1 - damping + scale * inward if strong else 1.0) * (own != LOOSE)
        largest = (_packed(total, own), 0, 0, 0)
        for index in range(count):
            label = found[index]
            largest = _ranked(largest, _packed(sums[label], label))
            total, sums[label] = total + sums[label], 0.0
        if largest[0] >> 32:
            _write_row(transfer, row, largest, total)


@inlined
def _packed(weight: float, label: Any) -> Any:
    """A weight below 2 and its label as one integer, which sorts as the weight does."""
    return np.int64(weight * 2**30) << 32 | np.int64(np.uint32(label))


@inlined
def _ranked(largest: tuple[Any, ...], new: Any) -> tuple[Any, ...]:
    """The four largest, in order, of four in order and a new one."""
    a, b, c, d = largest
    return max(a, new), max(b, min(a, new)), max(c, min(b, new)), max(d, min(c, new))


@inlined
def _write_row(transfer: Rows, row: Any, largest: tuple[Any, ...], total: float) -> None:
    """Slight weights become zeros in the first column: rows of one length are the quickest."""
    least, kept, place = SLIGHT * (largest[0] >> 32), 0, np.uint64(transfer.starts[row])
    for packed in largest:
        kept += (packed >> 32) * (packed >> 32 > least)
    for packed in largest:
        is_kept = packed >> 32 > least
        transfer.offsets[place] = np.uint32(packed if is_kept else largest[0])
        transfer.values[place] = (packed >> 32) * is_kept * (total / kept)
        place += np.uint64(1)
    transfer.stops[row] = place
