"""Evaluate a spline at scattered points, from the (k + 1)^d functions alive at each."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.space import Space
from fem_relu.parallel import in_parallel, split

CHUNK_ENTRIES = 2**18


def evaluate_scattered(
    space: Space,
    unfolded: Array,
    points: Sequence[Array],
    orders: Sequence[int],
    sides: Sequence[int],
) -> Array:
    """A derivative of the spline at points given as one flat array for each axis."""
    local_shape = [axis.degree + 1 for axis in space]
    blocks = np.lib.stride_tricks.sliding_window_view(unfolded, local_shape)

    def evaluate(chunk: slice) -> Array:
        located = [a.locate(x[chunk], s) for a, x, s in zip(space, points, sides, strict=True)]
        values = blocks[tuple(a.first[c] for a, (c, _) in zip(space, located, strict=True))]
        for axis, place, order in zip(space, located, orders, strict=True):
            values = np.einsum("pi...,pi->p...", values, axis.local_values(*place, order))
        return values

    count = len(points[0])
    chunks = split(count, count * prod(local_shape) // CHUNK_ENTRIES)
    return np.concatenate(list(in_parallel(evaluate, chunks)))
