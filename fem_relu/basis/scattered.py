"""Evaluate a spline at scattered points, from the (k + 1)^d functions alive at each."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.axis import Axis
from fem_relu.basis.space import Space
from fem_relu.parallel import for_each, in_parallel, split

CHUNK_ENTRIES = 2**18
KERNEL_POINTS, KERNEL_ENTRIES = 2**18, 2**25
"""From this many points, or products, the work repays loading the compiled kernels."""
KERNEL_CHUNK = 2**15


def evaluate_scattered(
    space: Space,
    unfolded: Array,
    points: Sequence[Array],
    orders: Sequence[int],
    sides: Sequence[int],
) -> Array:
    """A derivative of the spline at points given as one flat array for each axis."""
    count = len(points[0])
    entries = count * prod(axis.degree + 1 for axis in space)
    if count >= KERNEL_POINTS or entries >= KERNEL_ENTRIES:
        return evaluate_compiled(space, unfolded, points, orders, sides)

    def evaluate(chunk: slice) -> Array:
        firsts, factors = [], []
        for axis, x, order, side in zip(space, points, orders, sides, strict=True):
            cells, offsets = axis.locate(x[chunk], side)
            firsts.append(axis.first[cells])
            factors.append(axis.local_values(cells, offsets, order))
        return sum_local(unfolded, firsts, factors)

    return np.concatenate(list(in_parallel(evaluate, split(count, entries // CHUNK_ENTRIES))))


def sum_local(coefficients: Array, firsts: Sequence[Array], factors: Sequence[Array]) -> Array:
    """sum_ij... c[first_1[p] + i, first_2[p] + j, ...] factor_1[p, i] factor_2[p, j] ..."""
    local_shape = [factor.shape[1] for factor in factors]
    values = np.lib.stride_tricks.sliding_window_view(coefficients, local_shape)[tuple(firsts)]
    for factor in factors:
        values = np.einsum("pi...,pi->p...", values, factor)
    return values


def evaluate_compiled(
    space: Space,
    unfolded: Array,
    points: Sequence[Array],
    orders: Sequence[int],
    sides: Sequence[int],
) -> Array:
    """The same as `evaluate_scattered`, by the compiled kernels."""
    from fem_relu.basis import scattered_kernels as kernels

    flat, result = _read_only(unfolded.ravel()), np.empty(len(points[0]))
    strides = np.array([prod(unfolded.shape[index + 1 :]) for index in range(space.dimension)])
    widths = np.array([axis.degree + 1 for axis in space])
    rows = np.cumsum(widths) - widths
    buckets = [kernels.fill_buckets(axis.knot_vector, axis.degree) for axis in space]

    def evaluate(chunk: slice) -> None:
        starts = np.zeros(chunk.stop - chunk.start, np.uint64)
        blocks = -(-len(starts) // kernels.BLOCK)
        factors = np.empty((blocks, widths.sum(), kernels.BLOCK))
        for index, axis in enumerate(space):
            kernels.add_axis(
                _read_only(axis.wrap(points[index][chunk])),
                axis.knot_vector,
                buckets[index],
                (axis.degree, int(orders[index]), bool(sides[index] > 0)),
                (strides[index], rows[index]),
                starts,
                factors,
            )
        kernels.contract(flat, starts, factors, widths, strides, result[chunk])

    for_each(evaluate, split(len(result), len(result) // KERNEL_CHUNK))
    return result


def interpolate_compiled(axis: Axis, x: Array, values: Array) -> Array:
    """The coefficients that give columns of values at increasing x, one in each function's span."""
    from fem_relu.basis import scattered_kernels as kernels

    starts, knots = np.zeros(len(x), np.uint64), axis.knot_vector
    factors = np.empty((-(-len(x) // kernels.BLOCK), axis.degree + 1, kernels.BLOCK))
    buckets, options = kernels.fill_buckets(knots, axis.degree), (axis.degree, 0, False)
    kernels.add_axis(_read_only(x), knots, buckets, options, (1, 0), starts, factors)
    kernels.eliminate(starts, factors, coefficients := np.array(values, float, order="C"))
    return coefficients


def _read_only(array: Array) -> Array:
    """Numba compiles again for each mix of flags, so give it only one."""
    return np.broadcast_to(np.ascontiguousarray(array, dtype=float), array.shape)
