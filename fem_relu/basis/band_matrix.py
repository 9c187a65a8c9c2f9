"""Sparse matrices whose rows move along the columns, multiplied at the speed of BLAS."""

from functools import cached_property
from itertools import groupby
from math import prod
from typing import NamedTuple

import numpy as np

from fem_relu.arrays import Array, Sparse

BLOCK_STEP = 8
"""Columns from one block to the next, unless the rows are wider."""
FEW_LINES = 16
FEW_PRODUCTS = 2**18
"""A dense product of this size takes about as long as the calls of a sparse one."""
MAX_RUNS = 12


class Run(NamedTuple):
    """Dense blocks of one shape: block b starts at row + b height, column + b step."""

    blocks: Array
    row: int
    column: int
    step: int


class BandMatrix:
    """A sparse matrix that is covered by small dense blocks, once it meets a large array."""

    def __init__(self, matrix: Sparse) -> None:
        self.sparse, self.shape = matrix.tocsr(), matrix.shape

    @cached_property
    def T(self) -> BandMatrix:
        return BandMatrix(self.sparse.T)

    @cached_property
    def dense(self) -> Array:
        return self.sparse.toarray()

    def sum(self, axis: int) -> Array:
        return self.sparse.sum(axis=axis)

    def for_lines(self, lines: int) -> Array | Sparse | BandMatrix:
        """The form that is quickest on this many lines."""
        if prod(self.shape) * max(lines, FEW_LINES) <= FEW_PRODUCTS:
            return self.dense
        if lines < FEW_LINES or not self.sparse.nnz or len(self._runs) > MAX_RUNS:
            return self.sparse
        return self if self._saves_work else self.dense

    @cached_property
    def _saves_work(self) -> bool:
        return 1.5 * sum(run.blocks.size for run in self._runs) < prod(self.shape)

    @cached_property
    def _runs(self) -> list[Run]:
        """Cut the rows at every few steps of their first column, so that the blocks are alike."""
        starts, columns = self.sparse.indptr, self.sparse.indices
        front = np.maximum.accumulate(columns[starts[starts < len(columns)]])
        steps = 1 + np.flatnonzero(np.diff(front))
        reach = max(BLOCK_STEP, len(columns) / self.shape[0])
        every = max(1, round(reach * len(steps) / max(1, front[-1] - front[0])))
        tops = np.append(0, steps[every - 1 :: every])
        heights = np.diff(tops, append=self.shape[0])
        lows = np.minimum.reduceat(columns, starts[tops])
        widths = np.maximum.reduceat(columns, starts[tops]) + 1 - lows
        rows = np.repeat(np.arange(self.shape[0]), np.diff(starts))
        places = columns - np.repeat(lows, heights)[rows]

        runs, first = [], 0
        advances = np.diff(lows, append=2 * lows[-1] - lows[-2:][0])
        for (height, width, step), alike in groupby(
            np.stack([heights, widths, advances], 1).tolist()
        ):
            count, top = len(list(alike)), int(tops[first])
            own = slice(starts[top], starts[top + count * height])
            flat = (rows[own] - top) * width + places[own]
            blocks = np.bincount(flat, self.sparse.data[own], count * height * width)
            runs.append(Run(blocks.reshape(count, height, width), top, int(lows[first]), step))
            first += count
        return runs

    @cached_property
    def _turned(self) -> list[Array]:
        return [np.ascontiguousarray(run.blocks.mT) for run in self._runs]

    def product(self, array: Array) -> Array:
        """y[p, i, q] = sum_j A[i, j] x[p, j, q], by one batched product for each run."""
        array = np.ascontiguousarray(array, dtype=float)
        result = np.empty((len(array), self.shape[0], array.shape[2]))
        for index, (blocks, row, column, step) in enumerate(self._runs):
            count, height, width = blocks.shape
            source = _windows(array, column, step, count, width)
            target = _windows(result, row, height, count, height)
            if array.shape[2] > 1:
                np.matmul(blocks, source, out=target)
            else:
                lines, images = (own[..., 0].swapaxes(0, 1) for own in (source, target))
                np.matmul(lines, self._turned[index], out=images)
        return result


def _windows(array: Array, start: int, step: int, count: int, width: int) -> Array:
    """The view w[p, b, j, q] = array[p, start + b step + j, q]."""
    outer, middle, inner = array.strides
    shape = (len(array), count, width, array.shape[2])
    return np.ndarray(shape, float, array, start * middle, (outer, step * middle, middle, inner))
