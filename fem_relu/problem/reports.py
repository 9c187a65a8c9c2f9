"""Read the [report] table: the numbers that a problem asks for, and what it expects of them."""

from dataclasses import dataclass, field

import numpy as np

from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression
from fem_relu.problem.checks import require_inside
from fem_relu.problem.equations import Equation
from fem_relu.problem.schema import Quantity
from fem_relu.problem.scope import Scope, under

DEFAULT_WITHIN = 1e-6
"""Of the expected value's size, or absolute if that is zero."""


@dataclass
class Request:
    """One line of the report."""

    name: str
    entry: Quantity
    expression: Expression = ZERO
    at: list[float] = field(default_factory=list)
    expect: float | None = None
    within: float = 0.0

    def is_met(self, value: float) -> bool:
        return self.expect is None or abs(value - self.expect) <= self.within

    def check(self, mesh: Mesh) -> None:
        """Find before the solve what would stop this number from being taken after it."""
        key = f"report.{self.name}"
        if self.at:
            require_inside(mesh, f"{key}.at", self.at)
        with under(f"{key}.{'on' if self.entry.on else 'flux'}"):
            mesh.side_names(self.entry.on or self.entry.flux or [])


def read_report(scope: Scope, equation: Equation) -> list[Request]:
    tables = scope.problem.tables
    return [_request(scope, equation, name, entry) for name, entry in tables.report.items()]


def _request(scope: Scope, equation: Equation, name: str, entry: Quantity) -> Request:
    key, kind, request = f"report.{name}", entry.kind, Request(name, entry)
    tables = scope.problem.tables
    if entry.at is not None:
        request.at = scope.point(f"{key}.at", entry.at)
        if entry.of is None and np.ndim(equation.unknown):
            raise InputError(f"{key}.of: u is a vector, so say which number, as in of = 'ux'")
        of = "u" if entry.of is None else entry.of
        request.expression = scope.formula(f"{key}.of", of, data=False)
    elif kind in ("integral", "min", "max"):
        request.expression = scope.formula(f"{key}.{kind}", getattr(entry, kind), data=False)
    elif kind == "error" and equation.exact is None:
        raise InputError(f"{key}.error: needs equation.exact")
    elif kind == "flux" and ("flux" not in equation.outputs or tables.eigen):
        raise InputError(f"{key}.flux: this problem has no flux; use an integral with `on`")
    elif entry.eigenvalue and entry.eigenvalue > (tables.eigen.count if tables.eigen else 0):
        raise InputError(
            f"{key}.eigenvalue: needs [eigen] with a count of {entry.eigenvalue} or more"
        )
    if entry.expect is not None:
        request.expect = scope.number(f"{key}.expect", entry.expect)
        request.within = DEFAULT_WITHIN * (abs(request.expect) or 1)
    if entry.within is not None:
        request.within = scope.number(f"{key}.within", entry.within)
        if request.within < 0:
            raise InputError(f"{key}.within: cannot be negative")
    return request
