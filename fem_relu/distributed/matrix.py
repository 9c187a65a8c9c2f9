"""The blocks' operators, added up into one matrix that PETSc spreads over the ranks."""

from collections.abc import Sequence

import numpy as np
from petsc4py import PETSc

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.stencil import Stencil
from fem_relu.assembly.terms import Term
from fem_relu.distributed.sharing import Functions
from fem_relu.parallel import split

ENTRIES_AT_ONCE = 2**21


class SharedOperator(Operator):
    """A block's part of some terms, whose product and diagonal are whole arrays."""

    def __init__(self, functions: Functions, terms: Sequence[Term]) -> None:
        self.functions, block, team = functions, functions.block, functions.team
        super().__init__(block, block.own_terms(terms))
        banded = any(isinstance(part, Stencil) for parts in self.blocks.values() for part in parts)
        if team.any(banded) and not banded:
            # One term that does not separate sets the quadrature of all, on one side or everywhere.
            self.blocks = {(0, 0): [Stencil(block.space, self.terms)]}
        self.is_symmetric = not team.any(not self.is_symmetric)
        self._diagonal = functions.sum(super().diagonal())

    def __matmul__(self, vector: Array) -> Array:
        return self.functions.sum(super().__matmul__(vector))

    def diagonal(self) -> Array:
        return self._diagonal.copy()

    def to_petsc(self, free: Array) -> PETSc.Mat:
        """The rows and columns of the `free` functions, in the order of their numbers."""
        functions, team = self.functions, self.functions.team
        mine = free & functions.owned
        counts = team.gather(int(mine.sum()))
        starts, size = np.cumsum([0, *counts]), counts[team.rank]
        # PETSc passes over a negative index, which leaves out the functions that are not free.
        rows = np.where(mine, starts[team.rank] + np.cumsum(mine).reshape(mine.shape) - 1, -1)
        rows = functions.max(rows).astype(PETSc.IntType).ravel()
        owners = np.where(rows < 0, -1, np.searchsorted(starts, rows, "right")).astype(np.int32)

        part = self.to_sparse()
        runs = split(len(rows), 1 + part.nnz // ENTRIES_AT_ONCE)
        inner, outer = np.zeros((2, len(rows)))
        for run in runs:
            lengths = np.diff(part.indptr[run.start : run.stop + 1])
            theirs = owners[part.indices[part.indptr[run.start] : part.indptr[run.stop]]]
            line = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
            same = theirs == owners[run][line]
            inner[run] = np.bincount(line[same], minlength=len(lengths))
            outer[run] = np.bincount(line[~same & (theirs >= 0)], minlength=len(lengths))
        room = [
            functions.sum(entries)[mine.ravel()].clip(max=most).astype(PETSc.IntType)
            for entries, most in [(inner + 1, size), (outer, starts[-1] - size)]
        ]

        team.check()
        matrix = PETSc.Mat().create()
        matrix.setSizes([(size, starts[-1])] * 2)
        matrix.setFromOptions()
        matrix.setPreallocationNNZ(room if size else (0, 0))
        # Otherwise the first entry does this, which is collective, and a rank may have none.
        matrix.setUp()
        for run in runs:
            ends = part.indptr[run.start : run.stop + 1].astype(PETSc.IntType)
            entries = slice(ends[0], ends[-1])
            matrix.setValuesIJV(
                ends - ends[0], rows[part.indices[entries]], part.data[entries], True, rows[run]
            )
        del part
        team.check()
        matrix.assemble()
        matrix.setOption(PETSc.Mat.Option.SYMMETRIC, self.is_symmetric)
        return matrix
