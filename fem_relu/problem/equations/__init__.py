"""Read the [equation], [[boundary]] and [[point_source]] tables: one module for each type."""

from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any, Protocol

from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import dt
from fem_relu.assembly.terms import with_solution
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression
from fem_relu.physics.model import Model
from fem_relu.problem.scope import Scope


class Equation(Protocol):
    """A problem's equation, read but not yet laid on a mesh."""

    unknown: Any
    """The trial function: an expression, or a vector of them."""
    exact: Any
    """The exact solution in the same shape, or None."""
    outputs: dict[str, Any]
    """What is worth looking at, by name: expressions in the trial function, or vectors of them."""
    continuity: int
    """How many derivatives must stay continuous at a break."""

    def model(self, mesh: Mesh) -> Model: ...


def read_equation(scope: Scope) -> Equation:
    return import_module(f"{__name__}.{scope.problem.tables.equation.type}").read(scope)


def refuse_idle_keys(scope: Scope, keys: Collection[str], conditions: Collection[str]) -> None:
    """Refuse the keys of [equation] and kinds of [[boundary]] that belong to another type."""
    tables = scope.problem.tables
    kind = tables.equation.type
    for key in tables.equation.given(*type(tables.equation).model_fields):
        if key not in {"type", "exact", "guess", *keys}:
            raise InputError(f"equation.{key}: has no effect when equation.type is {kind!r}")
    for index, entry in enumerate(tables.boundary):
        if entry.kind not in conditions:
            raise InputError(
                f"boundary[{index}].{entry.kind}: does not apply when equation.type is {kind!r}; "
                f"use {' or '.join(conditions)}"
            )


def is_manufactured(load: Any) -> bool:
    return isinstance(load, str) and load.strip() == "manufactured"


def rate(scope: Scope, exact: Any, order: int) -> Any:
    """A derivative in time, which is zero without [time], even if an axis is called t."""
    return dt(exact, order) if scope.problem.tables.time else ZERO * exact


def read_exact(scope: Scope) -> Expression | None:
    """The exact solution of a scalar equation, which later formulas may name."""
    table = scope.problem.tables.equation
    if table.exact is None:
        return None
    follow = is_manufactured(table.source)
    exact = scope.formula("equation.exact", table.exact, unknown=False, data=follow)
    scope.provide({"exact": exact})
    return exact


def read_source(
    scope: Scope, exact: Expression | None, left_side: Callable[[Expression], Expression]
) -> Expression:
    """The source of a scalar equation: as stated, or else the `left_side` of the exact solution."""
    value = scope.problem.tables.equation.source
    if not is_manufactured(value):
        return scope.formula("equation.source", value)
    if exact is None:
        raise InputError("equation.source: 'manufactured' needs equation.exact")
    return scope.formula("equation.source", with_solution(left_side(exact), [exact]), data=False)
