"""Evaluate expressions on arrays. On a tensor grid each node spans only the axes that it needs."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError, NotFiniteError
from fem_relu.expressions.angles import with_angles_split
from fem_relu.expressions.functions import FUNCTIONS
from fem_relu.expressions.tree import Constant, Expression, Leaf, Operation, Points, Symbol, walk

LARGE_GRID = 20_000


class Program:
    """Several expressions, ordered once so that they can be evaluated on many sets of points."""

    def __init__(self, expressions: Sequence[Expression]) -> None:
        self.expressions = list(expressions)
        self._distinct = set(expressions)
        self._nodes = list(walk(*expressions))
        last_user = {operand: node for node in self._nodes for operand in node.operands}
        self._spent: dict[Expression, list[Expression]] = {node: [] for node in self._nodes}
        for operand in last_user.keys() - self._distinct:
            self._spent[last_user[operand]].append(operand)

    def __call__(self, points: Points) -> list[Array]:
        """One array for each expression, of length 1 along the axes on which it does not vary."""
        size = prod(points.shape)
        if size >= LARGE_GRID and 16 * sum(map(np.size, points.values())) < size:
            return self._for_grids._run(points)
        return self._run(points)

    @cached_property
    def _for_grids(self) -> Program:
        return Program(with_angles_split(self.expressions))

    def _run(self, points: Points) -> list[Array]:
        values: dict[Expression, Any] = {}
        with np.errstate(all="ignore"):
            for node in self._nodes:
                if isinstance(node, Operation):
                    values[node] = FUNCTIONS[node.name](*(values[part] for part in node.operands))
                    for operand in self._spent[node]:
                        del values[operand]
                else:
                    values[node] = _read(node, points)
        dimension = len(points.shape)
        arrays = {e: np.array(values[e], float, copy=None, ndmin=dimension) for e in self._distinct}
        return [arrays[expression] for expression in self.expressions]

    def finite(self, points: Points) -> list[Array]:
        """The same, but a value that is NaN or infinite is an error."""
        results = self(points)
        for values in {id(own): own for own in results}.values():
            if not (good := np.isfinite(values)).all():
                raise NotFiniteError(points.at(int(np.broadcast_to(good, points.shape).argmin())))
        return results


def _read(node: Expression, points: Points) -> Any:
    if isinstance(node, Constant):
        return np.float64(node.value)
    if isinstance(node, Leaf):
        return node.values(points)
    assert isinstance(node, Symbol)
    if node.name not in points:
        raise InputError(f"{node.name!r} has no value here")
    return points[node.name]


def evaluate(expression: Expression, points: Mapping[str, Any]) -> Array:
    """The values of an expression, in the shape to which the coordinates broadcast.

    >>> from fem_relu.expressions import parse
    >>> evaluate(parse("x^2 + y", ["x", "y"]), {"x": [1, 2, 3], "y": 0.5})
    array([1.5, 4.5, 9.5])
    """
    if not isinstance(points, Points):
        points = Points({name: np.asarray(x, dtype=float) for name, x in points.items()})
    (values,) = Program([expression])(points)
    return values if values.shape == points.shape else np.broadcast_to(values, points.shape).copy()
