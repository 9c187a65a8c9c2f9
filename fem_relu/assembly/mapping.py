"""The map from the box to physical space: its exact Jacobian, and its inverse."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from fem_relu.assembly.inversion import Inversion
from fem_relu.basis.tensor import open_grid
from fem_relu.errors import InputError, NotFiniteError, describe_point
from fem_relu.expressions import (
    ONE,
    ZERO,
    Constant,
    Expression,
    Operation,
    Points,
    Program,
    derivative,
    evaluate,
    substitute,
    symbol,
    walk,
)
from fem_relu.expressions.jumps import Box

SURVEY_POINTS = 2**14


class Map:
    """x(s), given by formulas. An axis that no formula names is a physical coordinate as it is."""

    def __init__(self, formulas: Mapping[str, Expression], box: Box, periodic: Sequence[str]):
        self.box, self.periodic = box, periodic
        self.physical = _complete(formulas, box)
        self.is_identity = list(self.physical.items()) == [(name, symbol(name)) for name in box]
        self.jacobian = np.array(
            [[derivative(x, symbol(name)) for name in box] for x in self.physical.values()]
        )
        self._geometric: set[Expression] = set()
        if not self.is_identity:
            self._geometric.update(walk(*self.jacobian.flat))
        indices = range(len(box))
        rows = self.jacobian.tolist()
        cofactors = np.array([[_cofactor(rows, i, a) for i in indices] for a in indices])
        signed = self.simplified(cofactors[0] @ self.jacobian[:, 0])
        orientation = 1 if self.is_identity else self._orientation(signed)
        self.determinant = orientation * signed
        self.cofactors = orientation * cofactors
        """|det J| J^-1: row a is the area vector of the faces across axis a."""
        self.inverse = self.cofactors / self.determinant
        if not self.is_identity:
            self._geometric.update(walk(*self.inverse.flat))
            self._refuse_overlap()

    def survey(self, ends: bool = False) -> Points:
        """A grid of points over the box: with its `ends`, or else from just inside them."""
        shares = np.linspace(0, 1, max(3, round(SURVEY_POINTS ** (1 / len(self.box)))))
        shares = shares if ends else shares.clip(1e-4, 1 - 1e-4)
        grid = open_grid([start + (end - start) * shares for start, end in self.box.values()])
        return Points(dict(zip(self.box, grid, strict=True)))

    def _orientation(self, determinant: Expression) -> int:
        points = self.survey()
        try:
            values = Program([determinant, *self.physical.values()]).finite(points)[0]
        except NotFiniteError as error:
            raise InputError(f"domain.map: not finite at {describe_point(error.point)}") from None
        orientation = 1 if values.max() > -values.min() else -1
        values = orientation * np.broadcast_to(values, points.shape)
        if values.max() == 0:
            raise InputError("domain.map: the Jacobian is zero, so the domain has no volume")
        if values.min() < -1e-13 * values.max():
            place = describe_point(points.at(int(values.argmin())))
            raise InputError(f"domain.map: the map folds over; its Jacobian changes sign ({place})")
        return orientation

    @cached_property
    def _probes(self) -> Points:
        random = np.random.default_rng(0)
        return Points({name: random.uniform(*ends, 4096) for name, ends in self.box.items()})

    def simplified(self, expression: Expression) -> Expression:
        """Drop from sums of metric terms the axes that cancel, as in r cos(a)^2 + r sin(a)^2.

        That is what lets a polar map separate. Only nodes made from the Jacobian are tested, by
        sampling; a coefficient, which may have a feature too narrow to be sampled, never is.
        """
        if self.is_identity:
            return expression
        replacements: dict[Expression, Expression] = {}
        for node in walk(expression):
            if isinstance(node, Operation) and all(
                isinstance(part, Constant) or part in self._geometric for part in node.operands
            ):
                self._geometric.add(node)
                if node.name in "+-" and all(part.names for part in node.operands):
                    simpler = self._without_idle_axes(node)
                    self._geometric.update(walk(simpler))
                    if simpler is not node:
                        replacements[node] = simpler
        return substitute(expression, replacements)

    def _without_idle_axes(self, node: Expression) -> Expression:
        values, left, right = Program([node, *node.operands])(self._probes)
        noise = 1e-13 * (np.abs(left) + np.abs(right))
        if (np.abs(values) <= noise).all():
            return ZERO
        for name in sorted(node.names):
            frozen = substitute(node, {symbol(name): self._probes[name][0]})
            if (np.abs(evaluate(frozen, self._probes) - values) <= noise).all():
                node = frozen
        return node

    @cached_property
    def to_box(self) -> Inversion:
        """Takes physical points to the box's coordinates, and says which are in the domain."""
        return Inversion(list(self.physical.values()), self.inverse, self.box, self.periodic)

    def _refuse_overlap(self) -> None:
        # On a line a map that keeps its direction cannot meet itself.
        if 1 < len(self.box) <= 4 and (places := self.to_box.overlap()) is not None:
            one, other = (describe_point(dict(zip(self.box, x, strict=True))) for x in places)
            raise InputError(
                f"domain.map: the map folds over itself; it takes ({one}) and ({other}) to the "
                "same point"
            )


def _complete(formulas: Mapping[str, Expression], box: Box) -> dict[str, Expression]:
    used = frozenset().union(*(formula.names for formula in formulas.values()))
    for name, formula in formulas.items():
        if name in box and formula is not symbol(name):
            raise InputError(
                f"domain.map.{name}: {name!r} is also an axis of the box, so a formula could mean "
                "either; give the axis another name"
            )
    if not used <= box.keys():
        raise InputError("domain.map: may depend on the box's axes only")
    untouched = [name for name in box if name not in used] if len(formulas) < len(box) else []
    if len(formulas) + len(untouched) < len(box):
        # The z of a twisted bar is a coordinate, although x and y depend on it.
        untouched = [name for name in box if name in untouched or name in set("xyz") - {*formulas}]
    physical = {**formulas, **{name: symbol(name) for name in untouched}}
    if len(physical) != len(box):
        raise InputError(f"domain.map: gives {len(physical)} coordinates for {len(box)} axes")
    # Vectors are in the order x, y, z however the table was typed.
    if formulas and physical.keys() <= set("xyz"):
        return dict(sorted(physical.items()))
    return physical


def _cofactor(matrix: list[list[Expression]], row: int, column: int) -> Expression:
    minor = [own[:column] + own[column + 1 :] for own in matrix[:row] + matrix[row + 1 :]]
    if not minor:
        return ONE
    expansion = (
        entry * _cofactor(minor, 0, j) for j, entry in enumerate(minor[0]) if entry is not ZERO
    )
    return (-1) ** (row + column) * sum(expansion, ZERO)
