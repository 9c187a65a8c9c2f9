"""An operator's diagonal D, which gives norms that do not depend on units."""

from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError
from fem_relu.parallel import in_pieces

RANGE = 1e70
"""The root of an entry must lie between this and its inverse."""


class Diagonal:
    """It is a large array, so it is found only when it is needed."""

    def __init__(self, operator: Operator, free: Array) -> None:
        self.operator, self.free = operator, free

    @cached_property
    def _found(self) -> tuple[Array, bool]:
        roots = self.operator.diagonal()
        lowest = min(in_pieces(_take_roots, roots, np.ascontiguousarray(self.free)))
        largest = roots.max()
        if largest and not 1 / RANGE < largest < RANGE:
            raise InputError(
                "equation: in these units the matrix entries fall outside 1e-140 to 1e140, "
                "where their products overflow; choose other units"
            )
        if not roots.min():
            roots[roots == 0] = largest or 1
        return roots, lowest > 0

    @property
    def roots(self) -> Array:
        """|D|^1/2, with the largest in place of any zero."""
        return self._found[0]

    @property
    def is_positive(self) -> bool:
        """On the free coefficients."""
        return self._found[1]

    def of_load(self, residual: Array) -> float:
        """|D^-1/2 r|, which never exceeds the error's energy much."""
        return self._length(residual, np.divide)

    def of_solution(self, solution: Array) -> float:
        """|D^1/2 u|, the size of the products that A u sums."""
        return self._length(solution, np.multiply)

    def _length(self, vector: Array, combine: np.ufunc) -> float:
        def square(piece: Array, roots: Array) -> float:
            scaled = combine(piece, roots)
            return np.dot(scaled, scaled)

        return float(sum(in_pieces(square, np.ascontiguousarray(vector), self.roots)) ** 0.5)


def _take_roots(diagonal: Array, free: Array) -> float:
    """Overwrite entries with the roots of their sizes, and return the lowest that is free."""
    lowest = diagonal.min()
    lowest = lowest if lowest > 0 else diagonal.min(where=free, initial=1)
    np.sqrt(np.abs(diagonal, out=diagonal), out=diagonal)
    return lowest
