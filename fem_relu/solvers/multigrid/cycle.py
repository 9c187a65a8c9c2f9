"""Algebraic multigrid, for coefficients that jump and domains that are cut."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import integration_edges
from fem_relu.assembly.stencil import Stencil
from fem_relu.expressions import Steps, walk
from fem_relu.memory import require_memory
from fem_relu.parallel import serial_blas
from fem_relu.solvers.inverses.direct import factor_sparse
from fem_relu.solvers.multigrid import kernels
from fem_relu.solvers.multigrid.coarsening import Graph, Motions, scalar_transfer, system_transfer
from fem_relu.solvers.multigrid.kernels import Rows
from fem_relu.solvers.multigrid.matrices import (
    by_bands,
    by_rows,
    entries,
    galerkin,
    over_rows,
    product,
    residual_of,
    restricted,
)
from fem_relu.solvers.multigrid.smoothers import (
    Smoother,
    chebyshev,
    incomplete_factors,
    jacobi_weights,
)
from fem_relu.solvers.settings import Inverse, UnsuitableError

COARSEST = 1500
STEPS = 2
DAMPING = (0.6, 0.5)
"""Of the step that smooths aggregates, on the finest level and below. With more, I - w D^-1 A can
be singular on a small inclusion, whose coarse functions then become dependent."""
BYTES_PER_NODE = 200
BYTES_PER_ENTRY = 50


@dataclass
class Level:
    """One cycle: smooth, correct from the next level, smooth."""

    matrix: Rows
    smooth: Smoother
    transfer: Rows
    width: int
    coarser: Inverse

    def __call__(self, load: Array) -> Array:
        guess = self.smooth(load, None)
        coarse = restricted(self.transfer, self.width, residual_of(self.matrix, load, guess))
        over_rows(kernels.prolong, self.transfer, self.coarser(coarse), guess)
        return self.smooth(load, guess)


def multigrid_inverse(operator: Operator, free: Array) -> Inverse:
    """One cycle on any mask of `free` coefficients: linear, and symmetric if the operator is."""
    if operator.size >= 2**31:
        raise UnsuitableError("it numbers its unknowns in 32 bits")
    factored = operator.space.degree > 1 or not operator.is_symmetric or _splits_cells(operator)
    motions = Motions.of(operator) if operator.components > 1 else None
    plan = Plan(operator.is_symmetric, factored)
    with serial_blas():
        cycle = plan.cycle(_finest(operator, factored), free.flatten(), motions, depth=0)
    return lambda residual: cycle(np.ravel(residual)).reshape(residual.shape)


def _splits_cells(operator: Operator) -> bool:
    """Whether an image is finer than the grid. Functions are nearly equal on a cell's sliver."""
    nodes = walk(*(term.coefficient for term in operator.terms))
    images = [node for node in nodes if isinstance(node, Steps)]
    return any(len(integration_edges(axis, images)) > len(axis.knots) for axis in operator.space)


def _finest(operator: Operator, factored: bool) -> Rows:
    if factored or operator.components > 1 or operator.space.periodic:
        links = operator.neighbours * operator.components
        require_memory(BYTES_PER_ENTRY * operator.size * links, "multigrid")
        return by_rows(operator.to_sparse())
    require_memory(BYTES_PER_NODE * operator.size, "multigrid")
    part = operator.blocks[0, 0][0]
    return by_bands(part if isinstance(part, Stencil) else Stencil(operator.space, operator.terms))


@dataclass(frozen=True)
class Plan:
    """What is the same on all levels."""

    symmetric: bool
    factored: bool
    """Whether Jacobi's method is too weak a smoother: at a high degree, say, or with convection."""

    def cycle(self, matrix: Rows, free: Array, motions: Motions | None, depth: int) -> Inverse:
        graph = Graph(matrix, free)
        if (count := np.count_nonzero(free)) <= COARSEST:
            return _exact(graph)
        weights = jacobi_weights(graph, tight=motions is not None)
        if self.factored and (depth == 0 or not self.symmetric):
            smooth = incomplete_factors(graph, self.symmetric)
        else:
            smooth = chebyshev(graph, weights, STEPS)
        if motions is None:
            sparse = scalar_transfer(graph, DAMPING[depth > 0])
        else:
            sparse, motions = system_transfer(graph, motions, 1.5 * weights)
        transfer, width = by_rows(sparse), sparse.shape[1]
        del graph, sparse
        if not width:
            return lambda load: smooth(load, smooth(load, None))
        if width > 0.9 * count:
            raise UnsuitableError("it found no coarser level")
        coarse = galerkin(matrix, free, transfer, width)
        rows = by_rows(coarse)
        once = self.cycle(rows, coarse.diagonal() != 0, motions, depth + 1)

        def twice(load: Array) -> Array:
            guess = once(load)
            return guess + once(residual_of(rows, load, guess))

        # A second visit keeps the count from growing with the depth, and is cheap on a small level.
        cheap = width > COARSEST and 3 * entries(rows) < entries(matrix)
        return Level(matrix, smooth, transfer, width, twice if cheap else once)


def _exact(graph: Graph) -> Inverse:
    size, unknowns = graph.matrix.size, np.flatnonzero(graph.diagonal)
    if not len(unknowns):
        return np.zeros_like
    scale = np.abs(graph.diagonal[unknowns]) ** -0.5
    picks = scipy.sparse.csr_array((scale, (unknowns, np.arange(len(scale)))), (size, len(scale)))
    block = picks.T @ product(graph.matrix, picks, graph.free)
    # The motions of a thin aggregate can be dependent, which a shift of round-off size hides.
    solve = factor_sparse(block + 1e-14 * scipy.sparse.eye_array(len(scale)))

    def inverse(load: Array) -> Array:
        solution = np.zeros(size)
        solution[unknowns] = scale * solve(scale * load[unknowns])
        return solution

    return inverse
