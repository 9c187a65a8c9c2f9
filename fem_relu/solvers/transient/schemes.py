"""Diagonally implicit Runge-Kutta schemes, as tables.

The implicit stages of an L-stable pair all have one diagonal entry, and so share one matrix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from fem_relu.arrays import Array


@dataclass(frozen=True, eq=False)
class Tableau:
    """Stage i is y + h sum_j matrix[i, j] K_j, and the step is y + h weights . K."""

    matrix: Array
    weights: Array
    errors: Array
    """h errors . K estimates the error of a step, and falls as h ^ `error_order`."""
    error_order: int

    @cached_property
    def nodes(self) -> Array:
        return self.matrix.sum(axis=1)


@dataclass(frozen=True)
class Scheme:
    """`first` starts, and starts again after a jump, where no rate is known. `then` goes on."""

    name: str
    order: int
    first: Tableau
    then: Tableau
    conserving: bool = False


def _stiffly_accurate(
    rows: Sequence[Sequence[float]], embedded: Sequence[float], error_order: int, caution: float = 1
) -> Tableau:
    matrix = np.array([[*row, *[0.0] * (len(rows) - len(row))] for row in rows])
    return Tableau(matrix, matrix[-1], caution * (matrix[-1] - np.array(embedded)), error_order)


def _midpoints(shares: Sequence[float], errors: Sequence[float]) -> Tableau:
    """Several steps of the implicit midpoint rule in a row. Each conserves quadratic energies."""
    weights = np.array(shares)
    matrix = np.tril(np.tile(weights, (len(weights), 1))) - np.diag(weights / 2)
    return Tableau(matrix, weights, np.array(errors), 4)


def _suzuki() -> Tableau:
    """Five midpoint steps of order 4, with an estimate that is the phase error of 30 radians."""
    outer = 1 / (4 - 4 ** (1 / 3))
    plain = _midpoints([outer, outer, 1 - 4 * outer, outer, outer], [])
    offsets = plain.nodes - 0.5
    errors = np.array([offsets[1], -offsets[0], 0, offsets[0], -offsets[1]])
    size = errors @ plain.matrix @ plain.matrix @ plain.nodes
    return _midpoints(plain.weights.tolist(), errors * 30 * np.sum(plain.weights**5) / 80 / size)


_GAMMA, _SIDE = 1 - sqrt(0.5), sqrt(2) / 4

TR_BDF2 = Scheme(
    "tr-bdf2",
    2,
    _stiffly_accurate([[_GAMMA], [1 - _GAMMA, _GAMMA]], [1, 0], 2),
    _stiffly_accurate(
        [[0], [_GAMMA, _GAMMA], [_SIDE, _SIDE, _GAMMA]],
        [(1 - _SIDE) / 3, (3 * _SIDE + 1) / 3, _GAMMA / 3],
        3,
    ),
)

# Hairer and Wanner's SDIRK4, then Kennedy and Carpenter's ESDIRK4(3)6L, whose stages have order 2.
ESDIRK4 = Scheme(
    "esdirk4",
    4,
    _stiffly_accurate(
        [
            [1 / 4],
            [1 / 2, 1 / 4],
            [17 / 50, -1 / 25, 1 / 4],
            [371 / 1360, -137 / 2720, 15 / 544, 1 / 4],
            [25 / 24, -49 / 48, 125 / 16, -85 / 12, 1 / 4],
        ],
        [59 / 48, -17 / 96, 225 / 32, -85 / 12, 0],
        4,
    ),
    _stiffly_accurate(
        [
            [0],
            [1 / 4, 1 / 4],
            [8611 / 62500, -1743 / 31250, 1 / 4],
            [5012029 / 34652500, -654441 / 2922500, 174375 / 388108, 1 / 4],
            [
                15267082809 / 155376265600,
                -71443401 / 120774400,
                730878875 / 902184768,
                2285395 / 8070912,
                1 / 4,
            ],
            [82889 / 524892, 0, 15625 / 83664, 69875 / 102672, -2260 / 8211, 1 / 4],
        ],
        [
            4586570599 / 29645900160,
            0,
            178811875 / 945068544,
            814220225 / 1159782912,
            -3700637 / 11593932,
            61727 / 225920,
        ],
        4,
        # The two weights of the last stage are so close that a sudden load would go unnoticed.
        caution=8,
    ),
)

MIDPOINT = Scheme("midpoint", 2, _midpoints([1], [0]), _midpoints([1], [0]), conserving=True)
MIDPOINT4 = Scheme("midpoint4", 4, _suzuki(), _suzuki(), conserving=True)
