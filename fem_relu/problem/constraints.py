"""Read the [[constraint]] tables."""

from fem_relu.errors import InputError
from fem_relu.problem.equations import Equation
from fem_relu.problem.scope import Scope


def read_constraints(scope: Scope, equation: Equation) -> list[object]:
    if scope.problem.tables.constraint:
        raise InputError("constraint: is not supported")
    return []
