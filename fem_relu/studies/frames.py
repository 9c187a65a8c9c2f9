"""The gap between two solves of one problem: at the end and, in time, in the frames before it."""

from dataclasses import dataclass

from fem_relu.assembly.field import norms
from fem_relu.assembly.mesh import Mesh
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup
from fem_relu.solvers.transient.run import FRAMES
from fem_relu.solvers.transient.stepping import DECAY
from fem_relu.studies.comparison import Comparison, compare, solution_of


class Frames(Observer):
    """Keeps frames by their number: all, or if there are many, the first two and an even spread."""

    def __init__(self, setup: Setup, observer: Observer) -> None:
        time = setup.tables.time
        self.observer, self.stride = observer, -(-((time and time.frames) or 1) // FRAMES)
        self.kept: dict[int, Result] = {}
        self._count = 0

    def progress(self, label: str, fraction: float | None = None) -> None:
        self.observer.progress(label, fraction)

    def frame(self, result: Result) -> None:
        if self._count <= 1 or self._count % self.stride == 0:
            self.take(self._count, result)
        self._count += 1

    def take(self, number: int, result: Result) -> None:
        self.kept[number] = result


class _Twins(Frames):
    """Compares each frame, as it comes, with that of an earlier run."""

    def __init__(self, setup: Setup, earlier: Frames) -> None:
        super().__init__(setup, earlier.observer)
        self.earlier, self.end = earlier.kept, setup.timing.end
        self.comparisons: list[Comparison] = []

    def take(self, number: int, result: Result) -> None:
        # The first frame is the initial state, which may jump, and the last is compared anyway.
        if number and result.time != self.end:
            comparison = compare(self.earlier[number], result, len(self.earlier))
            comparison.better = []
            self.comparisons.append(comparison)


@dataclass
class Gap:
    """The end counts against its own size, and any other frame against the largest."""

    worst: Comparison
    """That at the end, raised to what the frames show on its scale."""
    final: float
    """The difference at the end alone."""
    size: float
    """That of the end, but not below a floor if the solution has all but died away."""
    scale: float
    """The same, or less if most of it is an offset such as 300 K."""


def measure_gap(result: Result, frames: Frames, setup: Setup, mesh: Mesh) -> tuple[Result, Gap]:
    """Solve `setup` on `mesh`, and compare that with a result and its frames."""
    twins = _Twins(setup, frames)
    better = solve_on(setup, mesh, twins)
    last, initial = compare(result, better), frames.kept.get(0)
    start = norms(initial.mesh, solution_of(initial), ["l2"])["l2"] if initial else last.size

    def scale_of(own: Comparison) -> float:
        # A level that moves is no mere offset.
        return min(own.size, 3 * own.variation + abs(own.size - start))

    floor = DECAY * max([start, *(own.size for own in twins.comparisons)]) if initial else 0.0
    scale = max(scale_of(last), floor)
    largest, worst = max([scale, *map(scale_of, twins.comparisons)]), last
    for own in twins.comparisons:
        worst = worst.or_worse(own, scale / (largest or 1))
    return better, Gap(worst, last.difference, max(last.size, floor), scale)
