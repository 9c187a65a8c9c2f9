"""Solve a problem on the grid that it states, or on one chosen to meet its tolerance."""

from collections.abc import Mapping
from time import perf_counter
from typing import Any

from fem_relu.errors import ShortfallError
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
    try:
        result = solve_setup(setup, observer or Observer())
    except ShortfallError as shortfall:
        _finish(shortfall.result, start)
        raise
    _finish(result, start)
    return result


def solve_setup(setup: Setup, observer: Observer) -> Result:
    if not setup.is_adaptive:
        return solve_on(setup, setup.stated_mesh(), observer)
    from fem_relu.studies.adaptive import solve_to_tolerance

    return solve_to_tolerance(setup, observer)


def _finish(result: Result, start: float) -> None:
    result.report  # noqa: B018 - so that a faulty report fails here, and counts in the time
    result.seconds["total"] = perf_counter() - start
