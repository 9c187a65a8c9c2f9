"""Fields on sides of no area: the centre of a disc, the tip of a wedge, the axis r = 0.

A whole row of functions meets in such a point. The energy keeps their coefficients equal only up
to the error of the grid, and the gradient there is 0 / 0.
"""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.basis import Spline
from fem_relu.expressions import Expression, Points, Program, substitute, walk

ON_SIDE, INSET, FAR = 1e-7, 1e-4, 0.5
"""Distances from the side, in cells."""
JUMP = 0.25
"""A row that spans this share of a spline's range is a true jump, as between two held edges."""


def single_valued(mesh: Mesh, expression: Expression, spread: float | None = None) -> Expression:
    """The expression, with each spline of the mesh given one value at each collapsed point.

    `spread` is the range of a spline of which this process holds only a part.
    """
    if not any(mesh.domain.collapsed_sides.values()):
        return expression
    tied: dict[Expression, Expression] = {}
    for node in walk(expression):
        if isinstance(node, Spline) and node.space is mesh.space:
            coefficients = _tied(mesh, node.coefficients.copy(), spread)
            if not np.array_equal(coefficients, node.coefficients):
                tied[node] = Spline(node.space, coefficients, node.orders)
    return substitute(expression, tied)


def _tied(mesh: Mesh, coefficients: Array, spread: float | None) -> Array:
    spread = np.ptp(coefficients[mesh.active]) if spread is None else spread
    for label, merged in mesh.domain.collapsed_sides.items():
        index, side = mesh.domain.sides[label]
        layer = (*[slice(None)] * index, slice(-1, None) if side > 0 else slice(1))
        row, active = coefficients[layer], mesh.active[layer]
        low = row.min(merged, where=active, initial=np.inf, keepdims=True)
        high = row.max(merged, where=active, initial=-np.inf, keepdims=True)
        shares = active / active.sum(merged, keepdims=True).clip(1)
        loose = active & (high > low) & (high - low < JUMP * spread)
        row[...] = np.where(loose, (row * shares).sum(merged, keepdims=True), row)
    return coefficients


def with_limits(mesh: Mesh, expression: Expression, points: Points, values: Array) -> Array:
    """The values, with those on a collapsed side replaced by the mean limit from all directions."""
    splines = [node for node in walk(expression) if isinstance(node, Spline)]
    has_slopes = any(any(spline.orders) for spline in splines)
    done = np.zeros((), bool)
    # Where sides meet, as at the centre of a ball, the one that collapses most decides.
    for label, merged in sorted(mesh.domain.collapsed_sides.items(), key=lambda own: -len(own[1])):
        index, side = mesh.domain.sides[label]
        axis = mesh.space.axes[index]
        end, step = (axis.end, -axis.widths[-1]) if side > 0 else (axis.start, axis.widths[0])
        doubtful = True if has_slopes and merged else ~np.isfinite(values)
        chosen = doubtful & ~done & (np.abs(points[axis.name] - end) <= ON_SIDE * abs(step))
        if splines and (chosen := np.broadcast_to(chosen, values.shape)).any():
            own = {name: np.broadcast_to(x, values.shape)[chosen] for name, x in points.items()}
            near, twice, far = (
                _around(mesh, expression, {**own, axis.name: np.array(end + cells * step)}, merged)
                for cells in (INSET, 2 * INSET, FAR)
            )
            has_limit = np.abs(near[0]) <= 100 * far[1]
            values, done = values.copy(), done | chosen
            values[chosen] = np.where(has_limit | has_slopes, 2 * near[0] - twice[0], np.nan)
    return values


def _around(
    mesh: Mesh, expression: Expression, places: dict[str, Array], merged: tuple[int, ...]
) -> tuple[Array, Array]:
    """The mean over the merged axes at each place, and the largest size."""
    grid = {name: np.reshape(x, (-1, *[1] * len(merged))) for name, x in places.items()}
    weights = np.ones(())
    for position, index in enumerate(merged):
        axis, shape = mesh.space.axes[index], (-1, *[1] * (len(merged) - position - 1))
        nodes, shares = np.polynomial.legendre.leggauss(axis.degree + 1)
        inner = axis.knots[:-1, None] + np.outer(axis.widths, (1 + nodes) / 2)
        grid[axis.name] = inner.reshape(shape)
        weights = weights * np.outer(axis.widths, shares).reshape(shape)
    values, inside = Program([expression, mesh.inside])(Points(grid))
    values, weights = np.broadcast_arrays(np.where(inside > 0, values, 0), weights * inside)
    over = tuple(range(1, 1 + len(merged)))
    total = weights.sum(over).clip(1e-300)
    return (values * weights).sum(over) / total, np.abs(values).max(over)
