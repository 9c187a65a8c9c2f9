"""A constrained linear problem on one level, and how far a guess is from solving it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.solvers.levels import Level

EPSILON = float(np.finfo(float).eps)


@dataclass
class Iterate:
    """A guess, judged. A side is -1 or 1 where a lower or an upper limit should act, else 0."""

    values: Array
    multipliers: Array
    forces: Array
    """A x - load - C^T multipliers, which the bounds must supply."""
    sides: Array
    row_sides: Array
    error: float
    """The length of D^1/2 (x - clip(x - forces / D)), with its like for the rows."""
    energy: float
    rounding: float


class Complementarity:
    """A x = load + C^T m + f within the limits, where f and m push only at a limit that is met.

    For a symmetric A those are the conditions for the least x^T A x / 2 - load^T x. A held
    coefficient has equal limits. Each row is stored over its `row_scale`, so that it has unit
    length in the norm of D^-1, where D is the diagonal of A.
    """

    def __init__(
        self,
        level: Level,
        load: Array,
        limits: tuple[Array, Array],
        rows: Sparse,
        row_limits: tuple[Array, Array],
    ) -> None:
        self.level, self.load, (self.lower, self.upper) = level, load, limits
        self.fixed, self.has_bounds = self.lower >= self.upper, has_bounds(*limits)
        self.rows, self.row_scale = rows, np.ones(rows.shape[0])
        self.has_rows = rows.shape[0] > 0
        if self.has_rows:
            lengths = np.sqrt(rows.power(2) @ (1 / level.diagonal))
            self.row_scale = np.where(lengths > 0, lengths, 1)
            self.rows = rows.multiply(1 / self.row_scale[:, None]).tocsr()
        self.row_lower, self.row_upper = (limit / self.row_scale for limit in row_limits)
        self.equalities = self.row_lower >= self.row_upper

    def pushed(self, multipliers: Array) -> Array:
        """The load, with the forces of the rows."""
        return self.load + self.rows.T @ multipliers if self.has_rows else self.load

    def judged(self, values: Array, multipliers: Array | None = None) -> Iterate:
        multipliers = np.zeros(len(self.row_scale)) if multipliers is None else multipliers
        level = self.level
        forces = level.product(values)
        energy = abs(np.einsum("i,i", values, forces)) ** 0.5
        forces -= self.pushed(multipliers)
        sides, misses = _projected(values, forces / level.diagonal, self.lower, self.upper)
        error, row_sides = length(misses * level.roots), sides[:0]
        if self.has_rows:
            reached = self.rows @ values
            row_sides, misses = _projected(reached, multipliers, self.row_lower, self.row_upper)
            error = float(np.hypot(error, length(misses)))
        rounding = 8 * EPSILON * length(values * level.roots)
        sides[self.fixed], row_sides[self.equalities] = -1, -1
        return Iterate(values, multipliers, forces, sides, row_sides, error, energy, rounding)

    def on_sides(self, iterate: Iterate) -> Array:
        """The values, with those that should be at a bound put there."""
        values = iterate.values.copy()
        np.copyto(values, self.lower, where=iterate.sides < 0)
        np.copyto(values, self.upper, where=iterate.sides > 0)
        return values

    def coarser(self) -> Complementarity | None:
        """The Galerkin problem on the next level, with the bounds sampled there."""
        level, transfer = self.level.coarser, self.level.transfer
        if level is None or transfer is None:
            return None
        # A coefficient that a cut leaves without a cell holds nothing.
        held = transfer.sampled(np.where(self.fixed & self.level.alive, self.lower, np.inf))
        held[~level.alive] = 0
        lower, upper = (
            np.where(held < np.inf, held, transfer.sampled(np.where(self.fixed, none, limit)))
            for limit, none in ((self.lower, -np.inf), (self.upper, np.inf))
        )
        rows = self.rows @ transfer.prolongation if self.has_rows else self.rows[:, : level.size]
        return Complementarity(
            level,
            transfer.restriction @ self.load,
            (lower, np.maximum(lower, upper)),
            rows,
            (self.row_lower, self.row_upper),
        )


def has_bounds(lower: Array, upper: Array) -> bool:
    """Whether some coefficient has a limit and yet room to move."""
    return bool((((lower > -np.inf) | (upper < np.inf)) & (lower < upper)).any())


def _projected(values: Array, pushes: Array, lower: Array, upper: Array) -> tuple[Array, Array]:
    """The side that values - pushes lies beyond, and values - clip(values - pushes)."""
    most, least = values - lower, values - upper
    sides = (pushes < least).view(np.int8) - (pushes > most).view(np.int8)
    return sides, np.maximum(np.minimum(pushes, most, out=most), least, out=most)


def length(vector: Array) -> float:
    return float(np.einsum("i,i", vector, vector)) ** 0.5
