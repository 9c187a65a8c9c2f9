"""Operators that are sums of Kronecker products, and never stored as more than their factors."""

from collections.abc import Sequence
from functools import cached_property, reduce
from math import prod
from operator import iadd

import numpy as np

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.assembly.factors import Factored
from fem_relu.assembly.quadrature import TILE_POINTS
from fem_relu.basis import along, apply
from fem_relu.basis.tensor import compact, kronecker, outer
from fem_relu.parallel import for_each, split


class KroneckerSum:
    """sum_t A_t1 x ... x A_td, with one sparse matrix for each product and axis."""

    def __init__(self, factored: Sequence[Factored]) -> None:
        self.products: list[list[Sparse]] = []
        for product in factored:
            values = [product.scale * product.values[0], *product.values[1:]]
            lines = zip(product.rules, values, product.term.orders, strict=True)
            self.products.append([rule.matrix(own, *orders) for rule, own, orders in lines])
        self.shape = tuple(matrix.shape[0] for matrix in self.products[0])
        self._runs = split(self.shape[0], prod(self.shape) // TILE_POINTS)

    @cached_property
    def _slabs(self) -> list[tuple[slice, list[Sparse]]]:
        """Runs of the first axis that stay in cache, with their rows of the first factors."""
        first = [product[0] for product in self.products]
        whole = len(self._runs) == 1
        return [(rows, [own if whole else own[rows] for own in first]) for rows in self._runs]

    @cached_property
    def _later(self) -> list[list[Matrix | None]]:
        return [[None, *map(compact, product[1:])] for product in self.products]

    def add_product(self, vector: Array, total: Array) -> None:
        later = self._later

        def work(slab: tuple[slice, list[Sparse]]) -> None:
            rows, first = slab
            # The terms share a memory layout, so they add up fastest among themselves.
            terms = (
                apply(rest, along(own, vector, 0)) for own, rest in zip(first, later, strict=True)
            )
            total[rows] += reduce(iadd, terms)

        for_each(work, self._slabs)

    def add_diagonal(self, total: Array) -> None:
        first = np.stack([product[0].diagonal() for product in self.products], axis=1)
        others = np.stack(
            [outer([np.ones(1), *(m.diagonal() for m in own[1:])]).ravel() for own in self.products]
        )

        def work(rows: slice) -> None:
            total[rows] += (first[rows] @ others).reshape(total[rows].shape)

        for_each(work, self._runs)

    def to_sparse(self) -> Sparse:
        return sum(map(kronecker, self.products[1:]), kronecker(self.products[0]))
