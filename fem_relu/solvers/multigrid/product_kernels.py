"""The compiled loops that multiply and transpose sparse matrices."""

from typing import Any, NamedTuple

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.multigrid.storage import Rows, Stored, compiled, inlined


class Triple(NamedTuple):
    """The product L W M W R, where W is the diagonal of the `weights`, if there are any."""

    left: Rows
    middle: Stored
    right: Rows
    weights: Array
    lanes: tuple[int, ...] = (0,)
    """Rows of L are taken this many at a time. A tuple's length is known to the compiler."""


class Sums(NamedTuple):
    """Sparse rows that are being added up, with a list of the columns where they are not zero."""

    values: Array
    """Column by column, with a place for each lane."""
    is_listed: Array
    listed: Array


@inlined
def _list(sums: Sums, column: Any, count: Any) -> Any:
    if sums.is_listed[column]:
        return count
    sums.listed[count], sums.is_listed[column] = column, True
    return count + np.uint64(1)


@inlined
def _place(column: Any, lane: int, lanes: tuple[int, ...]) -> Any:
    return np.uint64(column) * np.uint64(len(lanes)) + np.uint64(lane)


@inlined
def _is_zero(sums: Sums, column: Any, lanes: tuple[int, ...]) -> bool:
    found = True
    for lane in range(len(lanes)):
        found &= sums.values[_place(column, lane, lanes)] == 0
    return found


@inlined
def _clear(sums: Sums, column: Any, lanes: tuple[int, ...]) -> None:
    sums.is_listed[column] = False
    for lane in range(len(lanes)):
        sums.values[_place(column, lane, lanes)] = 0.0


@inlined
def _pass_on(
    source: Sums, listed: Any, triple: Triple, matrix: Stored, target: Sums, zeros: bool
) -> Any:
    """target = source W matrix, with the number of its columns. The source is cleared."""
    count, lanes = np.uint64(0), triple.lanes
    for index in range(listed):
        row = source.listed[index]
        weight = triple.weights[row] if len(triple.weights) else 1.0
        if weight and (zeros or not _is_zero(source, row, lanes)):
            for place in range(*matrix.span(row)):
                column, value = matrix.entry(row, place)
                count = _list(target, column, count)
                for lane in range(len(lanes)):
                    share = weight * source.values[_place(row, lane, lanes)]
                    target.values[_place(column, lane, lanes)] += share * value
        _clear(source, row, lanes)
    return count


@inlined
def _add_up(triple: Triple, group: int, scratch: tuple[Sums, ...], zeros: bool) -> Any:
    """Leave one group of the product's rows in the last sums, and count their columns."""
    (first, second, last), count, lanes = scratch, np.uint64(0), triple.lanes
    for lane in range(len(lanes)):
        row = group * len(lanes) + lane
        for place in range(*triple.left.span(row)):
            column, value = triple.left.entry(row, place)
            count = _list(first, column, count)
            first.values[_place(column, lane, lanes)] += value
    count = _pass_on(first, count, triple, triple.middle, second, zeros)
    return _pass_on(second, count, triple, triple.right, last, zeros)


@compiled
def append_rows(
    triple: Triple,
    scratch: tuple[Sums, ...],
    zeros: bool,
    lengths: Array,
    entries: tuple[Array, Array],
    start: int,
    stop: int,
) -> int:
    """Write groups of the product's rows one after another, and return the first that did not fit.

    With `zeros`, a row has an entry wherever the patterns of the factors give it one.
    """
    (columns, values), sums, lanes, filled = entries, scratch[-1], triple.lanes, np.uint64(0)
    for group in range(start, stop):
        count = _add_up(triple, group, scratch, zeros)
        fits = filled + count * np.uint64(len(lanes)) <= len(values)
        for lane in range(len(lanes) * fits):
            first = filled
            for index in range(count):
                columns[filled] = column = sums.listed[index]
                values[filled] = value = sums.values[_place(column, lane, lanes)]
                filled += np.uint64(zeros or value != 0)
            lengths[group * len(lanes) + lane] = filled - first
        for index in range(count):
            _clear(sums, sums.listed[index], lanes)
        if not fits:
            return group
    return stop


@compiled
def renew_rows(
    triple: Triple, scratch: tuple[Sums, ...], product: Rows, diagonal: Array, rows: Array
) -> None:
    """Work out the listed rows again, for a product whose pattern is known, with its diagonal."""
    sums = scratch[-1]
    for row in rows:
        _add_up(triple, row, scratch, False)
        diagonal[row] = sums.values[row]
        for place in range(*product.span(row)):
            column = product.entry(row, place)[0]
            product.values[place] = sums.values[column]
            _clear(sums, column, triple.lanes)


@compiled
def count_columns(matrix: Rows, counts: Array, rows: Array, with_zeros: bool) -> None:
    """Add up how many of the listed rows have an entry in each column."""
    for row in rows:
        for place in range(*matrix.span(row)):
            column, value = matrix.entry(row, place)
            counts[column] += (value != 0) | with_zeros


@compiled
def transpose(matrix: Rows, places: Array, columns: Array, values: Array, rows: Array) -> None:
    """Write the listed rows as columns. `places` is where each row of the transpose goes on."""
    for row in rows:
        for place in range(*matrix.span(row)):
            column, value = matrix.entry(row, place)
            if value:
                columns[places[column]], values[places[column]] = row, value
                places[column] += 1
