"""Read the [time] table."""

from fem_relu.errors import InputError
from fem_relu.problem.equations import Equation
from fem_relu.problem.scope import Scope


def read_timing(scope: Scope, equation: Equation) -> object | None:
    if scope.problem.tables.time:
        raise InputError("time: is not supported")
    return None
