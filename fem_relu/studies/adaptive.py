"""Choose the degree and the knots that meet `grid.tolerance`.

Each round solves on a grid and on a finer one. Their difference estimates the error of the
first, and what each of its cells cannot show of the second says where the next knots go.
"""

from copy import copy
from itertools import pairwise
from math import ceil, exp, floor, log, log10, prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError, ShortfallError, SolveError, TooLargeError
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup
from fem_relu.studies.grading import looks_singular
from fem_relu.studies.rounds import Round, reference_knots, solve_round
from fem_relu.studies.smoothness import Smoothness, smoothness_of
from fem_relu.studies.spacing import denser
from fem_relu.studies.stage import Stage
from fem_relu.studies.start import count_unknowns, first_grid

DEFAULT_TOLERANCE = 1e-6
DEFAULT_UNKNOWNS = 1_000_000
DEFAULT_WORK = 12e6
"""For all rounds together, in the units of `work_of`. A stated `grid.max_unknowns` lifts it."""
FAIR_TRY, HOPELESS = 0.15, 5
"""Spend no more than that share of the work if the tolerance would take that many budgets."""
OUT_OF_WORK = "within the default budget of work"
MAX_ROUNDS = 30
MARGIN = 0.8
"""The share of the tolerance that the estimate must meet, since it may be a little low."""
AIM = 0.5
NOISE = 1e-11
"""Below this share of the solution, rounding may be all that is left of the error."""
LOOSEST_STEPS, TIGHTEST_STEPS = 1e-4, 1e-13


class Refinement:
    """One adaptive solve."""

    def __init__(self, setup: Setup, observer: Observer) -> None:
        grid, time = setup.tables.grid, setup.tables.time
        self.setup, self.observer = setup, observer
        self.tolerance = grid.tolerance or DEFAULT_TOLERANCE
        self.smoothness = smoothness_of(setup)
        self.degree, self.gradings = first_grid(setup, self.smoothness, self.tolerance)
        self.order = self.smoothness.order(self.degree)
        self.budget = grid.max_unknowns or DEFAULT_UNKNOWNS
        self.work_budget, self.spent = np.inf if grid.max_unknowns else DEFAULT_WORK, 0.0
        self.course: list[tuple[int, float]] = []
        """The unknowns and the grid's error in each round."""
        is_ours = time is not None and not time.given("steps", "tolerance")
        self.step_tolerance = LOOSEST_STEPS if is_ours else None
        self.best: Round | None = None
        self.rounds = 0

    def _solved(self) -> Round:
        self.rounds += 1
        cells = " x ".join(str(len(own.knots) - 1) for own in self.gradings)
        reached = f", error {self.best.estimate:.1e} so far" if self.best else ""
        stage = Stage(self.observer, f"round {self.rounds}: {cells} cells{reached}")
        latest = solve_round(self.setup, self.degree, self.gradings, self.step_tolerance, stage)
        self.spent += latest.work()
        self.course.append((max(latest.result.unknowns, 1), latest.grid_error))
        return latest

    def _first(self) -> Round:
        """A grid may be too coarse for Newton's method, or for a staircase to hold a probe."""
        is_staircase = self.smoothness is Smoothness.STAIRCASE
        try:
            return self._solved()
        except (SolveError, InputError) as error:
            knots = [denser(own.knots, own.marks, 3) for own in self.gradings]
            if not (is_staircase or isinstance(error, SolveError)) or not self._fits(knots):
                raise
        for grading, own in zip(self.gradings, knots, strict=True):
            grading.knots = own
        return self._solved()

    def _fits(self, knots: list[Array]) -> bool:
        is_near = prod(len(own) - 1 for own in knots) <= 16 * self.budget
        return is_near and count_unknowns(self.setup, self.degree, knots) <= self.budget

    def _goal(self, latest: Round) -> float:
        """The error to reach."""
        return MARGIN * max(
            self.tolerance * latest.gap.scale, min(self.tolerance, NOISE) * latest.size
        )

    def run(self) -> str | None:
        """Refine until the tolerance is met, or else say what stopped that."""
        aim, promised, setbacks, rounds_at_budget = AIM, np.inf, 0, 0
        while self.rounds < MAX_ROUNDS:
            try:
                latest = self._solved() if self.rounds else self._first()
            except (SolveError, TooLargeError) as error:
                if self.best is None:
                    raise
                is_memory = isinstance(error, TooLargeError)
                return "in the free memory" if is_memory else f"because on a finer grid {error}"
            goal, blames = self._goal(latest), latest.blames(self.gradings)
            if self._learn(latest, blames):
                # No reference so far was graded towards the new singularity, so all flattered.
                self.best = None
                if (latest.error <= goal or rounds_at_budget) and self.rounds < MAX_ROUNDS:
                    continue
            lowest = self.best.estimate if self.best else np.inf
            has_gained = latest.estimate < 0.7 * lowest
            # A rise by far is a feature that has come to light, not a worse grid.
            is_worse = lowest <= latest.estimate <= max(3 * lowest, 1e-8)
            if self.best is None or latest.error <= goal or not is_worse:
                self.best = latest
            if latest.error <= goal:
                return None
            setbacks = 0 if has_gained else setbacks + 1
            if setbacks >= 2 and self.best.estimate < 100 * NOISE:
                return "in double precision"
            if rounds_at_budget >= 2 or (rounds_at_budget and latest.error > 3 * goal):
                return f"within {self.budget:,} unknowns (grid.max_unknowns)"
            if setbacks >= 5:
                return "because the error has stopped falling"
            if promised <= goal:
                aim *= 0.6
            promised = max(aim * goal, latest.grid_error / min(3.0**self.order, 3000))
            share = FAIR_TRY if self._is_hopeless(latest, goal) else 1
            coarsen = not setbacks and latest.result.time is None
            left = share * self.work_budget - self.spent
            while self._forecast(latest, blames, promised, coarsen) > left:
                promised *= 1.3
                if promised > max(0.7 * latest.error, goal):
                    return OUT_OF_WORK
            if self.step_tolerance:
                factor = _tightening(latest, promised)
                self.step_tolerance = max(factor * self.step_tolerance, TIGHTEST_STEPS)
            if latest.grid_error > promised:
                rounds_at_budget += self._move_knots(blames, promised, coarsen)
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
            matters = errors[grading.beside_marks] > 0.05 * max(self._goal(latest), latest.error)
            is_news |= bool((grading.is_slow & ~known & matters).any())
        return is_news

    def _is_hopeless(self, latest: Round, goal: float) -> bool:
        """Whether the better of the last two observed orders leaves the goal far out of reach."""
        # A grid that does not resolve the solution yet shows no order.
        if latest.estimate > 0.1:
            return False
        orders = [
            log(error / later) / log(more / unknowns)
            for (unknowns, error), (more, later) in pairwise(self.course[-3:])
            if more > unknowns and error > later > 0
        ]
        if len(orders) < 2:
            return False
        order = min(max(orders), (self.degree + 1) / len(self.gradings))
        growth = exp(min(log(latest.grid_error / goal) / order, 50))
        return latest.work(growth) > HOPELESS * self.work_budget

    def _forecast(self, latest: Round, blames: list[Array], target: float, coarsen: bool) -> float:
        """The work of a round that aims at the `target` error. Most of it is the reference's."""
        gradings, allowed = list(map(copy, self.gradings)), self._share(blames, target)
        if latest.grid_error > target:
            for grading, errors in zip(gradings, blames, strict=True):
                grading.knots = grading.proposal(errors, allowed, coarsen)
        pairs = zip(reference_knots(gradings), latest.comparison.better[0].space, strict=True)
        growth = prod(1 + (len(knots) - len(axis.knots)) / axis.size for knots, axis in pairs)
        # The error of a step goes as this power of its length.
        power = 3 if self.setup.constraints else 4
        return latest.work(growth, _tightening(latest, target) ** (-1 / power))

    def _share(self, blames: list[Array], target: float) -> float:
        """The error of each new cell, if all share the `target` equally."""
        pairs, allowed = list(zip(self.gradings, blames, strict=True)), target
        for _ in range(8):
            parts = [own.parts(errors, allowed)[errors > allowed / 10] for own, errors in pairs]
            allowed = target / np.sqrt(1 + sum(own.sum() for own in parts))
        return allowed

    def _move_knots(self, blames: list[Array], target: float, coarsen: bool) -> bool:
        """Aim at the `target` error. True if the budget of unknowns forbids it."""
        pairs = list(zip(self.gradings, blames, strict=True))
        allowed, is_capped = self._share(blames, target), False
        while allowed < max(errors.max() for errors in blames):
            knots = [own.proposal(errors, allowed, coarsen or is_capped) for own, errors in pairs]
            if self._fits(knots):
                for grading, own in zip(self.gradings, knots, strict=True):
                    grading.knots = own
                break
            allowed, is_capped = allowed * 1.04 ** (self.order + 0.5), True
        return is_capped


def _tightening(latest: Round, target: float) -> float:
    """The factor on the tolerance of the steps that keeps their error well below the `target`."""
    if latest.step_error <= 0.5 * target:
        return 1.0
    return max(0.3 * target / latest.step_error, 1e-3)


def solve_to_tolerance(setup: Setup, observer: Observer) -> Result:
    """A solution whose estimated relative L2 error meets the tolerance, or a `ShortfallError`."""
    refinement = Refinement(setup, observer)
    obstacle, tolerance = refinement.run(), refinement.tolerance
    best = refinement.best
    assert best is not None
    result, estimate = best.result, best.relative(best.final_error)
    if setup.tables.time and observer.wants_frames:
        result = solve_on(result.setup, result.mesh, observer)
    accuracy = {"estimate": estimate, "tolerance": tolerance, "rounds": refinement.rounds}
    result.answer.details["accuracy"] = accuracy
    if setup.tables.time:
        accuracy["frames"] = best.estimate
        if refinement.step_tolerance is None:
            result.notes.append(
                "The estimate leaves out the error of the steps, which [time] sets."
            )
        if estimate <= tolerance < accuracy["frames"]:
            result.notes.append(
                f"The end meets the tolerance, but for some earlier frame that is out of reach "
                f"{obstacle}: its error is about {accuracy['frames']:.1e} of the largest frame."
            )
    if estimate > tolerance:
        raise ShortfallError(
            f"grid.tolerance: {tolerance:g} is out of reach {obstacle}; it reached an estimated "
            f"error of {estimate:.1e} with {result.unknowns:,} unknowns. "
            + _advice(refinement, obstacle, best.estimate),
            result,
        )
    return result


def _advice(refinement: Refinement, obstacle: str | None, reached: float) -> str:
    """What to type next."""
    wish = 1.5 * reached / MARGIN
    unit = 10.0 ** floor(log10(wish))
    options = [f"grid.tolerance={ceil(wish / unit) * unit:.0e} to accept that"] * (wish < 0.5)
    if obstacle == OUT_OF_WORK:
        options.append(f"grid.max_unknowns={DEFAULT_UNKNOWNS} to go on for as long as it takes")
    options.append("grid.cells=N for a grid of your own")
    advice = f"Use --set {', or '.join(options)}"
    is_cut = refinement.setup.domain.keep.names and refinement.smoothness is Smoothness.STAIRCASE
    return advice + "; a curved keep is a staircase, which domain.map avoids" * bool(is_cut)
