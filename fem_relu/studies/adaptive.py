"""Choose the degree and the knots that meet `grid.tolerance`.

Each round solves on a grid and on a finer one. Their difference estimates the error of the
first, and what each of its cells cannot show of the second says where the next knots go.
"""

from dataclasses import dataclass
from math import log10, prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError, ShortfallError, SolveError, TooLargeError
from fem_relu.expressions import ONE
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup
from fem_relu.studies.comparison import Comparison, compare, spare_modes
from fem_relu.studies.grading import Grading, first_gradings, looks_singular
from fem_relu.studies.smoothness import Smoothness, smoothness_of
from fem_relu.studies.stage import Stage

DEFAULT_TOLERANCE = 1e-6
DEFAULT_BUDGET = 200_000
MAX_ROUNDS = 30
MARGIN = 0.8
"""The share of the tolerance that the estimate must meet, since it may be a little low."""
AIM = 0.5
NOISE = 1e-11
"""Below this share of the solution, rounding may be all that is left of the error."""


@dataclass
class Round:
    result: Result
    comparison: Comparison
    error: float

    @property
    def estimate(self) -> float:
        return self.error / self.comparison.size if self.error else 0.0


class Refinement:
    """One adaptive solve."""

    def __init__(self, setup: Setup, observer: Observer) -> None:
        grid = setup.tables.grid
        self.observer, self.tolerance = observer, grid.tolerance or DEFAULT_TOLERANCE
        self.setup, self.checker = setup, _checker(setup)
        self.smoothness = smoothness_of(setup)
        self.degree = grid.degree or self._chosen_degree()
        self.budget = grid.max_unknowns or DEFAULT_BUDGET
        self.gradings = self._first_gradings()
        self.best: Round | None = None
        self.rounds = 0

    @property
    def order(self) -> int:
        return self.smoothness.order(self.degree)

    def _chosen_degree(self) -> int:
        """High enough that the digits asked for take few cells, unless the data forbid."""
        lowest = self.setup.equation.continuity + 1
        if self.smoothness is Smoothness.STAIRCASE:
            return lowest
        if self.setup.voxels or (self.setup.constraints and self.smoothness is Smoothness.FRONT):
            return lowest + 1
        # A cut in a solid leaves no quick solver, and its edges gain little from a high degree.
        is_cut_solid = self.setup.domain.dimension > 2 and self.setup.domain.keep is not ONE
        highest = 4 if is_cut_solid or self.smoothness is Smoothness.FRONT else 8
        return int(np.clip(round(1 - 0.7 * log10(self.tolerance)), lowest + 1, highest))

    def _count(self, mesh: Mesh) -> int:
        """The unknowns, with those that a boundary may hold."""
        return int(np.count_nonzero(mesh.active)) * np.size(self.setup.equation.unknown)

    def _first_gradings(self) -> list[Grading]:
        """The usual start if the budget allows it, and else the best that it does allow."""
        setup, grid = self.setup, self.setup.tables.grid
        dimension = setup.domain.dimension
        cells = {1: 8, 2: 8, 3: 4}.get(dimension, 2)
        if self.smoothness is Smoothness.STAIRCASE:
            cells *= 4
        if setup.tables.eigen:
            cells += round(2 * setup.tables.eigen.count ** (1 / dimension))
        while True:
            for seeded in (True, False):
                gradings = first_gradings(setup, cells, self.order, seeded)
                count = self._count(setup.mesh(self.degree, [own.knots for own in gradings]))
                if count <= self.budget:
                    return gradings
                if grid.max_unknowns is None:
                    self.budget = count
                    return gradings
            if cells > 1:
                cells //= 2
            elif grid.degree is None and self.degree > setup.equation.continuity + 1:
                self.degree -= 1
            else:
                raise InputError(f"grid.max_unknowns: the coarsest grid needs {count}")

    def _solved(self) -> Round:
        self.rounds += 1
        mesh = self.setup.mesh(self.degree, [own.knots for own in self.gradings])
        reached = f", error {self.best.estimate:.1e} so far" if self.best else ""
        stage = Stage(self.observer, f"round {self.rounds}: {mesh.space.size:,} unknowns{reached}")
        result = solve_on(self.setup, mesh, stage)
        finer = self.checker.mesh(self.degree, [own.reference() for own in self.gradings])
        comparison = compare(result, solve_on(self.checker, finer, stage))
        # The reference has an error too: 2^-order of the one that is being measured.
        return Round(result, comparison, comparison.difference / (1 - 0.5**self.order))

    def _goal(self, comparison: Comparison) -> float:
        """The error to reach. An offset, such as 300 K, does not excuse missing what is on it."""
        scale = min(comparison.size, 3 * comparison.variation)
        return MARGIN * max(self.tolerance * scale, min(self.tolerance, NOISE) * comparison.size)

    def run(self) -> str | None:
        """Refine until the tolerance is met, or else say what stopped that."""
        aim, setbacks, rounds_at_budget = AIM, 0, 0
        promised = np.inf
        while self.rounds < MAX_ROUNDS:
            try:
                latest = self._solved()
            except TooLargeError:
                if self.best is None:
                    raise
                return "in the memory that is free"
            except SolveError as error:
                if self.best is None:
                    raise
                return f"because on a finer grid {error}"
            goal = self._goal(latest.comparison)
            blames = _blames(latest, self.gradings)
            if self._learn(latest, blames) and latest.error <= goal:
                # The reference was not graded towards the new singularity, so it flatters.
                continue
            has_gained = self.best is None or latest.estimate < 0.7 * self.best.estimate
            if self.best is None or latest.estimate < self.best.estimate or latest.error <= goal:
                self.best = latest
            if latest.error <= goal:
                return None
            setbacks = 0 if has_gained else setbacks + 1
            if setbacks >= 2 and self.best.estimate < 100 * NOISE:
                return "in double precision"
            if rounds_at_budget >= 2 or (rounds_at_budget and latest.error > 3 * goal):
                return f"within {self.budget:,} unknowns (grid.max_unknowns)"
            if setbacks >= 6:
                return "because the error has stopped falling"
            if promised <= goal:
                aim *= 0.6
            promised = max(aim * goal, latest.error / min(3.0**self.order, 3000))
            rounds_at_budget += self._move_knots(blames, promised, coarsen=not setbacks)
        return f"in {MAX_ROUNDS} rounds"

    def _learn(self, latest: Round, blames: list[Array]) -> bool:
        """Update the rates. True if a singularity has come to light that could matter."""
        comparison, is_news = latest.comparison, False
        for index, (grading, errors) in enumerate(zip(self.gradings, blames, strict=True)):
            known = grading.is_slow
            piles = grading.piled_up(comparison.differences[index], comparison.unresolved[index])
            np.maximum.at(errors, grading.beside_marks, piles)
            is_singular = looks_singular(comparison.better, index, grading.sides)
            grading.learn(errors, is_singular | (piles > 0))
            matters = errors[grading.beside_marks] > 0.05 * self._goal(latest.comparison)
            is_news |= bool((grading.is_slow & ~known & matters).any())
        return is_news

    def _move_knots(self, blames: list[Array], target: float, coarsen: bool) -> bool:
        """Share the `target` error equally among the new cells. True if the budget forbids it."""
        pairs = list(zip(self.gradings, blames, strict=True))
        allowed = target
        for _ in range(8):
            parts = [own.parts(errors, allowed)[errors > allowed / 10] for own, errors in pairs]
            allowed = target / np.sqrt(1 + sum(own.sum() for own in parts))
        is_capped = False
        while allowed < 1e6 * max(errors.max() for errors in blames):
            knots = [own.proposal(errors, allowed, coarsen or is_capped) for own, errors in pairs]
            fewest = prod(len(own) - 1 for own in knots)
            if fewest <= 16 * self.budget and (
                self._count(self.setup.mesh(self.degree, knots)) <= self.budget
            ):
                for grading, own in zip(self.gradings, knots, strict=True):
                    grading.knots = own
                break
            allowed, is_capped = allowed * 1.04 ** (self.order + 0.5), True
        return is_capped


def _blames(latest: Round, gradings: list[Grading]) -> list[Array]:
    """The error, shared among the cells of each axis.

    What the cells cannot show accounts for most of it. The rest is pollution: error that a
    singularity spreads over the domain. It is laid on the cells whose error is steepest.
    """
    squares = [errors**2 for errors in latest.comparison.unresolved]
    local = sum(own.sum() for own in squares)
    if not local > (1e-6 * latest.error) ** 2:
        count = sum(map(len, squares))
        return [np.full(len(own), latest.error / np.sqrt(count)) for own in squares]
    steep = [
        own * np.ptp(grading.knots) / np.diff(grading.knots)
        for own, grading in zip(squares, gradings, strict=True)
    ]
    kept = min(1, latest.error**2 / local)
    spread = (latest.error**2 - kept * local) / sum(own.sum() for own in steep)
    return [np.sqrt(kept * a + spread * b) for a, b in zip(squares, steep, strict=True)]


def _checker(setup: Setup) -> Setup:
    """The problem that the references solve."""
    if setup.tables.eigen:
        count = setup.tables.eigen.count + spare_modes(setup.domain.dimension)
        return Setup(setup.problem.changed({"eigen.count": count}))
    return setup


def solve_to_tolerance(setup: Setup, observer: Observer) -> Result:
    """A solution whose estimated relative L2 error meets the tolerance, or a `ShortfallError`."""
    refinement = Refinement(setup, observer)
    obstacle = refinement.run()
    assert refinement.best is not None
    result, estimate = refinement.best.result, refinement.best.estimate
    if setup.tables.time:
        result = solve_on(refinement.setup, result.mesh, observer)
    result.answer.details["accuracy"] = {
        "estimate": estimate,
        "tolerance": refinement.tolerance,
        "rounds": refinement.rounds,
    }
    if estimate > refinement.tolerance:
        message = (
            f"grid.tolerance: {refinement.tolerance:g} is out of reach {obstacle}; it reached "
            f"an estimated error of {estimate:.1e} with {result.unknowns:,} unknowns"
        )
        raise ShortfallError(message, result)
    return result
