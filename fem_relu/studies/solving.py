"""Solve a problem on the grid that it states, or on one chosen to meet its tolerance."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

from fem_relu.errors import InputError
from fem_relu.problem.driver import solve_on
from fem_relu.problem.loading import ProblemSource, load
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup


def solve(
    problem: ProblemSource,
    changes: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Result:
    """Solve a problem file, a registry name or a dict, with `changes` such as {"grid.cells": 64}.

    >>> result = solve("paper-1d")
    >>> print(f"{result.u(0.5):.6f}")
    0.125000
    """
    start = perf_counter()
    setup = Setup(load(problem, changes))
    if setup.is_adaptive:
        raise InputError("grid.cells: is missing")
    result = solve_on(setup, setup.stated_mesh(), observer)
    result.report  # noqa: B018 - so that a faulty report fails here, and counts in the time
    result.seconds["total"] = perf_counter() - start
    return result
