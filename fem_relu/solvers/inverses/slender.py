"""A coarse correction for slender bodies, whose bending no solve by components can see.

Korn's constant grows with the square of the slenderness, but is small on a piece as long as it is
thick. So hats as wide as the body is thick hold all the slow motions, and are few.
"""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.operator import Operator
from fem_relu.basis import Axis, apply
from fem_relu.basis.tensor import kronecker
from fem_relu.expressions import ZERO, call, evaluate
from fem_relu.memory import require_memory
from fem_relu.solvers.inverses.direct import factor_sparse
from fem_relu.solvers.settings import Inverse

SLENDER = 4
"""The ratio of length to thickness from which the correction saves more than it costs."""


def extents(mesh: Mesh) -> Array:
    """The mean physical length of the lines along each axis."""
    points = mesh.domain.map.survey()
    stretches = [call("sqrt", sum(column**2, ZERO)) for column in mesh.domain.map.jacobian.T]
    lines = zip(stretches, mesh.space, strict=True)
    return np.array([evaluate(own, points).mean() * axis.length for own, axis in lines])


def is_slender(operator: Operator) -> bool:
    """Whether the unknown is a displacement, with components that couple, of a slender body."""
    coupled = any(row != column for row, column in operator.blocks)
    if not (coupled and operator.is_symmetric and operator.components == operator.space.dimension):
        return False
    lengths = extents(operator.mesh)
    return bool(lengths.max() > SLENDER * lengths.min())


def with_bending(operator: Operator, windows: Sequence[Sequence[slice]], fine: Inverse) -> Inverse:
    """fine + P (P^T A P)^-1 P^T, where `windows` hold each component's free coefficients."""
    lengths = extents(operator.mesh)
    counts = np.round(lengths / lengths.min()).astype(int)
    transfers = [
        list(map(_hats, operator.space, counts, window, strict=True)) for window in windows
    ]
    shapes = [[matrix.shape[1] for matrix in own] for own in transfers]
    sizes = np.prod(shapes, axis=1)
    require_memory(200 * sizes.sum() * operator.neighbours, "the coarse correction")
    indices = range(operator.components)
    matrix = scipy.sparse.block_array(
        [[_galerkin(operator, transfers, row, column) for column in indices] for row in indices]
    )
    scale = np.abs(matrix.diagonal()) ** -0.5
    unit = scipy.sparse.diags_array(scale)
    # A tiny shift lets a free body, whose matrix is singular, be factorised.
    solve = factor_sparse(unit @ matrix @ unit + 1e-11 * scipy.sparse.eye_array(len(scale)))
    restrictions = [[own.T.tocsr() for own in transfer] for transfer in transfers]

    def inverse(residual: Array) -> Array:
        load = np.concatenate(
            [part.ravel() for part in map(apply, restrictions, residual, strict=True)]
        )
        parts = np.split(scale * solve(scale * load), np.cumsum(sizes)[:-1])
        correction = fine(residual)
        for total, transfer, part, shape in zip(correction, transfers, parts, shapes, strict=True):
            total += apply(transfer, part.reshape(shape))
        return correction

    return inverse


def _hats(axis: Axis, cells: int, span: slice) -> Sparse:
    """The coefficients of the hats on about `cells` cells, or else all that are in `span`."""
    if 2 * cells > axis.cells and cells > 1:
        return scipy.sparse.eye_array(axis.size, format="csr")[:, span]
    knots = axis.knots[np.linspace(0, axis.cells, cells + 1).round().astype(int)]
    hats = Axis(knots, periodic=axis.periodic).matrix(axis.greville)
    is_free = np.zeros(axis.size, bool)
    is_free[span] = True
    kept = np.flatnonzero(abs(hats).T @ ~is_free < 1e-9)
    return hats[:, kept] if kept.size else _hats(axis, 2 * cells, span)


def _galerkin(
    operator: Operator, transfers: Sequence[Sequence[Sparse]], row: int, column: int
) -> Sparse | None:
    """One block of P^T A P, axis by axis where the block is a sum of Kronecker products."""
    left, right, products = transfers[row], transfers[column], []
    for part in operator.blocks.get((row, column), []):
        if isinstance(part, KroneckerSum):
            for factors in part.products:
                lines = zip(left, factors, right, strict=True)
                products.append(kronecker([p.T @ own @ q for p, own, q in lines]))
        else:
            products.append(kronecker(left).T @ (part.to_sparse() @ kronecker(right)))
    return sum(products[1:], products[0]) if products else None
