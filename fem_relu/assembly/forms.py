"""Weak forms: expressions in test and trial functions, times measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod
from numbers import Real
from typing import Any, NamedTuple, NoReturn

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import Region
from fem_relu.basis import Axis
from fem_relu.errors import InputError
from fem_relu.expressions import (
    ONE,
    ZERO,
    Algebra,
    Expression,
    Leaf,
    Points,
    lift,
    substitute,
    symbol,
    where,
)
from fem_relu.expressions.tree import unique

# No formula can spell these, so they mark the expressions that hold a test or a trial function.
TEST, TRIAL = "@test", "@trial"


class Slot(NamedTuple):
    """One component's derivative, by its order along each axis of the box."""

    component: int
    orders: tuple[int, ...]


class Argument(Leaf):
    """A derivative of a test or trial function; `rate` counts derivatives in time.

    A `family` tells apart the unknowns of a coupled form until their components are numbered.
    """

    def __init__(self, domain: Domain, role: str, slot: Slot, rate: int, family: Any) -> None:
        self.domain, self.role, self.slot, self.rate, self.family = domain, role, slot, rate, family
        self.names = frozenset([*domain.names, role])

    def __repr__(self) -> str:
        along = "".join(n * k for n, k in zip(self.domain.names, self.slot.orders, strict=True))
        name = f"{'v' if self.role == TEST else 'u'}{self.slot.component}"
        return f"{name}_{along}{'t' * self.rate}".rstrip("_")

    def derivative(self, name: str) -> Argument:
        steps = zip(self.slot.orders, self.domain.names, strict=True)
        slot = self.slot._replace(orders=tuple(order + (axis == name) for order, axis in steps))
        return unique(Argument, self.domain, self.role, slot, self.rate, self.family)

    def in_time(self, order: int = 1) -> Argument:
        return unique(Argument, self.domain, self.role, self.slot, self.rate + order, self.family)

    def values(self, points: Points) -> Array:
        raise InputError("a test or trial function has no values; use a solved field")


def unknowns(domain: Domain, components: int | None = None, family: Any = None) -> tuple[Any, Any]:
    """The trial function u and the test function v: scalars, or vectors of `components`."""

    def function(role: str) -> Any:
        slots = [Slot(index, (0,) * domain.dimension) for index in range(components or 1)]
        parts = [unique(Argument, domain, role, slot, 0, family) for slot in slots]
        return parts[0] if components is None else np.array(parts, dtype=object)

    return function(TRIAL), function(TEST)


def normal(domain: Domain) -> Array:
    """The outward unit normal, for use under `ds`."""
    return np.array([symbol(f"@normal {name}") for name in domain.physical], dtype=object)


def require_condition(condition: Any) -> None:
    """Python settles `x == 0` at once, as False, so that it would select nothing unnoticed."""
    if isinstance(condition, bool | np.bool_):
        raise InputError(
            f"where: is plain {condition}, as == and != between expressions are; "
            'use < or >, or a formula such as "x == 0"'
        )


@dataclass(frozen=True, eq=False)
class Measure:
    """What an integrand is integrated over: `dx`, `ds("xmax")`, `dx(where=...)` or `point(...)`."""

    on: str | Sequence[str] | None = None
    where: Any = 1
    at: Sequence[float] | None = None
    midpoints: bool = False
    """Whether `dx` takes one point in each cell: reduced integration."""
    stepped: bool = False
    """Whether `ds` takes a staircase's own faces, over which a uniform pressure sums to zero."""

    # NumPy's numbers must hand a product with a measure over to `__rmul__`.
    __array_ufunc__ = None

    def __call__(
        self, on: str | Sequence[str] | None = None, where: Any = 1, midpoints: bool = False
    ) -> Measure:
        require_condition(where)
        if midpoints and self.on is not None:
            raise InputError("midpoints applies to dx alone")
        if on is not None and self.on is None:
            raise InputError("dx has no sides; integrate over them with ds")
        on = self.on if on is None else on
        return replace(self, on=on, where=where, midpoints=midpoints or self.midpoints)

    def __rmul__(self, integrand: Any) -> Form:
        return Form(((scalar(integrand), self),))

    def __mul__(self, other: Any) -> NoReturn:
        raise InputError("the measure comes last, as in u * v * dx")

    def pieces(self, mesh: Mesh, integrand: Expression) -> list[tuple[Region, Expression]]:
        """The integral as plain ones over regions of the box, with Jacobians and indicators."""
        domain = mesh.domain
        if self.on is None and any(own.name in integrand.names for own in normal(domain)):
            raise InputError("the normal has a meaning only in an integral over sides")
        if self.at is not None:
            points, inside = mesh.locate(self.at)
            if not inside:
                raise InputError(f"the point {list(self.at)} is outside the domain")
            return [(Region(tuple((float(x),) for x in points.values())), integrand)]
        condition = domain.formula(self.where)
        if not condition.names.isdisjoint([TEST, TRIAL]):
            raise InputError("where: a measure cannot depend on u; put where(...) in the integrand")
        if self.on is None:
            region, weight = mesh.volume, domain.volume
            if self.midpoints:
                region = Region(tuple(tuple(midpoints(axis).tolist()) for axis in mesh.space))
                weight = prod(map(mesh.width, range(domain.dimension)), start=weight)
            return [(region, _only(mesh.inside & condition, integrand * weight))]
        pieces = []
        for face in mesh.faces(self.on):
            area, direction = (
                domain.surface(face.index, face.region.side) if self.stepped else mesh.surface(face)
            )
            on_face = substitute(integrand, dict(zip(normal(domain), direction, strict=True)))
            pieces.append((face.region, _only(face.indicator & condition, on_face * area)))
        return pieces


def scalar(value: Any) -> Expression:
    """A number, expression or field as an expression. Anything else is refused with advice."""
    if isinstance(value, Algebra | Real):
        return lift(value)
    if isinstance(value, Form | Measure):
        raise InputError("a term has one measure, so an integral cannot stand inside another")
    if isinstance(value, np.ndarray | list | tuple):
        raise InputError(
            f"expected a scalar, not the shape {np.shape(value)}; contract vectors with dot or "
            "inner, and turn an array of voxels into a coefficient with domain.formula"
        )
    raise InputError(
        f"a {type(value).__name__} is no expression; turn a formula or a function into one with "
        "domain.formula"
    )


def midpoints(axis: Axis) -> Array:
    return axis.knots[:-1] + axis.widths / 2


def _only(condition: Expression, integrand: Expression) -> Expression:
    return integrand if condition is ONE else where(condition, integrand, ZERO)


dx = Measure()
ds = Measure(on="all")


def point(*coordinates: float) -> Measure:
    """The measure that takes the value at one physical point."""
    return Measure(at=coordinates)


@dataclass(frozen=True, eq=False)
class Form:
    """A sum of integrals. As an equation it is F(u; v) = 0 for every v; `a == b` means a - b."""

    integrals: tuple[tuple[Expression, Measure], ...] = ()

    __array_ufunc__ = None

    def __add__(self, other: Any) -> Form:
        if isinstance(other, Form):
            return Form(self.integrals + other.integrals)
        if isinstance(other, Real) and other == 0:
            return self
        raise InputError("only integrals can be added to a form; multiply by dx or ds first")

    __radd__ = __add__

    def __mul__(self, factor: Any) -> Form:
        return Form(tuple((scalar(factor) * own, measure) for own, measure in self.integrals))

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> Form:
        return self * (1 / scalar(divisor))

    def __neg__(self) -> Form:
        return self * -1

    def __sub__(self, other: Form | int) -> Form:
        return self + (-other if isinstance(other, Form) else other)

    def __rsub__(self, other: Form | int) -> Form:
        return -self + other

    def __eq__(self, other: Form | int) -> Form:  # type: ignore[override]
        # With the load on the left, a - b would be negative definite, which no fast solver takes.
        is_load = not any(TRIAL in integrand.names for integrand, _ in self.integrals)
        return other - self if is_load and isinstance(other, Form) else self - other

    def by_region(self, mesh: Mesh) -> dict[Region, Expression]:
        """One integrand for each region of the box."""
        integrands: dict[Region, Expression] = {}
        for integrand, measure in self.integrals:
            for region, piece in measure.pieces(mesh, integrand):
                integrands[region] = integrands.get(region, ZERO) + piece
        return {region: piece for region, piece in integrands.items() if piece is not ZERO}
