"""Decide which [[boundary]] entry rules each part of each side."""

from collections.abc import Sequence
from dataclasses import dataclass

from fem_relu.assembly.fixed import Fixed, find_traces
from fem_relu.assembly.forms import Measure, ds, unknowns
from fem_relu.assembly.loads import integrate
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError
from fem_relu.expressions import ONE, ZERO, Expression
from fem_relu.problem.scope import Scope, under


@dataclass(frozen=True)
class Condition:
    """One entry's place. `held` are the components that it holds; a natural one holds none."""

    key: str
    on: Sequence[str]
    where: Expression
    held: frozenset[int] = frozenset()

    def precedence(self, side: str) -> tuple[bool, bool]:
        """A part of a side goes before the whole, and a named side before "all"."""
        return self.where is not ONE, side in self.on


def read_condition(scope: Scope, index: int, held: Sequence[int] = ()) -> Condition:
    entry, key = scope.problem.tables.boundary[index], f"boundary[{index}]"
    return Condition(key, entry.on, scope.condition(f"{key}.where", entry.where), frozenset(held))


def resolve(
    mesh: Mesh, conditions: Sequence[Condition], components: int = 1
) -> list[list[Measure]]:
    """For each condition, the pieces of the boundary where it applies.

    The more particular entry wins where two overlap. Natural conditions of equal precedence add
    up, but a held value cannot share a place with anything else that concerns its components.
    """
    sides = []
    for condition in conditions:
        with under(f"{condition.key}.on"):
            sides.append(mesh.side_names(condition.on))
        if not sides[-1]:
            raise InputError(
                f"{condition.key}.on: the domain has no sides, as every axis is periodic"
            )
        if condition.where is not ONE and not mesh.anywhere(_selects_something(mesh, condition)):
            raise InputError(f"{condition.key}.where: holds nowhere on {', '.join(sides[-1])}")
    resolved = []
    for condition, own in zip(conditions, sides, strict=True):
        pieces = []
        for side in own:
            where = condition.where
            for other, theirs in zip(conditions, sides, strict=True):
                if (
                    other is condition
                    or side not in theirs
                    or _independent(condition, other, components)
                ):
                    continue
                if other.precedence(side) > condition.precedence(side):
                    where &= ~other.where
                elif other.precedence(side) == condition.precedence(side) and (
                    (condition.held or other.held) and _area(mesh, side, where & other.where) > 0
                ):
                    raise InputError(
                        f"{condition.key}: gives {side} a condition, and so does {other.key}"
                    )
            if where is not ZERO:
                pieces.append(ds(side, where))
        resolved.append(pieces)
    return resolved


def _independent(one: Condition, other: Condition, components: int) -> bool:
    """Whether two entries concern different components, as a roller and a traction along it do."""
    if one.held and other.held:
        return one.held.isdisjoint(other.held)
    return 0 < len(one.held | other.held) < components


def _area(mesh: Mesh, sides: str | Sequence[str], where: Expression) -> float:
    return integrate(mesh, [ONE], ds(sides, where))[0]


def _selects_something(mesh: Mesh, condition: Condition) -> bool:
    if not condition.held:
        return _area(mesh, condition.on, condition.where) > 0
    probe = Fixed(unknowns(mesh.domain)[0], 0, condition.on, condition.where)
    return bool(find_traces(mesh, [probe]))
