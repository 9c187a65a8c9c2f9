"""Arrays over a block's functions, of which those near its faces belong to other blocks too.

An array is partial if the blocks' values still have to be added, as a load's do, and whole if
each block has the full values.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
from petsc4py import PETSc

from fem_relu.arrays import Array
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.terms import Term
from fem_relu.distributed.axes import distances, matching_functions
from fem_relu.distributed.meshes import Block
from fem_relu.distributed.partition import Numbering, owned_count
from fem_relu.distributed.team import Team
from fem_relu.errors import InputError


class Exchange:
    """Combines values that stand at the same one of `numbers`, on any rank.

    Each rank is the meeting place of `owned` consecutive numbers.
    """

    def __init__(self, team: Team, numbers: Array, owned: int) -> None:
        self._team = team
        team.check()
        self._meeting = PETSc.Vec().createMPI((owned, PETSc.DECIDE))
        self._local = PETSc.Vec().createSeq(numbers.size, comm=PETSc.COMM_SELF)
        wanted = PETSc.IS().createGeneral(numbers.astype(PETSc.IntType).ravel(), PETSc.COMM_SELF)
        self._scatter = PETSc.Scatter().create(self._meeting, wanted, self._local, None)

    def sum(self, values: Array) -> Array:
        return self._combined(values, 0.0, PETSc.InsertMode.ADD_VALUES)

    def max(self, values: Array) -> Array:
        return self._combined(values, -np.inf, PETSc.InsertMode.MAX_VALUES)

    def _combined(self, values: Array, neutral: float, mode: int) -> Array:
        self._local.array[:] = values.ravel()
        self._team.check()
        self._meeting.set(neutral)
        self._scatter.scatter(self._local, self._meeting, mode, PETSc.ScatterMode.REVERSE)
        self._scatter.scatter(self._meeting, self._local)
        return self._local.array.reshape(values.shape).copy()


class Functions(Exchange):
    """A block's functions: their numbers, which it owns, and where its surroundings have them."""

    def __init__(self, block: Block) -> None:
        self.block, self.team = block, block.around.team
        around, space = block.around, block.around.whole.space
        if space.size > np.iinfo(PETSc.IntType).max:
            raise InputError(
                f"grid: {space.size:.3g} coefficients need a PETSc built with 64-bit indices"
            )
        self._numbering = Numbering(space, around.partition)
        counts = list(map(owned_count, space, around.runs, strict=True))
        self.count = prod(counts)
        self.owned = np.zeros(block.space.shape, bool)
        self.owned[tuple(map(slice, counts))] = True
        lines, places = [], []
        for axis, part, own, run in zip(space, around.space, block.space, around.runs, strict=True):
            steps, cell = np.arange(own.size), np.searchsorted(part.knots, own.start)
            lines.append((axis.first[run.start] + steps) % axis.size)
            places.append((part.first[cell] + steps) % part.size)
        self.numbers, self.places = self._numbering(lines), np.ix_(*places)
        super().__init__(self.team, self.numbers, self.count)

    def dot(self, left: Array, right: Array) -> float:
        """The inner product of two whole arrays."""
        return self.team.sum(np.vdot(left * self.owned, right))

    def load(self, terms: Sequence[Term], extra: int = 0) -> Array:
        """The whole load, as one component, of terms that were laid on the surroundings."""
        return self.sum(assemble_load(self.block.space, self.block.own_terms(terms), 1, extra))

    def from_surroundings(self, values: Array) -> Array:
        """A whole array, in which each function has the value that its owner found."""
        return self.sum(np.where(self.owned, values[self.places], 0))

    def owned_in_surroundings(self, values: Array) -> Array:
        """The values of the functions that this rank owns, and zero for all others."""
        placed = np.zeros(self.block.around.space.shape, values.dtype)
        index = tuple(np.broadcast_to(line, values.shape)[self.owned] for line in self.places)
        placed[index] = values[self.owned]
        return placed

    def to_surroundings(self, values: Array) -> Array:
        """Coefficients for the surroundings, right on every cell where a block's function lives."""
        around = self.block.around
        matches = [
            matching_functions(axis, part, np.flatnonzero(distances(axis, run) <= axis.degree))
            for axis, part, run in zip(around.whole.space, around.space, around.runs, strict=True)
        ]
        places, lines = zip(*matches, strict=True)
        placed, index = self.owned_in_surroundings(values), np.ix_(*places)
        placed[index] = Exchange(self.team, self._numbering(lines), self.count).sum(placed[index])
        return placed
