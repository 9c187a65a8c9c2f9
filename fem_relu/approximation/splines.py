"""Approximation by powers of ReLU: interpolation, and Bessi's ReLU-Hinge construction."""

from functools import partial
from itertools import product

import numpy as np
import scipy.sparse

from fem_relu.approximation.banded import solve_banded_along
from fem_relu.approximation.functions import Function
from fem_relu.approximation.samples import Samples, require_finite
from fem_relu.arrays import Array, Sparse
from fem_relu.basis import Axis, Space, Spline, apply
from fem_relu.basis.scattered import KERNEL_POINTS, interpolate_compiled
from fem_relu.basis.tensor import from_rows, open_grid, solve_along
from fem_relu.errors import InputError
from fem_relu.expressions import derivative, evaluate, symbol
from fem_relu.expressions.jumps import find_jumps

STENCIL = 5
"""Slopes that no formula gives come from the polynomial through this many values."""
STENCIL_STEP = 1 / 64


def interpolating_axis(x: Array, degree: int, name: str) -> Axis:
    """The ReLU^k functions with one unit for each position, by the not-a-knot rule.

    The knots are the positions at odd degree and their midpoints at even degree, less the
    k // 2 inner ones nearest each end. That keeps the order k + 1 with no data but the values.
    """
    if degree == 1:
        return Axis(x, name=name)
    frame = Axis(x[[0, -1]], degree, name=name)
    if len(x) < frame.size:
        raise InputError(f"degree: {degree} needs {frame.size} points along {name}, not {len(x)}")
    candidates = x[1:-1] if frame.degree % 2 else x[:-1] + np.diff(x) / 2
    left_out = frame.degree // 2
    return frame.changed(np.concatenate([x[:1], candidates[left_out:-left_out], x[-1:]]))


def relu_interpolant(samples: Samples, degree: int) -> Spline:
    """The sum of products of ReLU^k that takes the sampled values."""
    axes = [interpolating_axis(x, degree, name) for name, x in samples.positions.items()]
    values = samples.values
    if degree > 1:
        for index, (axis, x) in enumerate(zip(axes, samples.positions.values(), strict=True)):
            if len(x) < KERNEL_POINTS:
                values = solve_banded_along(axis.matrix(x), values, index)
            else:
                values = solve_along(partial(interpolate_compiled, axis, x), values, index)
    return Spline(Space(axes), np.ascontiguousarray(values))


def hinge_approximant(samples: Samples, function: Function | None) -> Spline:
    """Proposition 2.5: S' is the ReLU interpolant of f', and S = f at the upper end.

    In d dimensions that is done along each axis in turn. So the data along an axis are the slopes
    at its n + 1 points and then the value at its end, and the array holds their tensor product.
    """
    axes = list(samples.space)
    if function is None:
        array = apply([_slopes_from_samples(axis.knots) for axis in axes], samples.values)
    elif function.expression is None:
        positions, matrices = zip(*map(_slopes_from_calls, axes), strict=True)
        array = apply(matrices, function.on_grid(positions))
    else:
        array = _exact_slopes(function, axes)
    for index, axis in enumerate(axes):
        # Quadratic B-splines have c[i + 1] - c[i] = S'(x_i) times the integral of hat i.
        steps = np.moveaxis(array, index, -1) * np.append(-axis.integrals, 1)
        array = np.moveaxis(np.cumsum(steps[..., ::-1], axis=-1)[..., ::-1], -1, index)
    return Spline(Space([axis.changed(degree=2) for axis in axes]), np.ascontiguousarray(array))


def _exact_slopes(function: Function, axes: list[Axis]) -> Array:
    assert function.expression is not None
    jumps = find_jumps([function.expression], function.box, kinks=False)
    for name, planes in jumps.planes.items():
        for position in planes:
            _require_continuous(function, axes, name, position)
    array = np.empty([axis.size + 1 for axis in axes])
    for sloped in product([False, True], repeat=len(axes)):
        expression = function.expression
        for axis, slope in zip(axes, sloped, strict=True):
            expression = derivative(expression, symbol(axis.name)) if slope else expression
        positions = [a.knots if s else a.knots[-1:] for a, s in zip(axes, sloped, strict=True)]
        points = function.points(open_grid(positions))
        values = evaluate(expression, points)
        require_finite(values, points, "basis: hinge needs finite slopes, but one")
        array[tuple(slice(-1) if slope else slice(-1, None) for slope in sloped)] = values
    return array


def _require_continuous(function: Function, axes: list[Axis], name: str, position: float) -> None:
    """Slopes say nothing of a jump, so the approximant would be off by it however fine."""
    index = list(function.box).index(name)
    positions = [axis.knots for axis in axes]
    positions[index] = position + axes[index].length * np.array([-2e-8, -1e-8, 1e-8, 2e-8])
    values = function.on_grid(positions)
    before, across, after = np.abs(np.diff(np.moveaxis(values, index, 0), axis=0))
    if (across > 100 * (before + after) + 1e-12 * np.abs(values).max()).any():
        raise InputError(f"basis: hinge needs a continuous function, not a jump at {position:g}")


def _slopes_from_samples(x: Array) -> Sparse:
    width = min(STENCIL, len(x))
    columns = np.clip(np.arange(len(x)) - width // 2, 0, len(x) - width)[:, None] + np.arange(width)
    return _slope_matrix(x, x, columns)


def _slopes_from_calls(axis: Axis) -> tuple[Array, Sparse]:
    """Positions close around each knot and inside the box, and the matrix for values there."""
    offsets = np.tile(np.arange(STENCIL) - STENCIL // 2, (axis.size, 1))
    offsets[0] += STENCIL // 2
    offsets[-1] -= STENCIL // 2
    steps = STENCIL_STEP * np.minimum(
        np.append(axis.widths, np.inf), np.append(np.inf, axis.widths)
    )
    positions = (axis.knots[:, None] + steps[:, None] * offsets).ravel()
    columns = np.arange(len(positions)).reshape(-1, STENCIL)
    return positions, _slope_matrix(axis.knots, positions, columns)


def _slope_matrix(x: Array, positions: Array, columns: Array) -> Sparse:
    """Row i gives the slope at x[i] from the values in columns[i]; a last row, the last value."""
    offsets = positions[columns] - x[:, None]
    scale = np.abs(offsets).max(axis=1, keepdims=True)
    powers = np.arange(columns.shape[1])[:, None]
    weights = np.linalg.solve((offsets / scale)[:, None] ** powers, 1.0 * (powers == 1))[..., 0]
    last = from_rows(np.ones((1, 1)), columns[-1:, -1:], len(positions))
    return scipy.sparse.vstack([from_rows(weights / scale, columns, len(positions)), last], "csr")
