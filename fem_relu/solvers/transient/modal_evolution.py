"""The stages of a step in time, in a basis where every matrix is diagonal."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from fem_relu.arrays import Array
from fem_relu.solvers.norms import length
from fem_relu.solvers.settings import Statistics
from fem_relu.solvers.transient.evolution import Data, moved, predicted, rounded


class Basis(Protocol):
    """analyse . A . expand is diag(values) for the stiffness, and one of `masses` for each mass."""

    values: Array
    masses: list[float]

    def analyse(self, load: Array) -> Array: ...

    def expand(self, amplitudes: Array) -> Array: ...

    def amplitudes(self, coefficients: Array) -> Array: ...


class Drive:
    """What moves a linear system away from `origin`, its first state, whose held values fit.

    With u = origin + sum_j a_j(t) H_j + w, where the `shapes` H_j are held values that vary, the
    free part obeys A w = constant + sum_j g_j(t) loads[j] - sum_j (A H_j) a_j. Working with w
    keeps a large offset out of the rounding.
    """

    def __init__(self, data: Data, origin: Array, time: float) -> None:
        assert data.held is not None
        self.data, self.origin, self.held, self.load = data, origin, data.held, data.load
        self.moving = [index for index, factor in enumerate(self.held.factors) if factor.names]
        self.shapes, self._first = self.held.vectors[self.moving], self.held.amplitudes(time)
        self.constant = -(data.operators[0] @ origin)
        self.varying: list[int] = []
        self.loads = self.shapes[:0]
        if self.load is not None:
            self.varying = [index for index, own in enumerate(self.load.factors) if own.names]
            steady = np.delete(np.arange(len(self.load.factors)), self.varying)
            self.constant += self.load.amplitudes(time)[steady] @ self.load.vectors[steady]
            self.loads = self.load.vectors[self.varying]
        pushes = [operator @ shape for operator in data.operators for shape in self.shapes]
        self.vectors = np.array([self.constant, *self.loads, *pushes])
        """The loads that `weights` mixes."""

    def held_amplitudes(self, time: float) -> Array:
        return (self.held.amplitudes(time) - self._first)[self.moving]

    def weights(self, time: float, held: Array) -> Array:
        """The mix of `vectors` that drives w, given the rows a, a_t, ..."""
        loads = self.load.amplitudes(time)[self.varying] if self.load else np.empty(0)
        return np.concatenate([[1.0], loads, -held.ravel()])


class ModalEvolution:
    """The coordinates are the amplitudes of the drive's held shapes, then those of the basis."""

    is_constrained = False

    def __init__(
        self,
        drive: Drive,
        basis: Basis,
        forces: Array,
        start: Sequence[Array],
        statistics: Statistics,
    ) -> None:
        """`forces` are the drive's vectors, and `start` the first rates, in the basis."""
        self.drive, self.basis, self.forces, self.statistics = drive, basis, forces, statistics
        self.held, self.values = len(drive.shapes), basis.values.ravel()
        self.start = np.pad([np.zeros(len(self.values)), *start], [(0, 0), (self.held, 0)])
        self._reciprocals = lru_cache(3)(self._inverted)

    @cached_property
    def origins(self) -> list[Array]:
        origin, shape = self.drive.origin, self.drive.data.system.shape
        return [
            np.pad(self.basis.amplitudes((own - origin).reshape(shape)), (self.held, 0))
            for own in (0, self.drive.data.level(origin))
        ]

    def _inverted(self, step: float) -> Array:
        masses = sum(mass * step**-n for n, mass in enumerate(self.basis.masses, start=1))
        return 1 / (self.values + masses)

    def stage(self, time: float, bases: Array, step: float) -> Array:
        drive, step, rows = self.drive, rounded(step), predicted(bases, step)
        held, free = rows[:, : self.held], rows[:, self.held :]
        if self.held:
            held[...] = moved(held, drive.held_amplitudes(time) - held[0], step)
        change = self.values * free[0]
        force = drive.weights(time, held) @ self.forces if len(self.forces) > 1 else self.forces[0]
        np.subtract(force, change, out=change)
        if drive.load is None:
            change += self.basis.analyse(drive.data.system.residual((), time))
        if len(bases) > 1 and self.basis.masses[0]:
            change -= self.basis.masses[0] * free[1]
        change *= self._reciprocals(step)
        for row in free[:-1]:
            row += change
            change *= 1 / step
        free[-1] = change
        return rows

    def response(self, time: float, rows: Array, change: Array, step: float) -> Array:
        shifted = predicted(change, step)
        shifted = moved(shifted, -shifted[0], step)
        force = -np.array(self.basis.masses) @ shifted[1:, self.held :]
        if self.held:
            force -= shifted[:, : self.held].ravel() @ self.forces[-len(shifted) * self.held :]
        return np.pad(force * self._reciprocals(rounded(step)), (self.held, 0))

    def norm(self, vector: Array) -> float:
        return length(vector[self.held :])

    def coefficients(self, rows: Array) -> Array:
        found = np.stack([self.basis.expand(row[self.held :]).ravel() for row in rows])
        if self.held:
            found += rows[:, : self.held] @ self.drive.shapes
        found[0] += self.drive.origin
        return found
