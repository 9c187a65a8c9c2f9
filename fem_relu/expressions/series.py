"""Finite sums over an index, such as a Fourier series."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions.calculus import derivative, substitute
from fem_relu.expressions.evaluation import Program
from fem_relu.expressions.tree import ONE, ZERO, Expression, Leaf, Operation, Points, lift, symbol

INDEX = symbol("@index")
CHUNK_ENTRIES = 2**20


def series(term: Expression, indices: Array) -> Expression:
    """The sum of `term` as INDEX runs over `indices`."""
    if term is ZERO:
        return ZERO
    total = Series(term, indices)
    return total if total.names else lift(total.values(Points({})).item())


class Series(Leaf):
    """Where the term is f(n, x) g(n, y), its sum on a grid is a matrix product."""

    def __init__(self, term: Expression, indices: Array) -> None:
        self.term, self.indices = term, indices
        self.names = term.names - INDEX.names
        groups: dict[frozenset[str], Expression] = {}
        pending = [term]
        while pending:
            node = pending.pop()
            if isinstance(node, Operation) and node.name == "*":
                pending += node.operands
            elif isinstance(node, Operation) and node.name == "/" and node.operands[0] is not ONE:
                pending += [node.operands[0], 1 / node.operands[1]]
            else:
                groups[node.names - INDEX.names] = groups.get(node.names - INDEX.names, ONE) * node
        self._groups, self._program = list(groups), Program(list(groups.values()))

    def values(self, points: Points) -> Array:
        own = Points(
            {name: np.asarray(points[name])[..., None] for name in self.names}, points.sides
        )
        largest = max(prod(np.broadcast_shapes(*(own[n].shape for n in g))) for g in self._groups)
        pattern = ",".join(["...n"] * len(self._groups)) + "->..."
        total = np.zeros(())
        chunks = min(len(self.indices), 1 + largest * len(self.indices) // CHUNK_ENTRIES)
        for indices in np.array_split(self.indices, chunks):
            own[INDEX.name] = indices
            factors = [
                np.broadcast_to(f, (*f.shape[:-1], len(indices))) for f in self._program(own)
            ]
            total = total + np.einsum(pattern, *factors, optimize=True)
        return total

    def derivative(self, name: str) -> Expression:
        return series(derivative(self.term, symbol(name)), self.indices)

    def substituted(self, replacements: Mapping[Any, Any]) -> Expression:
        term = substitute(self.term, replacements)
        return self if term is self.term else series(term, self.indices)
