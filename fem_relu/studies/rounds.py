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
from fem_relu.solvers.transient.stepping import DECAY
from fem_relu.studies.comparison import Comparison, compare, solution_of, spare_modes
from fem_relu.studies.grading import Grading
from fem_relu.studies.work import Work, work_of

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
    drift: float
    """How much the size has changed since t = 0. A level that moves is no mere offset."""
    works: list[Work]

    def work(self, unknowns: float = 1, steps: float = 1) -> float:
        """That of this round, or of one with that many times the unknowns and the steps."""
        return sum(own.scaled(unknowns, steps) for own in self.works)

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


def reference_knots(gradings: Sequence[Grading]) -> list[Array]:
    # In a solid, each further level of grading is a whole layer of unknowns.
    return [own.reference(6 if len(gradings) <= 2 else 3) for own in gradings]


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
    reference = solve_on(checker, checker.mesh(degree, reference_knots(gradings)), observer)
    comparison = compare(result, reference)
    works = [work_of(result), work_of(reference), comparison.work]
    step_error = _step_error(result, step_tolerance, observer, works) if step_tolerance else 0.0
    # The reference has an error too: 2^-order of the one that is being measured.
    order = gradings[0].smooth_rate - 0.5
    grid_error = comparison.difference / (1 - 0.5**order)
    drift = abs(comparison.size - _size(peak.first)) if peak.first else 0.0
    floor = DECAY * _size(peak.highest)
    return Round(result, comparison, grid_error, step_error, floor, drift, works)


class _Peak(Observer):
    """Keeps the first frame, and the one with the largest values."""

    def __init__(self, observer: Observer) -> None:
        self.observer, self.height = observer, 0.0
        self.first: Result | None = None
        self.highest: Result | None = None

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.observer.progress(label, fraction)

    def frame(self, result: Result) -> None:
        self.first = self.first or result
        if (height := np.abs(result.answer.state[0]).max()) > self.height:
            self.height, self.highest = height, result


def _size(result: Result | None) -> float:
    return norms(result.mesh, solution_of(result), ["l2"])["l2"] if result else 0.0


def _step_error(result: Result, tolerance: float, observer: Observer, works: list[Work]) -> float:
    """The distance to a run with clearly more steps. Frames may force more than were needed.

    Each run is added to the `works`.
    """

    def steps(own: Result) -> int:
        return own.answer.details["stepping"]["steps"]

    for factor in TIGHTER:
        setup = _changed(result.setup, "time.tolerance", max(tolerance / factor, 1e-15))
        careful = solve_on(setup, result.mesh, observer)
        works.append(work_of(careful))
        if steps(careful) > 1.4 * steps(result):
            break
    return compare(result, careful).difference / 0.8


def _changed(setup: Setup, key: str, value: float) -> Setup:
    return Setup(setup.problem.changed({key: value}))
