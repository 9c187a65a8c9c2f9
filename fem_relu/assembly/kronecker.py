"""Operators that are sums of Kronecker products, and never stored as more than their factors."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.factors import Factored
from fem_relu.assembly.quadrature import Rule
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.basis.tensor import add_outers, along, apply, apply_sum, kronecker
from fem_relu.parallel import PIECE, for_each, split


class KroneckerSum:
    """sum_t A_t1 x ... x A_td, with one sparse matrix for each product and axis."""

    def __init__(self, factored: Sequence[Factored]) -> None:
        # Equal factors are one matrix, so that the products can share their steps.
        known: dict[tuple, Sparse] = {}

        def factor(rule: Rule, values: Array, orders: tuple[int, int], scale: float) -> Sparse:
            if (key := (rule, id(values), orders, scale)) not in known:
                known[key] = rule.matrix(scale * values, *orders)
            return known[key]

        self.products: list[list[Sparse]] = []
        for own in factored:
            scales = [own.scale] + [1.0] * (len(own.rules) - 1)
            self.products.append(
                list(map(factor, own.rules, own.values, own.term.orders, scales, strict=True))
            )
        self.shape = tuple(matrix.shape[0] for matrix in self.products[0])
        self._runs = split(self.shape[0], prod(self.shape) // (2 * PIECE))

    def mapped[Outcome](self, change: Callable[[int, Sparse], Outcome]) -> list[list[Outcome]]:
        """The products with change(axis, factor) for each factor, called once for equal ones."""
        factors = {id(m): (axis, m) for own in self.products for axis, m in enumerate(own)}
        changed = {key: change(*own) for key, own in factors.items()}
        return [[changed[id(matrix)] for matrix in own] for own in self.products]

    @cached_property
    def diagonals(self) -> list[list[Array]]:
        return self.mapped(lambda _, matrix: matrix.diagonal())

    @cached_property
    def _slabs(self) -> list[tuple[slice, list[list[BandMatrix]]]]:
        """Runs of the first axis that stay in cache, each with its rows of the products."""
        whole = self.mapped(lambda _, matrix: BandMatrix(matrix))
        if len(self._runs) == 1:
            return [(self._runs[0], whole)]

        def part(rows: slice) -> list[list[BandMatrix]]:
            firsts = {id(own[0]): own[0].sparse for own in whole}
            cut = {key: BandMatrix(matrix[rows]) for key, matrix in firsts.items()}
            return [[cut[id(first)], *others] for first, *others in whole]

        return [(rows, part(rows)) for rows in self._runs]

    def add_product(self, vector: Array, total: Array) -> None:
        def work(slab: tuple[slice, list[list[BandMatrix]]]) -> None:
            rows, products = slab
            total[rows] += apply_sum([(own, vector) for own in products], range(vector.ndim))

        for_each(work, self._slabs)

    def add_diagonal(self, total: Array) -> None:
        add_outers(self.diagonals, total)

    def diagonal_energy(self, core: Array, factors: Sequence[Array] = ()) -> float:
        """u . D u for the diagonal D, where u is `apply(factors, core)`."""
        if factors:
            grams = self.mapped(lambda axis, own: factors[axis].T * own.diagonal() @ factors[axis])
            return float(np.vdot(core, apply_sum([(own, core) for own in grams])))
        rows = [np.stack(lines) for lines in zip(*self.diagonals, strict=True)]

        def part(run: slice) -> float:
            sums = along(rows[0][:, run], core[run] ** 2, 0)
            return sum(
                apply([own[None] for own in later], s).item()
                for s, *later in zip(sums, *rows[1:], strict=True)
            )

        return sum(for_each(part, self._runs))

    def to_sparse(self) -> Sparse:
        return sum(map(kronecker, self.products[1:]), kronecker(self.products[0]))
