"""Smoothed aggregation: coarse spaces that follow the material, not the grid.

Nodes are grouped along strong links only, so an inclusion keeps unknowns of its own until it has
shrunk to one, and stretched cells coarsen across their thin direction alone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.basis.tensor import open_grid
from fem_relu.expressions import evaluate
from fem_relu.parallel import for_each
from fem_relu.solvers.multigrid import aggregation_kernels as kernels
from fem_relu.solvers.multigrid.aggregation_kernels import LOOSE, PARENTS
from fem_relu.solvers.multigrid.matrices import (
    block_of,
    by_rows,
    over_rows,
    picking,
    product,
    require_short,
    runs,
    stored,
)
from fem_relu.solvers.multigrid.storage import Rows, Stored

DOMINANT = 1.2
"""A row whose absolute sum is below this multiple of its diagonal is left to the smoother."""


class Graph:
    """A matrix on its free unknowns, with the measures of each row that decide what is strong."""

    def __init__(self, matrix: Stored, free: Array) -> None:
        self.matrix, self.free = matrix, free
        self.diagonal, self.sums, self.peaks = (np.empty(matrix.height) for _ in range(3))
        over_rows(kernels.measure, matrix, free, self.diagonal, self.sums, self.peaks)

    def aggregates(self) -> tuple[Array, int]:
        """The aggregate of each node, and their number."""
        peaks = self.peaks * (self.sums >= DOMINANT * self.diagonal)
        labels = np.full(self.matrix.height, LOOSE, np.int32)
        count = kernels.seed(self.matrix, peaks, labels)
        # The second pass takes poor conductors that lie wholly among good ones.
        for _ in range(2):
            self.tally(kernels.attach, count, peaks, labels.copy(), labels)
        alone = np.flatnonzero((labels == LOOSE) & (peaks > 0))
        labels[alone] = count + np.arange(len(alone))
        return labels, count + len(alone)

    def tally(self, kernel: Callable[..., None], count: int, *arguments: Any) -> None:
        """Run a kernel that adds up each row's links to `count` aggregates."""
        matrix = self.matrix

        def work(run: slice) -> None:
            # The room to spare keeps the cores from writing to one line of cache.
            room = matrix.longest + 32
            scratch = np.zeros(count), np.empty(room, np.uint32), np.empty(room)
            kernel(matrix, *arguments, *scratch, run.start, run.stop)

        for_each(work, runs(matrix.height, matrix.entries))


@dataclass
class Motions:
    """What costs a system of several components no energy, and its coarse spaces must hold.

    These are a shift of each of the first `components`, and the `turns`, which have the shape
    (turns, unknowns of a node, nodes).
    """

    components: int
    turns: Array

    @classmethod
    def of(cls, operator: Operator) -> "Motions":
        space, count = operator.space, operator.components
        pairs = list(zip(*np.triu_indices(count * (count == space.dimension), 1), strict=True))
        points = dict(zip(space.names, open_grid(space.greville), strict=True))
        place = [evaluate(x, points).ravel() for x in operator.mesh.domain.physical.values()]
        turns = np.zeros((len(pairs), count, space.size))
        for turn, (one, other) in zip(turns, pairs, strict=True):
            turn[one], turn[other] = -place[other], place[one]
        return cls(count, turns)


def scalar_transfer(graph: Graph, damping: float) -> Rows:
    """P: the indicator of each aggregate, after one step of Jacobi's method along strong links."""
    labels, count = graph.aggregates()
    require_short(room := len(labels) * PARENTS)
    starts = np.arange(0, room, PARENTS, dtype=np.uint32)
    transfer = stored(starts, starts.copy(), np.empty(room, np.uint32), np.empty(room), count)
    given = graph.free, graph.peaks, labels, damping, transfer
    graph.tally(kernels.smooth_indicators, count, *given)
    return transfer._replace(longest=PARENTS, entries=room)


def system_transfer(graph: Graph, motions: Motions, weights: Array) -> tuple[Rows, Motions]:
    """P = (I - weights A) T, where T holds the rigid motions of each aggregate of nodes."""
    matrix, shifts = graph.matrix, motions.components
    turns, width, nodes = motions.turns.shape
    free = graph.free.reshape(width, nodes)
    # The blocks of the shifts add up to a Laplacian, weighted by the stiffness.
    blocks = (block_of(matrix, np.arange(nodes) + shift * nodes) for shift in range(shifts))
    labels, count = Graph(by_rows(sum(blocks)), free.sum(axis=0) > 0).aggregates()
    summing = picking(labels, count).T
    sizes = (summing @ np.ones(nodes)).clip(1)

    plain: list[list[Sparse]] = [[] for _ in range(width)]
    coarse = np.zeros((turns, shifts + turns, count))
    for row, own in enumerate(free):
        values = [own * float(row == shift) for shift in range(shifts)]
        for index, turn in enumerate(motions.turns[:, row]):
            # Turning about the aggregate's own centre keeps the coarse basis well conditioned.
            if row < shifts:
                coarse[index, row] = summing @ turn / sizes
                offsets = turn - np.append(coarse[index, row], 0)[labels]
                turn = np.where(np.abs(offsets) > 1e-12 * np.abs(turn), offsets, 0)
            coarse[index, shifts + index] = 1
            values.append(own * turn)
        plain[row] = [picking(np.where(v != 0, labels, LOOSE), count, v) for v in values]
    tentative = scipy.sparse.block_array(plain, format="csr")
    steps = by_rows(
        picking(np.where(graph.free, np.arange(len(weights)), -1), len(weights), weights)
    )
    image = product(steps, matrix, by_rows(tentative))
    return by_rows(tentative - image), Motions(shifts, coarse)
