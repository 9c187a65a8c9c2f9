"""Compiled loops for many scattered points, the same for every dimension and degree.

The innermost loops run over a block of points. They vectorise, and their cache misses overlap.
Indices read from arrays are unsigned, which spares the check for counting from the end.
"""

import numpy as np
from numba import njit

from fem_relu.arrays import Array

BLOCK = 128
BUCKETS_PER_KNOT = 2


@njit(cache=True, nogil=True, error_model="numpy")
def fill_buckets(knots: Array, degree: int) -> Array:
    """Cut the axis into equal buckets, and count the inner knots that lie before each one."""
    start, end = knots[degree], knots[len(knots) - degree - 1]
    count = BUCKETS_PER_KNOT * len(knots)
    scale = count / (end - start)
    buckets = np.zeros(count + 2, np.uint32)
    for index in range(degree + 1, len(knots) - degree - 1):
        buckets[int((knots[index] - start) * scale) + 1] += 1
    for index in range(count + 1):
        buckets[index + 1] += buckets[index]
    return buckets


@njit(cache=True, nogil=True, error_model="numpy")
def add_axis(
    x: Array,
    knots: Array,
    buckets: Array,
    options: tuple[int, int, bool],
    place: tuple[int, int],
    starts: Array,
    factors: Array,
) -> None:
    """Add each point's first function to `starts`, and put its k + 1 values in `factors`.

    `options` are the degree, the order of the derivative, and whether a knot belongs to the cell
    before it. `place` is the axis's stride in the coefficients and its first row in `factors`.
    """
    degree, order, behind = options
    stride, row = place
    inner = knots[degree + 1 :]
    last = len(knots) - 2 * degree - 2
    start = knots[degree]
    scale = (len(buckets) - 2) / (inner[last] - start)
    first = np.empty(BLOCK, np.uint64)
    distances = np.empty((2 * degree, BLOCK))
    for block in range(len(factors)):
        here, begun = x[block * BLOCK : (block + 1) * BLOCK], starts[block * BLOCK :]
        for p in range(len(here)):
            bucket = np.uint64((here[p] - start) * scale)
            low, high = np.int64(buckets[bucket]), np.int64(buckets[bucket + np.uint64(1)])
            while high - low > 1:
                middle = (low + high) >> 1
                if inner[middle] < here[p] or (inner[middle] == here[p] and not behind):
                    low = middle
                else:
                    high = middle
            knot = inner[np.uint64(low)]
            first[p] = min(low + (knot < here[p] if behind else knot <= here[p]), last)
            begun[p] += first[p] * np.uint64(stride)
        for j in range(2 * degree):
            for p in range(len(here)):
                distances[j, p] = knots[first[p] + np.uint64(j + 1)] - here[p]
        _cox_de_boor(distances, order, factors[block, row : row + degree + 1], len(here))


@njit(cache=True, nogil=True, error_model="numpy")
def _cox_de_boor(distances: Array, order: int, values: Array, count: int) -> None:
    """`Axis.local_values`, from the signed distances to the 2 k knots around each point."""
    degree = len(values) - 1
    for p in range(count):
        values[0, p] = 1.0 if order <= degree else 0.0
    for power in range(1, degree + 1):
        for p in range(count):
            values[power, p] = 0.0
        differentiate = power > degree - order
        for j in range(power - 1, -1, -1):
            left, right = distances[degree - power + j], distances[degree + j]
            own, following = values[j], values[j + 1]
            for p in range(count):
                share = own[p] / (right[p] - left[p])
                following[p] += share * (power if differentiate else -left[p])
                own[p] = share * (-power if differentiate else right[p])


@njit(cache=True, nogil=True, error_model="numpy")
def contract(
    coefficients: Array, starts: Array, factors: Array, widths: Array, strides: Array, out: Array
) -> None:
    """Sum coefficients times factors, the last axis first, keeping one running sum an axis."""
    dimension = len(widths)
    digits = np.zeros(dimension, np.int64)
    sums = np.zeros((dimension + 1, BLOCK))
    for block in range(len(factors)):
        begun = starts[block * BLOCK : (block + 1) * BLOCK]
        count, axis, offset = len(begun), 0, 0
        while axis >= 0:
            axis, row = dimension - 1, factors.shape[1] - widths[-1]
            total = sums[dimension]
            for j in range(widths[axis]):
                factor, shift = factors[block, row + j], np.uint64(offset + j)
                for p in range(count):
                    total[p] += factor[p] * coefficients[begun[p] + shift]
            # As on an odometer, an axis that is complete is carried into the one before.
            axis -= 1
            while axis >= 0:
                row -= widths[axis]
                factor, done, total = factors[block, row + digits[axis]], total, sums[axis + 1]
                for p in range(count):
                    total[p] += factor[p] * done[p]
                    done[p] = 0.0
                digits[axis] += 1
                offset += strides[axis]
                if digits[axis] < widths[axis]:
                    break
                digits[axis] = 0
                offset -= strides[axis] * widths[axis]
                axis -= 1
        for p in range(count):
            out[block * BLOCK + p] = sums[1, p]
            sums[1, p] = 0.0


@njit(cache=True, nogil=True, error_model="numpy")
def eliminate(starts: Array, factors: Array, values: Array) -> None:
    """Solve in place for the coefficients that give `values`, in columns, at increasing points.

    The matrix is totally positive, so it needs no pivoting. Each row
    starts no sooner than the one before, so nothing fills in.
    """
    width, first = factors.shape[1], starts.view(np.int64)
    for i in range(len(values)):
        block, p = divmod(i, BLOCK)
        for j in range(first[i], i):
            other, q = divmod(j, BLOCK)
            share = factors[block, j - first[i], p] / factors[other, j - first[j], q]
            for k in range(j + 1, first[j] + width):
                factors[block, k - first[i], p] -= share * factors[other, k - first[j], q]
            for column in range(values.shape[1]):
                values[i, column] -= share * values[j, column]
    for i in range(len(values) - 1, -1, -1):
        block, p = divmod(i, BLOCK)
        for column in range(values.shape[1]):
            rest = values[i, column]
            for k in range(i + 1, first[i] + width):
                rest -= factors[block, k - first[i], p] * values[k, column]
            values[i, column] = rest / factors[block, i - first[i], p]
