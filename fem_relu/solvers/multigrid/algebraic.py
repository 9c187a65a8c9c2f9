"""Algebraic multigrid, for coefficients that jump and domains that are cut."""

from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import integration_edges
from fem_relu.expressions import Steps, walk
from fem_relu.memory import require_memory
from fem_relu.parallel import serial_blas
from fem_relu.solvers.multigrid.aggregation import Graph, Motions, scalar_transfer, system_transfer
from fem_relu.solvers.multigrid.bands import by_bands
from fem_relu.solvers.multigrid.cycle import Cycle, coarsest_inverse
from fem_relu.solvers.multigrid.matrices import NONE, by_rows, residual_of
from fem_relu.solvers.multigrid.products import product, transposed
from fem_relu.solvers.multigrid.smoothers import chebyshev, incomplete_factors, jacobi_weights
from fem_relu.solvers.multigrid.storage import Stored
from fem_relu.solvers.settings import Inverse, UnsuitableError

COARSEST = 1500
STEPS = 2
DAMPING = (0.6, 0.5)
"""Of the step that smooths aggregates, on the finest level and below. With more, I - w D^-1 A can
be singular on a small inclusion, whose coarse functions then become dependent."""
ROUNDING = 1e-14
"""The motions of a thin aggregate can be dependent, which a shift of this size hides."""
BYTES_PER_UNKNOWN = 200


def multigrid_inverse(operator: Operator, free: Array) -> Inverse:
    """One cycle on any mask of `free` coefficients: linear, and symmetric if the operator is."""
    require_memory(BYTES_PER_UNKNOWN * operator.size * operator.components, "multigrid")
    factored = operator.space.degree > 1 or not operator.is_symmetric or _splits_cells(operator)
    motions = Motions.of(operator) if operator.components > 1 else None
    plan = Plan(operator.is_symmetric, factored)
    with serial_blas():
        cycle = plan.cycle(by_bands(operator), free.flatten(), motions, depth=0)
    return lambda residual: cycle(np.ravel(residual)).reshape(residual.shape)


def _splits_cells(operator: Operator) -> bool:
    """Whether an image is finer than the grid. Functions are nearly equal on a cell's sliver."""
    nodes = walk(*(term.coefficient for term in operator.terms))
    images = [node for node in nodes if isinstance(node, Steps)]
    return any(len(integration_edges(axis, images)) > len(axis.knots) for axis in operator.space)


@dataclass(frozen=True)
class Plan:
    """What is the same on all levels."""

    symmetric: bool
    factored: bool
    """Whether Jacobi's method is too weak a smoother: at a high degree, say, or with convection."""

    def cycle(self, matrix: Stored, free: Array, motions: Motions | None, depth: int) -> Inverse:
        graph = Graph(matrix, free)
        if (count := np.count_nonzero(free)) <= COARSEST:
            return coarsest_inverse(matrix, graph.diagonal, ROUNDING)
        weights = jacobi_weights(graph, tight=motions is not None)
        if self.factored and (depth == 0 or not self.symmetric):
            smooth = incomplete_factors(graph, self.symmetric)
        else:
            smooth = chebyshev(matrix, weights, STEPS)
        if motions is None:
            prolongation = scalar_transfer(graph, DAMPING[depth > 0])
        else:
            prolongation, motions = system_transfer(graph, motions, 1.5 * weights)
        del graph, weights
        if not prolongation.width:
            return lambda load: smooth(load, smooth(load, None))
        if prolongation.width > 0.9 * count:
            raise UnsuitableError("it found no coarser level")
        restriction = transposed(prolongation)
        galerkin = product(restriction, matrix, prolongation, len(motions.places) if motions else 1)
        coarse = by_rows(galerkin)
        once = self.cycle(coarse, galerkin.diagonal() != 0, motions, depth + 1)

        def twice(load: Array) -> Array:
            guess = once(load)
            return guess + once(residual_of(coarse, load, guess))

        # A second visit keeps the count from growing with the depth, and is cheap on a small level.
        cheap = coarse.height > COARSEST and 3 * coarse.entries < matrix.entries
        return Cycle(matrix, smooth, prolongation, restriction, twice if cheap else once, NONE)
