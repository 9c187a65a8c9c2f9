"""Pieces of the domain that nothing holds, such as sealed pores, which may span many blocks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Slot, dx
from fem_relu.assembly.terms import Term
from fem_relu.distributed.krylov import Solver
from fem_relu.distributed.matrix import SharedOperator
from fem_relu.distributed.sharing import Exchange, Functions
from fem_relu.errors import InputError
from fem_relu.expressions import ONE
from fem_relu.solvers.kernel import UNBALANCED
from fem_relu.solvers.pieces import label_pieces
from fem_relu.solvers.settings import Settings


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


class FloatingPieces:
    """The constant of each such piece is a null mode, and is fixed by a mean of zero.

    Holding the `pins`, one in each piece, makes the operator regular.
    """

    def __init__(self, operator: SharedOperator, free: Array, names: Array) -> None:
        self._functions = functions = operator.functions
        self._members = names >= 0
        pieces, self._piece = np.unique(names[self._members], return_inverse=True)
        self._exchange, self._count = Exchange(functions.team, pieces, functions.count), len(pieces)
        # In the best conductor, rounding does least harm.
        best = self._is_highest(operator.diagonal)
        self.pins = self._is_highest(np.where(best, functions.numbers, -1))
        ((region, volume),) = dx.pieces(functions.block, ONE)
        slot = Slot(0, (0,) * functions.block.space.dimension)
        self._weights = functions.load([Term(volume, region, slot)])
        self._left, self._noise = self._members.astype(float), 1e-9
        if not operator.is_symmetric:
            # With convection, sources balance against the solution of the transposed problem.
            transposed = SharedOperator(functions, [term.transposed() for term in operator.terms])
            with Solver(transposed, free & ~self.pins, Settings()) as solver:
                self._left = solver.solve(np.zeros(free.shape), self._left)[0]
            left, team = self._left[self._members], functions.team
            high, low = team.max(left.max(initial=-np.inf)), -team.max(-left.min(initial=np.inf))
            cells = min(functions.block.around.whole.space.cells)
            self._noise += (high - low) / max(high, -low) / cells**2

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

    def consistent(self, load: Array) -> Array:
        """The load, less the uniform source that quadrature and rounding left over."""
        volumes = self._totals(self._left * self._weights)
        # Twice, because the first pass may cancel all of the load and leave its own rounding.
        for _ in range(2):
            load = load - self._spread(self._totals(self._left * load) / volumes) * self._weights
        return load

    def centred(self, solution: Array) -> Array:
        means = self._totals(self._weights * solution) / self._totals(self._weights)
        return solution - self._spread(means)

    def require_balance(self, terms: Sequence[Term], load: Array) -> None:
        """Refuse a load that is out of balance by more than its quadrature error."""
        team, left = self._functions.team, self._left
        sizes = self._totals(np.abs(left * load)).clip(1e-300)
        shares = [self._totals(left * load) / sizes]
        if not team.any((np.abs(shares[0]) > self._noise).any()):
            return
        shares += [self._totals(left * self._functions.load(terms, n)) / sizes for n in (1, 2, 5)]
        plain = [
            replace(t, coefficient=abs(t.coefficient)) for t in terms if not any(t.test.orders)
        ]
        gross = self._totals(np.abs(left) * self._functions.load(plain))
        allowed = 3 * np.ptp(shares, axis=0) + self._noise * np.maximum(gross / sizes, 1)
        if (over := np.abs(shares[-1])[np.abs(shares[-1]) > allowed]).size:
            whole = self._functions.block.kept is None
            place = "the boundary" if whole else "one piece of the domain"
            raise InputError(UNBALANCED.format(place=place, share=f"{over.max():.3g}"))


def find_floating_pieces(
    operator: SharedOperator, held: Array, free: Array
) -> FloatingPieces | None:
    """The pieces with no held value and no term in u itself, if there are any."""
    functions = operator.functions
    if functions.block.kept is None and functions.team.any(held.any()):
        return None
    anchors = [
        Term(abs(term.coefficient) if term.coefficient.names else ONE, term.region, term.pair[1])
        for term in operator.terms
        if not any(term.pair[1].orders)
    ]
    names = _name_floating_pieces(functions, held | (functions.load(anchors) > 0))
    return FloatingPieces(operator, free, names) if functions.team.any((names >= 0).any()) else None
