"""Operators kept as coefficients at the Gauss points, for degrees whose bands would be huge."""

from collections.abc import Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.loads import over_tiles
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.assembly.stencil import Stencil
from fem_relu.assembly.terms import Term
from fem_relu.basis import Space
from fem_relu.basis.tensor import apply_each, apply_sum
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each


class MatrixFree:
    """A x = sum over terms of B_test^T W c B_trial x, for terms over one region."""

    def __init__(self, space: Space, terms: Sequence[Term]) -> None:
        self.space, self.terms = space, terms
        coefficients = [term.coefficient for term in terms]
        points = prod(axis.cells * (axis.degree + 1) for axis in space)
        require_memory(8 * points * len(set(coefficients)), "the operator")
        self._tiles = list(
            over_tiles(space, terms[0].region, coefficients, lambda _, own: own, grouped=False)
        )

    def add_product(self, vector: Array, total: Array) -> None:
        source = self.space.unfold(vector)
        trials = list(dict.fromkeys(term.pair[1].orders for term in self.terms))

        def work(item: tuple[Quadrature, list[Array]]) -> Array:
            tile, coefficients = item
            bases = [list(map(Rule.basis, tile.rules, orders, strict=True)) for orders in trials]
            slopes = dict(zip(trials, apply_each(bases, source[tile.window]), strict=True))
            fluxes: dict[tuple[int, ...], Array] = {}
            for term, values in zip(self.terms, coefficients, strict=True):
                part, test = values * slopes[term.pair[1].orders], term.test.orders
                fluxes[test] = fluxes[test] + part if test in fluxes else part
            return tile.moments(fluxes.items())

        total += self._gathered(for_each(work, self._tiles))

    def _gathered(self, blocks: Sequence[Array]) -> Array:
        unfolded = np.zeros(self.space.unfolded_shape)
        for (tile, _), block in zip(self._tiles, blocks, strict=True):
            unfolded[tile.window] += block
        return self.space.fold(unfolded)

    def add_diagonal(self, total: Array) -> None:
        if any(axis.periodic and axis.size <= axis.degree for axis in self.space):
            Stencil(self.space, self.terms).add_diagonal(total)
            return

        def work(item: tuple[Quadrature, list[Array]]) -> Array:
            tile, coefficients = item
            squares = [
                [
                    rule.squares(*orders)
                    for rule, orders in zip(tile.rules, term.orders, strict=True)
                ]
                for term in self.terms
            ]
            return apply_sum(list(zip(squares, coefficients, strict=True)))

        total += self._gathered(for_each(work, self._tiles))

    def to_sparse(self) -> Sparse:
        return Stencil(self.space, self.terms).to_sparse()
