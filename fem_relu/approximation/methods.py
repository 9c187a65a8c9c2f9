"""Approximate and integrate with a basis chosen by name."""

from collections.abc import Callable, Sequence
from functools import partial

from fem_relu.approximation.activations import ACTIVATIONS
from fem_relu.approximation.banded import solve_banded_along
from fem_relu.approximation.expansion import Expansion
from fem_relu.approximation.functions import BoxLike, Function, PointsLike, by_axis, require_room
from fem_relu.approximation.local_bases import (
    ActivationBasis,
    HeavisideBasis,
    LocalBasis,
    SoftSwishOperatorBasis,
)
from fem_relu.approximation.samples import Samples
from fem_relu.approximation.sources import Source, resolve
from fem_relu.approximation.splines import hinge_approximant, interpolating_axis, relu_interpolant
from fem_relu.arrays import Array
from fem_relu.basis import Axis, Spline
from fem_relu.basis.tensor import outer
from fem_relu.errors import InputError, suggestion

type Approximant = Spline | Expansion
"""Both are called with one array for each axis, and have `integral()` and `space`."""

_LOCAL_BASES: dict[str, Callable[[Axis], LocalBasis]] = {
    "heaviside": HeavisideBasis,
    **{name: partial(ActivationBasis, activation=unit) for name, unit in ACTIVATIONS.items()},
    "softswish-operator": SoftSwishOperatorBasis,
    **{
        f"paper-{name}": partial(ActivationBasis, activation=unit, paper=True)
        for name, unit in ACTIVATIONS.items()
    },
}
BASES = ("relu", "hinge", *_LOCAL_BASES)


def approximate(
    source: Source,
    box: BoxLike | None = None,
    cells: int | Sequence[int] | None = None,
    *,
    basis: str = "relu",
    degree: int = 1,
    points: str | PointsLike | None = None,
) -> Approximant:
    """Approximate a formula, a callable, an array of values, `Samples` or a file of them.

    A function is sampled at cells + 1 `points` along each axis of the box, "equispaced" or
    "chebyshev", or else at the given positions. `basis` is one of `BASES`, and `degree` is the
    power of ReLU.

    >>> runge = approximate("1/(1 + 25*x^2)", (-1, 1), cells=200, degree=3)
    >>> print(f"{runge(0.123):.6f}")
    0.725571
    >>> print(approximate([4, 0, 1], points=[2, 0, 1])(1.5))
    2.5
    """
    return fit(*resolve(source, box, cells, points), basis, degree)


def fit(samples: Samples, function: Function | None, basis: str, degree: int) -> Approximant:
    _check_basis(basis, degree)
    if basis == "hinge":
        return hinge_approximant(samples, function)
    if basis == "relu":
        return relu_interpolant(samples, degree)
    return Expansion.fitting(list(map(_LOCAL_BASES[basis], samples.space)), samples.values)


def integrate(
    source: Source,
    box: BoxLike | None = None,
    cells: int | Sequence[int] | None = None,
    *,
    basis: str = "relu",
    degree: int = 1,
    points: str | PointsLike | None = None,
) -> float:
    """The exact integral of `approximate(...)`. For ReLU that is the trapezoidal rule.

    >>> print(f"{integrate('exp(-x^2)', cells=10):.14f}")
    0.74621079613175
    """
    return approximate(source, box, cells, basis=basis, degree=degree, points=points).integral()


def quadrature_weights(points: PointsLike, *, basis: str = "relu", degree: int = 1) -> Array:
    """w such that `integrate` gives sum w f, on the grid of increasing positions along each axis.

    >>> quadrature_weights([0, 3, 6], degree=2).round(12)
    array([1., 4., 1.])
    """
    _check_basis(basis, degree)
    if basis == "hinge":
        raise InputError("basis: the hinge rule weighs slopes, not values; use integrate")
    grid = [Axis(x, name=name) for name, x in by_axis(points, "points").items()]
    require_room([axis.size for axis in grid])
    rules = []
    for nodes in grid:
        if basis == "relu":
            axis = interpolating_axis(nodes.knots, degree, nodes.name)
            matrix, integrals = axis.matrix(nodes.knots), axis.integrals
        else:
            functions = _LOCAL_BASES[basis](nodes)
            matrix, integrals = functions.collocation, functions.integrals
        rules.append(integrals if matrix is None else solve_banded_along(matrix.T, integrals, 0))
    return outer(rules)


def _check_basis(basis: str, degree: int) -> None:
    if basis not in BASES:
        raise InputError(f"basis: unknown name {basis!r}; {suggestion(basis, BASES)}")
    if basis != "relu" and degree != 1:
        raise InputError(f"degree: is the power of ReLU, and has no effect on the basis {basis!r}")
