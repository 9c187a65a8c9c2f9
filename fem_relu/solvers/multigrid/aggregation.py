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
    by_rows,
    over_rows,
    picking,
    require_short,
    runs,
    stored,
)
from fem_relu.solvers.multigrid.products import block_of, product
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
    places: Array
    """The number of each unknown of each node."""

    @classmethod
    def of(cls, operator: Operator) -> Motions:
        space, count = operator.space, operator.components
        pairs = list(zip(*np.triu_indices(count * (count == space.dimension), 1), strict=True))
        points = dict(zip(space.names, open_grid(space.greville), strict=True))
        place = [evaluate(x, points).ravel() for x in operator.mesh.domain.physical.values()]
        turns = np.zeros((len(pairs), count, space.size))
        for turn, (one, other) in zip(turns, pairs, strict=True):
            turn[one], turn[other] = -place[other], place[one]
        return cls(count, turns, np.arange(operator.size).reshape(count, -1))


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
    matrix, shifts, places = graph.matrix, motions.components, motions.places
    # The blocks of the shifts add up to a Laplacian, weighted by the stiffness.
    laplacian = by_rows(sum(block_of(matrix, own) for own in places[:shifts]))
    labels, count = Graph(laplacian, graph.free[places].sum(axis=0) > 0).aggregates()
    del laplacian
    tentative, coarse = _tentative(motions, graph.free, labels, count)
    every = np.arange(matrix.height)
    steps = by_rows(picking(every, matrix.height, weights * graph.free))
    return by_rows(tentative - product(steps, matrix, by_rows(tentative))), coarse


def _tentative(motions: Motions, free: Array, labels: Array, count: int) -> tuple[Sparse, Motions]:
    """T, and the motions in its terms. The unknowns of an aggregate are numbered together."""
    shifts, turns = motions.components, len(motions.turns)
    width, summing = shifts + turns, picking(labels, count).T
    sizes = (summing @ np.ones(len(labels))).clip(1)
    values, coarse = np.zeros((len(free), width)), np.zeros((turns, width, count))
    for kind, own in enumerate(motions.places):
        values[own, :shifts] = np.arange(shifts) == kind
        for index, turn in enumerate(motions.turns[:, kind]):
            # Turning about the aggregate's own centre keeps the coarse basis well conditioned.
            if kind < shifts:
                coarse[index, kind] = summing @ turn / sizes
                offsets = turn - np.append(coarse[index, kind], 0)[labels]
                turn = np.where(np.abs(offsets) > 1e-12 * np.abs(turn), offsets, 0)
            values[own, shifts + index], coarse[index, shifts + index] = turn, 1
    owners = np.empty(len(free), np.int32)
    owners[motions.places] = labels
    rows, kinds = np.nonzero(values * (free & (owners != LOOSE))[:, None])
    entries = values[rows, kinds], (rows, owners[rows] * width + kinds)
    places = np.arange(count * width).reshape(count, width).T
    return scipy.sparse.csr_array(entries, (len(free), count * width)), Motions(
        shifts, coarse, places
    )
