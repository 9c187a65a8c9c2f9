"""One round of an adaptive solve: a solution, its estimated error, and where that comes from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import norms
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup
from fem_relu.solvers.stepping import DECAY
from fem_relu.studies.comparison import Comparison, compare, solution_of, spare_modes
from fem_relu.studies.grading import Grading

TIGHTER = (10, 300, 1e4)


@dataclass(eq=False)
class Round:
    """The errors are absolute, in L2."""

    result: Result
    comparison: Comparison
    grid_error: float
    step_error: float
    floor: float
    """The least size that errors are set against, for a solution that has all but died away."""

    @property
    def size(self) -> float:
        return max(self.comparison.size, self.floor)

    @property
    def error(self) -> float:
        return float(np.hypot(self.grid_error, self.step_error))

    @property
    def estimate(self) -> float:
        return self.error / (self.size or self.error) if self.error else 0.0

    def blames(self, gradings: Sequence[Grading]) -> list[Array]:
        """The grid's error, shared among the cells of each axis.

        What the cells cannot show accounts for most of it. The rest is pollution. A singularity
        spreads that, so it is laid on the cells whose error is steepest. In time it may also have
        arisen anywhere on the way, and most of all where the cells are widest.
        """
        squares = [errors**2 for errors in self.comparison.unresolved]
        shares = [np.diff(own.knots) / np.ptp(own.knots) for own in gradings]
        local, total = sum(own.sum() for own in squares), self.grid_error**2
        suspects = []
        if local > 1e-12 * total:
            suspects.append([own / share for own, share in zip(squares, shares, strict=True)])
        if not suspects or self.result.time is not None:
            suspects *= any(own.is_slow.any() for own in gradings)
            power = 2 * gradings[0].smooth_rate
            suspects.append([(share / share.max()) ** power for share in shares])
        explained = min(local, total)
        blames = [own * (explained / (local or 1)) for own in squares]
        for weights in suspects:
            unit = (total - explained) / len(suspects) / sum(own.sum() for own in weights)
            blames = [own + unit * more for own, more in zip(blames, weights, strict=True)]
        return list(map(np.sqrt, blames))


def solve_round(
    setup: Setup,
    degree: int,
    gradings: Sequence[Grading],
    step_tolerance: float | None,
    observer: Observer,
) -> Round:
    """Solve on the knots and on finer ones. With a `step_tolerance`, try a tighter one as well."""
    if step_tolerance:
        setup = _changed(setup, "time.tolerance", step_tolerance)
    checker = setup
    if eigen := setup.tables.eigen:
        checker = _changed(setup, "eigen.count", eigen.count + spare_modes(len(gradings)))
    peak = _Peak(observer)
    result = solve_on(setup, setup.mesh(degree, [own.knots for own in gradings]), peak)
    # In a solid, each further level of grading is a whole layer of unknowns.
    depth = 6 if len(gradings) <= 2 else 3
    finer = checker.mesh(degree, [own.reference(depth) for own in gradings])
    comparison = compare(result, solve_on(checker, finer, observer))
    step_error = _step_error(result, step_tolerance, observer) if step_tolerance else 0.0
    # The reference has an error too: 2^-order of the one that is being measured.
    order = gradings[0].smooth_rate - 0.5
    grid_error = comparison.difference / (1 - 0.5**order)
    return Round(result, comparison, grid_error, step_error, DECAY * peak.norm())


class _Peak(Observer):
    """Keeps the frame with the largest values."""

    def __init__(self, observer: Observer) -> None:
        self.observer, self.height = observer, 0.0
        self.highest: Result | None = None

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.observer.progress(label, fraction)

    def frame(self, result: Result) -> None:
        if (height := np.abs(result.answer.state[0]).max()) > self.height:
            self.height, self.highest = height, result

    def norm(self) -> float:
        if self.highest is None:
            return 0.0
        return norms(self.highest.mesh, solution_of(self.highest), ["l2"])["l2"]


def _step_error(result: Result, tolerance: float, observer: Observer) -> float:
    """The distance to a run with clearly more steps. Frames may force more than were needed."""

    def steps(own: Result) -> int:
        return own.answer.details["stepping"]["steps"]

    for factor in TIGHTER:
        setup = _changed(result.setup, "time.tolerance", max(tolerance / factor, 1e-15))
        careful = solve_on(setup, result.mesh, observer)
        if steps(careful) > 1.4 * steps(result):
            break
    return compare(result, careful).difference / 0.8


def _changed(setup: Setup, key: str, value: float) -> Setup:
    return Setup(setup.problem.changed({key: value}))
