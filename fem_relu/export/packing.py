"""Spaces and expression trees as JSON and plain arrays, and back. Nothing that is read is run."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.forms import TRIAL, Argument, Slot
from fem_relu.basis import Axis, Space, Spline
from fem_relu.expressions import (
    Constant,
    Expression,
    Operation,
    Steps,
    Symbol,
    call,
    constant,
    symbol,
    walk,
)
from fem_relu.expressions.functions import FUNCTIONS
from fem_relu.expressions.series import Series


class Packer:
    """Collects `arrays` by name, and `nodes` that refer to them and to earlier nodes.

    A leaf that is opaque, such as a Python function, is packed as what `stand_in` gives for it.
    """

    def __init__(self, stand_in: Callable[[Expression], Expression]) -> None:
        self.arrays: dict[str, Array] = {}
        self.nodes: list[dict[str, Any]] = []
        self._stand_in = stand_in
        self._numbers: dict[Expression, int] = {}

    def array(self, array: Array, name: str | None = None) -> str:
        for known, own in self.arrays.items():
            if own is array and name is None:
                return known
        name = name or f"array_{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def space(self, space: Space) -> list[dict[str, Any]]:
        return [
            {
                "name": axis.name,
                "knots": self.array(axis.knots),
                "degree": axis.degree,
                "breaks": self.array(axis.breaks),
                "continuity": axis.continuity,
                "periodic": axis.periodic,
            }
            for axis in space
        ]

    def expression(self, expression: Expression) -> int:
        for node in walk(expression):
            if node not in self._numbers:
                self.nodes.append(self._node(node))
                self._numbers[node] = len(self.nodes) - 1
        return self._numbers[expression]

    def _node(self, node: Expression) -> dict[str, Any]:
        match node:
            case Constant():
                return {"constant": node.value}
            case Symbol():
                return {"symbol": node.name}
            case Operation():
                return {"call": node.name, "on": [self._numbers[part] for part in node.operands]}
            case Spline():
                space = self.space(node.space)
                return {"spline": self.array(node.coefficients), "on": space, "orders": node.orders}
            case Steps():
                edges = {name: self.array(own) for name, own in node.edges.items()}
                return {"steps": self.array(node.array), "on": edges}
            case Series():
                return {"sum": self.expression(node.term), "on": self.array(node.indices)}
            case Argument():
                return {"unknown": node.slot.component, "orders": node.slot.orders}
        return self._node(self._stand_in(node))


def unpack_space(axes: Sequence[Mapping[str, Any]], arrays: Mapping[str, Array]) -> Space:
    stored = ("knots", "breaks")
    return Space([Axis(**{**axis, **{key: arrays[axis[key]] for key in stored}}) for axis in axes])


def unpack_nodes(
    nodes: Sequence[Any], arrays: Mapping[str, Array], space: Space
) -> list[Expression]:
    """The expressions that were packed. An unknown among them lies on the axes of `space`."""
    box = Domain({axis.name: [axis.start, axis.end] for axis in space})
    found: list[Expression] = []
    for node in nodes:
        match node:
            case {"constant": value}:
                found.append(constant(value))
            case {"symbol": name}:
                found.append(symbol(name))
            case {"call": name, "on": operands} if name in FUNCTIONS:
                found.append(call(name, *(found[number] for number in operands)))
            case {"spline": name, "on": axes, "orders": orders}:
                found.append(Spline(unpack_space(axes, arrays), arrays[name], tuple(orders)))
            case {"steps": name, "on": axes}:
                edges = {axis: arrays[own] for axis, own in axes.items()}
                if np.shape(arrays[name]) != tuple(len(own) - 1 for own in edges.values()):
                    raise ValueError(f"{name} has the wrong shape")
                found.append(Steps(arrays[name], edges))
            case {"sum": term, "on": name}:
                found.append(Series(found[term], arrays[name]))
            case {"unknown": component, "orders": orders}:
                found.append(Argument(box, TRIAL, Slot(component, tuple(orders)), 0, None))
            case _:
                raise ValueError("a formula has an unknown part")
    return found
