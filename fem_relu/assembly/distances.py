"""The distance from a spline to a function that separates, without visiting each Gauss point."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.basis import Spline, along
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.basis.tensor import outer
from fem_relu.expressions import ONE, Expression, Points, Program, derivative, symbol
from fem_relu.expressions.separation import separate

WORTHWHILE_SIZE = 2**14


def separable_distances(mesh: Mesh, spline: Spline, exact: Expression) -> dict[str, float] | None:
    """The L2 norms of spline - exact and of its gradient; None where this way does not apply.

    Expanding the square would cancel. So each factor f of `exact` is split into its interpolant
    and a remainder, and the remainders join the axis's basis. In that larger basis the difference
    has small coefficients, and its norm is a Kronecker product of Gram matrices.
    """
    space = mesh.space
    plain = mesh.kept is None and mesh.domain.map.is_identity and mesh.domain.volume is ONE
    if not plain or space.size < WORTHWHILE_SIZE or space.dimension == 1:
        return None
    quadrature = Quadrature.for_factors(space, mesh.volume, [exact], extra=1)
    if (products := separate(exact, quadrature.samples)) is None:
        return None
    axes = [
        _enlarged(rule, [product.factors.get(rule.axis.name, ONE) for product in products])
        for rule in quadrature.rules
    ]
    difference = np.pad(spline.coefficients, (0, len(products)))
    for index, product in enumerate(products):
        first, *others = (columns[:, index] for columns, _, _ in axes)
        difference -= outer([product.scale * first, *others])
    values, slopes = difference, None
    for index, (_, mass, stiffness) in enumerate(axes):
        own = along(stiffness, values, index)
        slopes = own if slopes is None else own + along(mass, slopes, index)
        values = along(mass, values, index)
    assert slopes is not None
    squares = {"l2": (difference * values).sum(), "h1": (difference * slopes).sum()}
    if not np.isfinite(list(squares.values())).all():
        return None
    return {kind: float(abs(square)) ** 0.5 for kind, square in squares.items()}


def _enlarged(rule: Rule, factors: Sequence[Expression]) -> tuple[Array, Matrix, Matrix]:
    """The factors' coefficients in the enlarged basis, and its mass and stiffness matrices."""
    axis = rule.axis

    def sampled(functions: Sequence[Expression], positions: Array) -> Array:
        columns = Program(functions)(Points({axis.name: positions}))
        return np.stack(np.broadcast_arrays(positions, *columns)[1:], axis=1)

    interpolants = axis.interpolate(sampled(factors, axis.greville))
    slopes = [derivative(factor, symbol(axis.name)) for factor in factors]
    grams = []
    for order, functions in enumerate([factors, slopes]):
        basis = rule.whole_basis(order)
        remainders = sampled(functions, rule.samples) - basis @ interpolants
        enlarged = scipy.sparse.hstack([basis, remainders], format="csr")
        grams.append(BandMatrix(enlarged.T @ (enlarged * rule.weights[:, None])))
    return np.vstack([interpolants, np.eye(len(factors))]), grams[0], grams[1]
