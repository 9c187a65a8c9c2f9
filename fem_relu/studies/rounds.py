"""One round of an adaptive solve: a solution, its estimated error, and where that comes from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup
from fem_relu.studies.comparison import Comparison, spare_modes
from fem_relu.studies.frames import Frames, Gap, measure_gap
from fem_relu.studies.grading import Grading
from fem_relu.studies.work import Work, work_of

TIGHTER = (10, 300, 1e4)


@dataclass(eq=False)
class Round:
    """The errors are absolute, in L2. In time they stand for the worst frame."""

    result: Result
    gap: Gap
    grid_error: float
    step_error: float
    final_error: float
    """That of grid and steps together at the end alone."""
    works: list[Work]

    @property
    def comparison(self) -> Comparison:
        return self.gap.worst

    def work(self, unknowns: float = 1, steps: float = 1) -> float:
        """That of this round, or of one with that many times the unknowns and the steps."""
        return sum(own.scaled(unknowns, steps) for own in self.works)

    @property
    def size(self) -> float:
        return self.gap.size

    @property
    def error(self) -> float:
        return float(np.hypot(self.grid_error, self.step_error))

    @property
    def estimate(self) -> float:
        return self.relative(self.error)

    def relative(self, error: float) -> float:
        return error / (self.size or error) if error else 0.0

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
    frames = Frames(setup, observer)
    result = solve_on(setup, setup.mesh(degree, [own.knots for own in gradings]), frames)
    mesh = checker.mesh(degree, reference_knots(gradings))
    reference, gap = measure_gap(result, frames, checker, mesh)
    works = [work_of(result), work_of(reference), gap.worst.work]
    # The reference has an error too: 2^-order of the one that is being measured.
    order = gradings[0].smooth_rate - 0.5
    grid = np.array([gap.worst.difference, gap.final]) / (1 - 0.5**order)
    steps = _step_errors(result, frames, step_tolerance, works) if step_tolerance else (0.0, 0.0)
    return Round(result, gap, float(grid[0]), steps[0], float(np.hypot(grid[1], steps[1])), works)


def _step_errors(
    result: Result, frames: Frames, tolerance: float, works: list[Work]
) -> tuple[float, float]:
    """The distance to a run with clearly more steps: in the worst frame, and at the end.

    Frames may force more steps than were needed. Each run is added to the `works`.
    """

    def steps(own: Result) -> int:
        return own.answer.details["stepping"]["steps"]

    for factor in TIGHTER:
        setup = _changed(result.setup, "time.tolerance", max(tolerance / factor, 1e-15))
        careful, gap = measure_gap(result, frames, setup, result.mesh)
        works += [work_of(careful), gap.worst.work]
        if steps(careful) > 1.4 * steps(result):
            break
    return gap.worst.difference / 0.8, gap.final / 0.8


def _changed(setup: Setup, key: str, value: float) -> Setup:
    return Setup(setup.problem.changed({key: value}))
