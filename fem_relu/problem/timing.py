"""Read where a solution starts from: the [time] table, or a nonlinear problem's first guess."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fem_relu.errors import InputError
from fem_relu.expressions import Expression, derivative, substitute, symbol
from fem_relu.problem.equations import Equation
from fem_relu.problem.scope import Scope


@dataclass
class Timing:
    """Each list has one formula for each component."""

    guess: list[Expression] | None = None
    end: float = 0.0
    initial: list[Expression] | None = None
    initial_rate: list[Expression] | None = None


def read_timing(scope: Scope, equation: Equation) -> Timing:
    tables, time = scope.problem.tables, symbol("t")

    def read(key: str, value: Any) -> list[Expression]:
        if np.ndim(equation.unknown) and isinstance(value, list | tuple):
            count = len(equation.unknown)
            return list(scope.vector(key, value, count, unknown=False, data=False))
        formula = scope.formula(key, value, unknown=False, data=False)
        if np.ndim(equation.unknown) and (isinstance(value, str) or value != 0):
            raise InputError(f"{key}: u is a vector, so give a list of {len(equation.unknown)}")
        return [formula] * np.size(equation.unknown)

    timing = Timing()
    if tables.equation.guess is not None:
        timing.guess = read("equation.guess", tables.equation.guess)
    if (table := tables.time) is None:
        return timing
    timing.end = scope.number("time.end", table.end)
    if timing.end <= 0:
        raise InputError(f"time.end: must be positive, since time starts at 0, not {timing.end:g}")
    if table.steps and table.tolerance:
        raise InputError("time.tolerance: lets the solver choose the steps, so leave out steps")
    if "t" in tables.report:
        raise InputError("report.t: that name is taken by the column of times; choose another")
    exact = None if equation.exact is None else list(np.ravel(equation.exact))
    initial = exact if table.initial is None else read("time.initial", table.initial)
    if table.initial_rate is not None:
        rates = read("time.initial_rate", table.initial_rate)
    elif exact is not None and (table.initial is None or initial == exact):
        rates = [derivative(part, time) for part in exact]
    else:
        rates = None
    timing.initial, timing.initial_rate = (
        parts and [substitute(part, {time: 0}) for part in parts] for parts in (initial, rates)
    )
    return timing
