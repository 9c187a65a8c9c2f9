"""Smoothed aggregation: coarse spaces that follow the material, not the grid.

Nodes are grouped along strong links only, so an inclusion keeps unknowns of its own until it has
shrunk to one, and stretched cells coarsen across their thin direction alone.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.basis.tensor import open_grid
from fem_relu.expressions import evaluate
from fem_relu.parallel import split
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.kernels import LOOSE, Rows
from fem_relu.solvers.multigrid.matrices import as_sparse, by_rows, over_rows, product

STRONG = 0.45
"""Just below the one half of a cube's corner links, which must count as strong."""
DOMINANT = 1.2
"""A row whose absolute sum is below this multiple of its diagonal is left to the smoother."""


class Graph:
    """A matrix on its free unknowns, with the measures of each row that decide what is strong."""

    def __init__(self, matrix: Rows, free: Array) -> None:
        self.matrix, self.free = matrix, free
        self.diagonal, self.sums, self.peaks = (np.zeros(matrix.size) for _ in range(3))
        over_rows(kernels.measure, matrix, free, self.diagonal, self.sums, self.peaks)

    def aggregates(self) -> tuple[Array, int]:
        """The aggregate of each node, and their number."""
        peaks = np.where(self.sums < DOMINANT * self.diagonal, 0, self.peaks)
        labels = np.full(self.matrix.size, LOOSE, np.int32)
        count = kernels.seed(self.matrix, peaks, STRONG, labels)
        # The second pass takes poor conductors that lie wholly among good ones.
        for _ in range(2):
            over_rows(kernels.attach, self.matrix, peaks, STRONG, labels.copy(), labels)
        alone = np.flatnonzero((labels == LOOSE) & (peaks > 0))
        labels[alone] = count + np.arange(len(alone))
        return labels, count + len(alone)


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


def _grouping(labels: Array, count: int, values: Array | None = None) -> Sparse:
    """The matrix with one entry, by default 1, in column labels[i] of row i."""
    members = labels != LOOSE
    starts = np.concatenate([[0], np.cumsum(members)])
    data = np.ones(starts[-1]) if values is None else values[members]
    return scipy.sparse.csr_array((data, labels[members], starts), (len(labels), count))


def scalar_transfer(graph: Graph, damping: float) -> Sparse:
    """P: the indicator of each aggregate, after one step of Jacobi's method along strong links."""
    plain = _grouping(*graph.aggregates())
    return product(graph.matrix, plain, graph.free, STRONG * graph.peaks**2, damping)


def system_transfer(graph: Graph, motions: Motions, weights: Array) -> tuple[Sparse, Motions]:
    """P = (I - weights A) T, where T holds the rigid motions of each aggregate of nodes."""
    matrix, shifts = as_sparse(graph.matrix, graph.matrix.size), motions.components
    turns, width, nodes = motions.turns.shape
    free = graph.free.reshape(width, nodes)
    # The blocks of the shifts add up to a Laplacian, weighted by the stiffness.
    blocks = [matrix[own, own] for own in split(width * nodes, width)[:shifts]]
    laplacian = by_rows(sum(blocks[1:], blocks[0]))
    labels, count = Graph(laplacian, free.sum(axis=0) > 0).aggregates()
    summing = _grouping(labels, count).T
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
        plain[row] = [_grouping(np.where(v != 0, labels, LOOSE), count, v) for v in values]
    tentative = scipy.sparse.block_array(plain, format="csr")
    image = product(graph.matrix, tentative, graph.free)
    image.data *= np.repeat(weights, np.diff(image.indptr))
    return tentative - image, Motions(shifts, coarse)
