"""The distance from a spline to a function of low rank, without visiting each Gauss point.

Expanding the square would cancel. So each factor of the function is split into its interpolant and
a remainder, and the remainders join the axis's basis. In that larger basis the difference has small
coefficients, and its norm is a Kronecker product of Gram matrices.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.polynomial import chebyshev

from fem_relu.arrays import Array, Matrix
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.basis import Axis, Spline, along, apply
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.expressions import ONE, Expression, Points, Program, derivative, evaluate, symbol
from fem_relu.expressions.separation import Sum, separate

WORTHWHILE_SIZE = 2**14
SERIES_LENGTHS = (12, 20, 32, 56, 96)
NEGLIGIBLE = 1e-14
"""A series has converged when its last coefficients are below this share of its largest."""
FAITHFUL = 1e-4
"""A series may miss its function by this share of the mean distance that it is used to measure."""


class LowRank(NamedTuple):
    """sum core[i, j, ...] f_i(x) g_j(y) ...

    `factors[axis](positions, order)` gives a derivative of that axis's functions, in columns.
    """

    core: Array
    factors: Sequence[Callable[[Array, int], Array]]


def distances(mesh: Mesh, spline: Spline, exact: Expression) -> dict[str, float] | None:
    """The L2 norms of spline - exact and of its gradient; None where this way does not apply.

    It applies on a plain box, if `exact` separates or is smooth enough for a Chebyshev series.
    """
    space = mesh.space
    plain = mesh.kept is None and mesh.domain.map.is_identity and mesh.domain.volume is ONE
    if not plain or space.size < WORTHWHILE_SIZE or space.dimension == 1:
        return None
    # A rank's share of an axis has Greville points beyond its ends.
    if any(axis.share < 1 for axis in space) or not exact.names <= set(space.names):
        return None
    quadrature = Quadrature.for_factors(space, mesh.volume, [exact], extra=1)
    if (products := separate(exact, quadrature.samples)) is not None:
        return _between(spline, _of_products(space.names, products), quadrature.rules)
    if (series := _series(mesh, exact)) is None:
        return None
    # The series' own points may have stepped over something narrow, so look in every cell.
    spots = [axis.knots[:-1] + 0.4 * axis.widths for axis in space]
    columns = [factor(x, 0) for factor, x in zip(series.factors, spots, strict=True)]
    miss = np.abs(apply(columns, series.core) - evaluate(exact, mesh.grid(spots))).max()
    found = _between(spline, series, quadrature.rules)
    volume = prod(axis.length for axis in space)
    return found if found and miss * volume**0.5 <= FAITHFUL * found["l2"] else None


def _of_products(names: Sequence[str], products: Sum) -> LowRank:
    def columns(name: str, positions: Array, order: int) -> Array:
        factors = [product.factors.get(name, ONE) for product in products]
        functions = [derivative(own, symbol(name)) for own in factors] if order else factors
        values = Program(functions)(Points({name: positions}))
        return np.stack(np.broadcast_arrays(positions, *values)[1:], axis=1)

    core = np.zeros([len(products)] * len(names))
    np.fill_diagonal(core, [product.scale for product in products])
    return LowRank(core, [partial(columns, name) for name in names])


def _series(mesh: Mesh, function: Expression) -> LowRank | None:
    """The Chebyshev series, if it converges on fewer points than the mesh has functions."""
    space = mesh.space
    for length in [own for own in SERIES_LENGTHS if own**space.dimension <= space.size]:
        nodes = chebyshev.chebpts1(length)
        grid = mesh.grid([axis.start + axis.length * (nodes + 1) / 2 for axis in space])
        if not np.isfinite(values := evaluate(function, grid)).all():
            return None
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, length - 1))
        core = apply([to_series] * space.dimension, values)
        tail = max(np.abs(core.take([-2, -1], index)).max() for index in range(core.ndim))
        if tail < NEGLIGIBLE * np.abs(core).max():
            return _compressed(space.axes, core)
    return None


def _compressed(axes: Sequence[Axis], core: Array) -> LowRank:
    """A Chebyshev series in the few combinations of polynomials that matter along each axis."""

    def columns(axis: Axis, series: Array, positions: Array, order: int) -> Array:
        series = chebyshev.chebder(series, order, 2 / axis.length)
        places = 2 * (positions - axis.start) / axis.length - 1
        return chebyshev.chebvander(places, len(series) - 1) @ series

    factors = []
    for index, axis in enumerate(axes):
        unfolded = np.moveaxis(core, index, -1).reshape(-1, core.shape[index])
        _, sizes, rows = np.linalg.svd(np.linalg.qr(unfolded, "r"), full_matrices=False)
        rows = rows[sizes > NEGLIGIBLE / 10 * sizes[0]]
        core = along(rows, core, index)
        factors.append(partial(columns, axis, rows.T))
    return LowRank(core, factors)


def _between(spline: Spline, function: LowRank, rules: Sequence[Rule]) -> dict[str, float] | None:
    columns, masses, stiffnesses = zip(
        *map(_enlarged, rules, function.factors, strict=True), strict=True
    )
    difference = apply(columns, function.core)
    difference[tuple(map(slice, spline.space.shape))] -= spline.coefficients
    values, slopes = along(masses[0], difference, 0), along(stiffnesses[0], difference, 0)
    for index in range(1, difference.ndim):
        slopes = along(stiffnesses[index], values, index) + along(masses[index], slopes, index)
        values = along(masses[index], values, index)
    squares = {"l2": (difference * values).sum(), "h1": (difference * slopes).sum()}
    if not np.isfinite(list(squares.values())).all():
        return None
    return {kind: float(abs(square)) ** 0.5 for kind, square in squares.items()}


def _enlarged(rule: Rule, factors: Callable[[Array, int], Array]) -> tuple[Array, Matrix, Matrix]:
    """The factors' coefficients in the enlarged basis, and its mass and stiffness matrices."""
    interpolants = rule.axis.interpolate(factors(rule.axis.greville, 0))
    grams = []
    for order in (0, 1):
        basis = rule.whole_basis(order)
        remainders = factors(rule.samples, order) - basis @ interpolants
        enlarged = scipy.sparse.hstack([basis, remainders], format="csr")
        grams.append(BandMatrix(enlarged.T @ (enlarged * rule.weights[:, None])))
    return np.vstack([interpolants, np.eye(interpolants.shape[1])]), grams[0], grams[1]
