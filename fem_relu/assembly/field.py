"""A function on a mesh, in physical coordinates."""

from collections.abc import Mapping, Sequence
from math import hypot
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.assembly.collapse import single_valued, with_limits
from fem_relu.assembly.distances import distances
from fem_relu.assembly.extremes import maximum
from fem_relu.assembly.forms import Measure, dx
from fem_relu.assembly.loads import integrate
from fem_relu.assembly.mesh import Mesh
from fem_relu.basis import Spline
from fem_relu.errors import InputError, describe_point
from fem_relu.expressions import ZERO, Algebra, Expression, Operation, Points, evaluate
from fem_relu.expressions.jumps import cut_at_jumps

NORMS = ("l2", "h1", "max")


class Field(Algebra):
    """A solution, or any expression in solutions. It can be a coefficient of another form."""

    def __init__(self, mesh: Mesh, expression: Any, name: str = "u") -> None:
        self.mesh, self.name = mesh, name
        self.expression = single_valued(mesh, mesh.domain.formula(expression))

    def __repr__(self) -> str:
        return f"Field {self.name}({', '.join(self.mesh.domain.physical)}) on {self.mesh.space}"

    def as_expression(self) -> Expression:
        return self.expression

    def __call__(self, *coordinates: ArrayLike, outside: float | None = None) -> Array:
        """The values at physical points, given as arrays that broadcast.

        A point that is not in the domain is an error, unless `outside` gives a value for it.
        """
        points, inside = self.mesh.locate(coordinates)
        if inside.all():
            return self.in_box(points)[()]
        if outside is None:
            given = Points(dict(zip(self.mesh.domain.physical, coordinates, strict=True)))
            first = int(np.broadcast_to(inside, given.shape).argmin())
            raise InputError(f"the point {describe_point(given.at(first))} is outside the domain")
        return np.where(inside, self.in_box(points), outside)[()]

    def in_box(self, points: Points) -> Array:
        """The values at points given in the box's coordinates."""
        values = evaluate(self.expression, points)
        return with_limits(self.mesh, self.expression, points, values)

    def derivative(self, name: str, order: int = 1) -> Field:
        """A derivative along a physical coordinate."""
        domain, expression = self.mesh.domain, self.expression
        if name not in domain.variables:
            raise InputError(f"{name!r} is not one of the coordinates {', '.join(domain.physical)}")
        for _ in range(order):
            expression = domain.diff(expression, name)
        return Field(self.mesh, expression, f"{self.name}_{name * order}")

    def gradient(self) -> list[Field]:
        return [self.derivative(name) for name in self.mesh.domain.physical]

    def integral(self, measure: Measure = dx) -> float:
        domain = self.mesh.domain
        integrand = cut_at_jumps(self.expression, domain.bounds)
        condition = cut_at_jumps(domain.formula(measure.where), domain.bounds)
        return integrate(self.mesh, [integrand], measure(where=condition))[0]

    def max(self) -> float:
        return maximum(self.mesh, self.expression)

    def min(self) -> float:
        return 0.0 - maximum(self.mesh, self.expression, sign=-1)

    def error(self, exact: Any, norm: str = "l2") -> float:
        """The distance to `exact`: "l2", "h1" (of the gradient alone) or "max"."""
        difference = self.expression - self.mesh.domain.formula(exact)
        return norms(self.mesh, [difference], [norm])[norm]

    @property
    def spline(self) -> Spline:
        """The spline on the box that a solved field is."""
        if not isinstance(self.expression, Spline):
            raise InputError(f"{self.name} is derived from a spline, but is not one itself")
        return self.expression

    def relu_weights(self) -> Array:
        return self.spline.relu_weights()

    def plot(self, *, at: Mapping[str, float] | None = None) -> Any:
        """A Matplotlib figure. `at`, such as {"z": 0.5}, slices axes of the box."""
        from fem_relu.export.pictures import plot_field

        return plot_field(self, at=at)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()


class VectorField(tuple[Field, ...]):
    """Several fields on one mesh. Calling it stacks their values along a new first axis."""

    def __call__(self, *coordinates: ArrayLike, outside: float | None = None) -> Array:
        return np.stack([part(*coordinates, outside=outside) for part in self])

    def plot(self, *, at: Mapping[str, float] | None = None) -> Any:
        """A Matplotlib figure. `at`, such as {"z": 0.5}, slices axes of the box."""
        from fem_relu.export.pictures import plot_field

        return plot_field(self, at=at)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()


def norms(
    mesh: Mesh, components: Sequence[Expression], kinds: Sequence[str] = NORMS
) -> dict[str, float]:
    """Norms of a scalar or a vector, as true integrals. "h1" is the L2 norm of the gradient."""
    if unknown := set(kinds) - set(NORMS):
        raise InputError(f"unknown norm {unknown.pop()!r}; choose from {', '.join(NORMS)}")
    components = [single_valued(mesh, part) for part in components]
    square = sum((part**2 for part in components), ZERO)
    found = {}
    if integrals := [kind for kind in kinds if kind != "max"]:
        found = _by_axes(mesh, components) or _by_points(mesh, components, square, integrals)
    if "max" in kinds:
        found["max"] = maximum(mesh, square, digits=2) ** 0.5
    return found


def _by_axes(mesh: Mesh, components: Sequence[Expression]) -> dict[str, float] | None:
    """Both integral norms, if each component is a spline less a function of low rank."""
    found = []
    for part in components:
        is_difference = isinstance(part, Operation) and part.name == "-"
        spline, exact = part.operands if is_difference else (part, ZERO)
        if not isinstance(spline, Spline) or spline.space is not mesh.space or any(spline.orders):
            return None
        if (own := distances(mesh, spline, exact)) is None:
            return None
        found.append(own)
    return {kind: hypot(*(own[kind] for own in found)) for kind in found[0]}


def _by_points(
    mesh: Mesh, components: Sequence[Expression], square: Expression, kinds: Sequence[str]
) -> dict[str, float]:
    domain, squares = mesh.domain, {"l2": square}
    if "h1" in kinds:
        slopes = [domain.diff(part, name) for part in components for name in domain.physical]
        squares["h1"] = sum((slope**2 for slope in slopes), ZERO)
    integrals = integrate(mesh, [squares[kind] for kind in kinds])
    return {kind: value**0.5 for kind, value in zip(kinds, integrals, strict=True)}
