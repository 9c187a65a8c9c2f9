"""Where a problem lives: a box, perhaps mapped, cut or axisymmetric."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import pi
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mapping import Map
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import (
    ONE,
    ZERO,
    Algebra,
    Expression,
    Points,
    Program,
    Sampled,
    Steps,
    call,
    derivative,
    evaluate,
    lift,
    parse,
    symbol,
)

MAX_AXES = 8
RADIAL_POWER = {"cartesian": 0, "cylindrical": 1, "spherical": 2}
ANGLES = ("theta", "phi", "angle", "\N{GREEK SMALL LETTER THETA}", "\N{GREEK SMALL LETTER PHI}")


class Domain:
    """A box such as {"x": (0, 1), "y": (0, 0.5, 2)}, whose inner entries are break points.

    `map` gives the physical coordinates as formulas in the axes. Cells are cut out where `keep`
    fails, which lays faces bare, and where `void` holds, which leaves insulated ones. With
    cylindrical or spherical `coordinates`, integrals carry 2 pi r or 4 pi r^2.
    """

    def __init__(
        self,
        box: Mapping[str, Sequence[float]],
        *,
        periodic: Sequence[str] = (),
        map: Mapping[str, Any] | None = None,
        coordinates: str = "cartesian",
        keep: Any = 1,
        void: Any = 0,
    ) -> None:
        self.box = {name: np.array(marks, dtype=float) for name, marks in box.items()}
        _check_box(self.box, periodic)
        self.names = tuple(box)
        self.dimension = len(box)
        self.bounds = {name: (float(x[0]), float(x[-1])) for name, x in self.box.items()}
        self.periodic = tuple(periodic)
        formulas = {
            name: parse(value, self.names) if isinstance(value, str) else lift(value)
            for name, value in (map or {}).items()
        }
        self.map = Map(formulas, self.bounds, self.periodic)
        self.physical = self.map.physical
        """The physical coordinates, as expressions in the axes."""
        self.coordinates = coordinates
        self.weight = self._radial_weight()
        self.volume = self.weight * self.map.determinant
        self.keep, self.void = self.formula(keep), self.formula(void)

    def _radial_weight(self) -> Expression:
        if self.coordinates not in RADIAL_POWER:
            choices = suggestion(self.coordinates, list(RADIAL_POWER))
            raise InputError(f"domain.coordinates: unknown name; {choices}")
        if not (power := RADIAL_POWER[self.coordinates]):
            return ONE
        misfit = self.dimension > 3 - power or any(name.lower() in ANGLES for name in self.physical)
        if "r" not in self.physical or misfit or "r" in self.periodic:
            others = "and at most one more, the length along it" if power == 1 else "and no other"
            raise InputError(
                f"domain.coordinates: {self.coordinates} coordinates take an axis named r, "
                f"{others}; for angles use domain.map"
            )
        radii = evaluate(self.physical["r"], self.map.survey(ends=True))
        if radii.min() < -1e-12 * radii.max():
            raise InputError("domain.box.r: a radius cannot be negative")
        return 2 * power * pi * self.physical["r"] ** power

    @property
    def position(self) -> Array:
        """The vector of physical coordinates, for use in forms."""
        return np.array(list(self.physical.values()), dtype=object)

    @cached_property
    def variables(self) -> dict[str, Expression]:
        """The axes and the physical coordinates, by name."""
        return {**{name: symbol(name) for name in self.names}, **self.physical}

    def formula(self, value: Any) -> Expression:
        """A number, formula, field, function of the physical coordinates, or array of voxels."""
        if isinstance(value, str):
            return parse(value, {"t": symbol("t"), **self.variables}, self.diff)
        if isinstance(value, np.ndarray) and value.ndim:
            if value.ndim != self.dimension or not value.size:
                raise InputError(
                    f"the array has shape {value.shape}, but the domain has {self.dimension} axes"
                )
            edges = {
                name: np.linspace(*self.bounds[name], count + 1)
                for name, count in zip(self.names, value.shape, strict=True)
            }
            return Steps(value, edges)
        if callable(value) and not isinstance(value, Algebra):
            position = Program(list(self.physical.values()))
            lengths = {name: end - start for name, (start, end) in self.bounds.items()}
            return Sampled(lambda points: value(*np.broadcast_arrays(*position(points))), lengths)
        return lift(value)

    def diff(self, expression: Expression, name: str) -> Expression:
        """The derivative along a physical coordinate or, failing that, along an axis of the box."""
        if name not in self.physical:
            return derivative(expression, self.variables[name])
        column = self.map.inverse[:, list(self.physical).index(name)]
        steps = zip(column, self.names, strict=True)
        return sum((a * derivative(expression, symbol(s)) for a, s in steps if a is not ZERO), ZERO)

    def divergence(self, vector: Sequence[Expression]) -> Expression:
        """sum_i d_i v_i, and v_r / r for each angle about the axis."""
        components = dict(zip(self.physical, map(lift, vector), strict=True))
        total = sum((self.diff(part, name) for name, part in components.items()), ZERO)
        if power := RADIAL_POWER[self.coordinates]:
            total += power * components["r"] / self.physical["r"]
        return total

    def surface(self, index: int, side: int) -> tuple[Expression, list[Expression]]:
        """The area element and the outward unit normal on faces across one axis (Nanson)."""
        row = self.map.cofactors[index]
        length = self.map.simplified(call("sqrt", sum(entry**2 for entry in row)))
        return self.weight * length, [side * entry / length for entry in row]

    @cached_property
    def sides(self) -> dict[str, tuple[int, int]]:
        """Each side's axis and the sign of its outward normal."""
        return {
            f"{name}{end}": (index, side)
            for index, name in enumerate(self.names)
            if name not in self.periodic
            for end, side in (("min", -1), ("max", 1))
        }

    @cached_property
    def collapsed_sides(self) -> dict[str, tuple[int, ...]]:
        """The sides with no area, which are no boundary, each with the axes that shrink to a point.

        At the centre of a disc that is the angle. On the axis of a cylinder there is none.
        """
        if self.volume is ONE:
            return {}
        points, collapsed = self.map.survey(), {}
        lengths = [call("sqrt", column @ column) for column in self.map.jacobian.T]
        for label, (index, side) in self.sides.items():
            name, sizes = self.names[index], Program([self.surface(index, side)[0], *lengths])
            on_side = Points({**points, name: np.array(self.bounds[name][side > 0])})
            pairs = zip(sizes(on_side), sizes(points), strict=True)
            no_area, *shrunk = (np.abs(own).max() <= 1e-12 * whole.max() for own, whole in pairs)
            if no_area:
                collapsed[label] = tuple(i for i, own in enumerate(shrunk) if own and i != index)
        return collapsed


def _check_box(box: Mapping[str, Array], periodic: Sequence[str]) -> None:
    if not 1 <= len(box) <= MAX_AXES:
        raise InputError(f"domain.box: needs 1 to {MAX_AXES} axes, not {len(box)}")
    for name, marks in box.items():
        if marks.ndim != 1 or len(marks) < 2 or not np.isfinite(marks).all():
            raise InputError(f"domain.box.{name}: needs a start and an end, as in [0, 1]")
        if not (np.diff(marks) > 0).all():
            raise InputError(f"domain.box.{name}: the entries must increase")
        length = marks[-1] - marks[0]
        if not 1e-30 <= length <= 1e30 or length < 1e-9 * np.abs(marks).max():
            raise InputError(
                f"domain.box.{name}: the length must lie between 1e-30 and 1e30, "
                "and be at least 1e-9 of the distance from the origin"
            )
    for name in periodic:
        if name not in box:
            raise InputError(f"domain.periodic: {name!r} is no axis; {suggestion(name, list(box))}")
