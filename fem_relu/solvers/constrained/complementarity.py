"""A constrained linear problem on one level, and how far a guess is from solving it."""

from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.parallel import in_pieces
from fem_relu.solvers.constrained.levels import Level
from fem_relu.solvers.linear import EPSILON


@dataclass(frozen=True)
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
        sides, row_sides = np.empty(level.size, np.int8), np.empty(len(multipliers), np.int8)
        arrays = values, forces, self.pushed(multipliers), level.roots, self.lower, self.upper
        squares = np.sum(in_pieces(_judge_piece, *arrays, sides), axis=0)
        if self.has_rows:
            limits = self.row_lower, self.row_upper
            misses = _projected(self.rows @ values, multipliers, *limits, row_sides)
            squares[0] += misses @ misses
        error, energy, size = np.sqrt(np.abs(squares)).tolist()
        rounding = 8 * EPSILON * size
        return Iterate(values, multipliers, forces, sides, row_sides, error, energy, rounding)

    def on_sides(self, values: Array, sides: Array) -> Array:
        """The values, with those that should be at a bound put there."""
        values = values.copy()
        np.copyto(values, self.lower, where=sides < 0)
        np.copyto(values, self.upper, where=sides > 0)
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
        rows = self.rows @ transfer.matrix if self.has_rows else self.rows[:, : level.size]
        return Complementarity(
            level,
            self.level.restricted(self.load),
            (lower, np.maximum(lower, upper)),
            rows,
            (self.row_lower, self.row_upper),
        )


def has_bounds(lower: Array, upper: Array) -> bool:
    """Whether some coefficient has a limit and yet room to move."""
    return bool((((lower > -np.inf) | (upper < np.inf)) & (lower < upper)).any())


def _judge_piece(
    values: Array, image: Array, load: Array, roots: Array, lower: Array, upper: Array, sides: Array
) -> tuple[Array, Array, Array]:
    """Turn A x into the forces, fill in the sides, and square the error, energy and size."""
    energy = values @ image
    image -= load
    pushes = np.square(roots)
    misses = _projected(values, np.divide(image, pushes, out=pushes), lower, upper, sides)
    misses *= roots
    scaled = np.multiply(values, roots, out=pushes)
    return misses @ misses, energy, scaled @ scaled


def _projected(values: Array, pushes: Array, lower: Array, upper: Array, sides: Array) -> Array:
    """values - clip(values - pushes). `sides` gets the limit that values - pushes lies beyond."""
    most, least = values - lower, values - upper
    np.less(pushes, least, out=sides.view(bool))
    sides[(pushes > most) | (lower >= upper)] = -1
    return np.maximum(np.minimum(pushes, most, out=most), least, out=most)
