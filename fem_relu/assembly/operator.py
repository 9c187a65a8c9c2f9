"""A bilinear form on a mesh, stored in whichever way its coefficients allow."""

from collections.abc import Sequence
from functools import cached_property
from math import prod

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.factors import factorise
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.assembly.matrix_free import MatrixFree
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.stencil import Stencil
from fem_relu.assembly.terms import Term, by_region, is_symmetric
from fem_relu.basis import Space
from fem_relu.memory import require_memory

type Part = KroneckerSum | Stencil | MatrixFree

MAX_NEIGHBOURS = 1000
"""With more neighbours than this for each function, a product from the Gauss points is quicker."""


class Operator:
    """The matrix of some terms. It acts on arrays of `shape`: (components, *space.shape)."""

    def __init__(self, mesh: Mesh, terms: Sequence[Term], components: int = 1) -> None:
        self.mesh, self.space = mesh, mesh.space
        # A derivative of an order above the degree is zero on every cell.
        self.terms = [term for term in terms if max(map(max, term.orders)) <= self.space.degree]
        self.components = components
        self.shape = (components, *self.space.shape)
        self.size = prod(self.shape)
        self.neighbours = prod(min(2 * axis.degree + 1, axis.size) for axis in self.space)
        blocks: dict[tuple[int, int], list[Term]] = {}
        for term in self.terms:
            test, trial = term.pair
            blocks.setdefault((test.component, trial.component), []).append(term)
        self.blocks = {key: _parts(self.space, group) for key, group in blocks.items()}

    @cached_property
    def is_symmetric(self) -> bool:
        return is_symmetric(self.terms, self.mesh)

    @property
    def is_factored(self) -> bool:
        return all(isinstance(p, KroneckerSum) for parts in self.blocks.values() for p in parts)

    def __matmul__(self, vector: Array) -> Array:
        """The product with an array of `shape`, or with the same numbers raveled."""
        source = np.ascontiguousarray(vector, dtype=float).reshape(self.shape)
        total = np.zeros(self.shape)
        for (row, column), parts in self.blocks.items():
            for part in parts:
                part.add_product(source[column], total[row])
        return total.reshape(vector.shape)

    def diagonal(self) -> Array:
        total = np.zeros(self.shape)
        for component in range(self.components):
            for part in self.blocks.get((component, component), []):
                part.add_diagonal(total[component])
        return total

    def to_sparse(self) -> Sparse:
        """The operator as a SciPy CSR array, over the coefficients raveled in C order."""
        size = self.space.size
        require_memory(36 * size * self.neighbours * len(self.blocks), "the sparse matrix")

        def block(row: int, column: int) -> Sparse:
            matrices = [part.to_sparse() for part in self.blocks.get((row, column), [])]
            return (
                sum(matrices[1:], matrices[0]) if matrices else scipy.sparse.csr_array((size, size))
            )

        indices = range(self.components)
        blocks = [[block(row, column) for column in indices] for row in indices]
        return (
            blocks[0][0] if self.components == 1 else scipy.sparse.block_array(blocks, format="csr")
        )


def _parts(space: Space, terms: Sequence[Term]) -> list[Part]:
    factored, rest = factorise(space, terms)
    parts: list[Part]
    if prod(2 * axis.degree + 1 for axis in space) > MAX_NEIGHBOURS:
        parts = [MatrixFree(space, group) for group in by_region(rest).values()]
    elif rest:
        # Once there are bands, the other terms are cheapest added into them.
        return [Stencil(space, terms)]
    else:
        parts = []
    return [*parts, KroneckerSum(factored)] if factored else parts
