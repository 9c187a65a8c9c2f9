"""Pieces of the domain that nothing holds, such as sealed pores, which may span many blocks."""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Slot, dx
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.distributed.layout import SharedLayout
from fem_relu.distributed.sharing import Exchange, Functions
from fem_relu.expressions import ONE
from fem_relu.solvers.kernel import NullModes, anchored, transposed_modes
from fem_relu.solvers.pieces import label_pieces


def _name_floating_pieces(functions: Functions, anchored: Array) -> Array:
    """For each function, the highest number in its piece, or -1 if that has an `anchored` one.

    Each block labels its own pieces. They pass the highest name that they know to the pieces that
    share a function with them, until none learns a higher one.
    """
    labels, count = label_pieces(functions.block)
    living = labels >= 0
    labels, names = labels[living], np.where(anchored, np.inf, functions.numbers)
    known = None
    while True:
        highest = np.full(count, -1.0)
        np.maximum.at(highest, labels, names[living])
        if not functions.team.any(known is None or (highest > known).any()):
            return np.where(np.isfinite(names), names, -1).astype(int)
        known, names = highest, np.full(names.shape, -1.0)
        names[living] = highest[labels]
        names = functions.max(names)


class FloatingPieces(NullModes):
    """The constant of each such piece is a null mode. Each rank knows those on its block."""

    def __init__(self, layout: SharedLayout, operator: Operator, names: Array) -> None:
        self._functions = functions = layout.functions
        self._members = names >= 0
        pieces, self._piece = np.unique(names[self._members], return_inverse=True)
        self._exchange, self._count = Exchange(functions.team, pieces, functions.count), len(pieces)
        # In the best conductor, rounding does least harm.
        best = self._is_highest(operator.diagonal())
        self.pins = self._is_highest(np.where(best, functions.numbers, -1))
        ((region, volume),) = dx.pieces(functions.block, ONE)
        slot = Slot(0, (0,) * functions.block.space.dimension)
        self._weights = functions.load([Term(volume, region, slot)])
        self._left = self._members.astype(float)
        if not operator.is_symmetric:
            cells = functions.block.around.whole.space.cells
            self._left, self.uncertainty = transposed_modes(
                layout, operator, self._members, self.pins, cells
            )

    def _is_highest(self, values: Array) -> Array:
        highest = np.full(self._count, -np.inf)
        np.maximum.at(highest, self._piece, values[self._members].astype(float))
        return self._members & (values == self._spread(self._exchange.max(highest)))

    def _totals(self, values: Array) -> Array:
        """The sum of a whole array over each piece that reaches this block."""
        own = (values * self._functions.owned)[self._members]
        return self._exchange.sum(np.bincount(self._piece, own, self._count))

    def _spread(self, by_piece: Array) -> Array:
        values = np.zeros(self._members.shape)
        values[self._members] = by_piece[self._piece]
        return values

    def centred(self, solution: Array) -> Array:
        means = self._totals(self._weights * solution) / self._totals(self._weights)
        return solution - self._spread(means)

    def _balanced(self, load: Array) -> Array:
        return load - self._spread(self._net(load) / self._net(self._weights)) * self._weights

    def _net(self, load: Array) -> Array:
        return self._totals(self._left * load)

    def _gross(self, load: Array) -> Array:
        return self._totals(np.abs(self._left * load))

    def _load(self, system: System, terms: Sequence[Term], extra: int = 0) -> Array:
        return self._functions.load(terms, extra)


def find_floating_pieces(layout: SharedLayout, operator: Operator) -> FloatingPieces | None:
    """The pieces with no held value and no term in u itself, if there are any."""
    if layout.system.mesh.kept is None and layout.anywhere(layout.held.any()):
        return None
    names = _name_floating_pieces(layout.functions, anchored(layout, operator)[0])[None]
    return FloatingPieces(layout, operator, names) if layout.anywhere((names >= 0).any()) else None
