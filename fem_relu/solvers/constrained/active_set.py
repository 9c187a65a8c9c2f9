"""The primal-dual active-set method, started from the solution on a coarser grid.

Each step holds the limits that are guessed to act, solves on the rest, and guesses again from the
signs of the forces and the gaps: Newton's method on the complementarity conditions. It needs no
symmetry. Without an M-matrix it can cycle, so it watches its error and says when it has failed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.constrained.complementarity import Complementarity, Iterate
from fem_relu.solvers.constrained.saddle import saddle_inverse
from fem_relu.solvers.norms import length
from fem_relu.solvers.settings import UnsuitableError

MAX_STEPS = 120
PATIENCE = 10
"""Steps that may pass without a new least error."""
ROUGH_REDUCTION = 0.1
"""How well a face is solved while the guess still changes."""
COARSE_TOLERANCE = 1e-5
MAJORITY = 0.55
"""The share of a function's coarse parents that must be in contact for it to start so."""


@dataclass(frozen=True)
class Goal:
    """An error of `tolerance` times the `first` one or, if smaller, the solution's energy."""

    tolerance: float
    first: float

    def target(self, iterate: Iterate) -> float:
        return max(self.tolerance * min(self.first, iterate.energy), iterate.rounding)


@dataclass
class Outcome:
    best: Iterate
    steps: int
    converged: bool


class Guess(NamedTuple):
    """An iterate, with the face to try from it, which need not be the one that its forces mark."""

    iterate: Iterate
    sides: Array
    row_sides: Array

    @classmethod
    def at(cls, iterate: Iterate) -> Guess:
        return cls(iterate, iterate.sides, iterate.row_sides)


def active_set(
    problem: Complementarity, guess: Guess, goal: Goal, max_steps: int = MAX_STEPS
) -> Outcome:
    best = iterate = guess.iterate
    record, since, steps, settled = np.inf, 0, 0, not problem.has_bounds
    while iterate.error > goal.target(iterate):
        if steps == max_steps or since == PATIENCE:
            return Outcome(best, steps, False)
        previous, steps = guess, steps + 1
        try:
            iterate = newton_step(problem, guess, goal.target(iterate), settled)
        except UnsuitableError:
            return Outcome(best, steps, False)
        if not np.isfinite(iterate.error):
            return Outcome(best, steps, False)
        # Going straight from one limit to the other is what makes two-sided problems cycle.
        pairs = (iterate.sides, guess.sides), (iterate.row_sides, guess.row_sides)
        guess = Guess(iterate, *(new * (new != -old) for new, old in pairs))
        settled = np.array_equal(guess.sides, previous.sides)
        best = iterate if iterate.error < best.error else best
        since = 0 if iterate.error < 0.99 * record else since + 1
        record = min(record, iterate.error)
        if iterate.error > previous.iterate.error / 2:
            if best.error <= 100 * best.rounding:
                return Outcome(best, steps, True)
            if since and settled and np.array_equal(guess.row_sides, previous.row_sides):
                return Outcome(best, steps, False)
    return Outcome(iterate, steps, True)


def newton_step(problem: Complementarity, guess: Guess, target: float, settled: bool) -> Iterate:
    """Solve on the face that the sides mark: roughly, or to the `target` if they are `settled`."""
    level, free, acting = problem.level, guess.sides == 0, guess.row_sides != 0
    values = problem.on_sides(guess.iterate.values, guess.sides)
    multipliers = guess.iterate.multipliers * acting
    residual = problem.pushed(multipliers) - level.product(values)
    residual *= free
    rows, misses = None, np.empty(0)
    if acting.any():
        rows = problem.rows[acting]
        limits = np.where(guess.row_sides < 0, problem.row_lower, problem.row_upper)
        misses = limits[acting] - rows @ values
    reduction = ROUGH_REDUCTION
    if settled and (size := length(residual / level.roots)):
        reduction = min(max(0.5 * target / size, 1e-13), reduction)
    correction, pushes = saddle_inverse(level, free, rows)(residual, misses, reduction)
    values += correction
    multipliers[acting] += pushes
    return problem.judged(values, multipliers)


def from_coarser_grids(problem: Complementarity, start: Array) -> Guess | None:
    """A guess whose contact set is right to about a cell, or None if there is no coarser grid.

    An active-set step moves the edge of the contact set by about one cell, so with this guess the
    number of steps does not grow with the grid.
    """
    coarse, transfer = problem.coarser(), problem.level.transfer
    if coarse is None or transfer is None:
        return None
    origin = coarse.judged(transfer.sampled(start).clip(coarse.lower, coarse.upper))
    guess, goal = from_coarser_grids(coarse, origin.values), Goal(COARSE_TOLERANCE, origin.error)
    outcome = active_set(coarse, guess or Guess.at(origin), goal)
    found = outcome.best
    if guess is None and not outcome.converged:
        from fem_relu.solvers.constrained.interior import interior_point

        found = interior_point(coarse, origin).best
    values = problem.level.prolonged(found.values).clip(problem.lower, problem.upper)
    iterate = problem.judged(values, found.multipliers / coarse.row_scale)
    # The forces of an interpolated guess are noise, so take the contact set from the coarse one.
    share = problem.level.prolonged(found.sides * ~coarse.fixed)
    most = problem.level.prolonged(MAJORITY * ~coarse.fixed)
    sides = ((share > most) & (problem.upper < np.inf)).astype(np.int8)
    sides[((share < -most) & (problem.lower > -np.inf)) | problem.fixed] = -1
    return Guess(iterate, sides, found.row_sides)
