"""A few vectors that hold the whole course of a linear heat problem: a rational Krylov space.

The vectors are S^-1 b, S^-1 M S^-1 b, ... for each load b, with S = K + s M. Some tens of them
replace the hundreds of solves of the steps, which are then taken in that small space.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import SolveError
from fem_relu.memory import require_memory
from fem_relu.solvers.blocks import gram, mix
from fem_relu.solvers.inverses.eigenbasis import eigenpairs
from fem_relu.solvers.linear import EPSILON
from fem_relu.solvers.norms import length
from fem_relu.solvers.settings import Statistics, UnsuitableError
from fem_relu.solvers.transient.modal_evolution import Drive, ModalEvolution
from fem_relu.solvers.transient.two_grid import TwoGridSolver

USUAL_DEPTH, DEPTH = 25, 80
"""The usual and the largest number of vectors for each load."""
MAX_VECTORS = 200
LOUDEST_NOISE = 1e-7
ROUND, QUICK_ROUND = 2, 5
"""How many vectors each load gains between two comparisons: more, if solves cost little."""


class KrylovBasis:
    """The Ritz vectors of some rows that are orthonormal in M."""

    def __init__(self, drive: Drive, rows: Array, energies: Array, shift: float) -> None:
        self.rows, self.masses, self._data, self._shift = rows, [1.0], drive.data, shift
        # On a graded grid the energies span so many decades that a plain solver blurs the low ones.
        midway = (shift * max(energies.diagonal().max(), shift)) ** 0.5
        whole = energies + np.tril(energies, -1).T
        self.values, self.turn = eigenpairs(whole, np.eye(len(rows)), midway)

    def analyse(self, load: Array) -> Array:
        return gram(self.rows, load.reshape(1, -1))[:, 0] @ self.turn

    def expand(self, amplitudes: Array) -> Array:
        return mix((self.turn @ amplitudes)[None], self.rows)[0]

    def amplitudes(self, coefficients: Array) -> Array:
        return self.analyse(self._data.operators[1] @ (coefficients * self._data.system.free))

    def noise(self) -> float:
        """How far the rounding of the rows' energies moves the slowest mode, if cells are tiny."""
        diagonal = self._data.operators[0].diagonal().ravel()
        gross = max(row**2 @ diagonal for row in self.rows)
        return min(EPSILON * gross / (abs(self.values[0]) + 0.01 * self._shift), LOUDEST_NOISE)


def reduced_evolution(
    drive: Drive,
    shift: float,
    tolerance: float,
    course: Callable[[ModalEvolution], Array],
    budget: int,
) -> ModalEvolution:
    """Add vectors until the `course`, the solution at several times, stops changing.

    A late vector carries little of the solution, so its solve may be that much rougher.
    """
    data, system = drive.data, drive.data.system
    (stiffness, mass), free = data.operators, system.free.ravel()
    loads = deque(load for load in drive.vectors * free if load.any())
    room = min(DEPTH * len(loads), MAX_VECTORS, budget)
    if room < USUAL_DEPTH * len(loads) or not loads:
        raise UnsuitableError("the steps take fewer solves")
    require_memory(8 * room * free.size, "the reduced basis")
    decays = not (data.load and len(data.load.vectors)) and not len(drive.held.vectors)
    # If nothing feeds the solution, what is left of it at the end may be small.
    goal = finest = max(1e-3 * tolerance, 1e-13) if decays else tolerance
    solver = TwoGridSolver(data, shift)
    rows, energies = np.empty((room, free.size)), np.zeros((room, room))
    forces = np.zeros((len(drive.vectors), room))
    count, iterations, change, previous = 0, 0, 1.0, np.zeros((1, 0))
    moved = 1.0
    if not system.held.any():
        # With the constant among the vectors, the heat of an insulated body is kept exactly.
        count, rows[0] = 1, free / (free @ (mass @ free)) ** 0.5
        forces[:, 0], energies[0, 0] = drive.vectors @ rows[0], rows[0] @ (stiffness @ rows[0])
    while True:
        for _ in range((QUICK_ROUND if solver.is_exact else ROUND) * len(loads)):
            if count == room:
                raise UnsuitableError("the reduced basis grew too large")
            if not loads:
                break
            load = loads.popleft().reshape(system.shape)
            try:
                solution, statistics = solver.solve(load, min(2 * finest / change, 0.05))
            except SolveError as error:
                raise UnsuitableError(str(error)) from None
            iterations += statistics.iterations
            if (pair := _orthonormal(solution.ravel(), rows[:count], mass.__matmul__)) is None:
                continue
            rows[count], heavy = pair
            loads.append(heavy * free)
            forces[:, count] = drive.vectors @ rows[count]
            count += 1
            energies[count - 1, :count] = gram((stiffness @ pair[0])[None], rows[:count])
        basis = KrylovBasis(drive, rows[:count], energies[:count, :count], shift)
        reason = f"{count} vectors hold the whole course"
        found = Statistics(f"krylov+{statistics.method}", reason, iterations, change)
        evolution = ModalEvolution(drive, basis, forces[:, :count] @ basis.turn, [], found)
        current = course(evolution)[:, evolution.held :] @ basis.turn.T
        moves = current - np.pad(previous, [(0, 0), (0, count - previous.shape[1])])
        sizes = np.linalg.norm(current, axis=1).max() or 1.0
        moved, before = float(np.linalg.norm(moves, axis=1).max() / sizes), moved
        # What is left is the next move, if they go on shrinking as they did.
        change, previous = moved * float(np.clip(moved / before, 0.1, 1)), current
        if decays:
            zero = basis.turn @ evolution.origins[0][evolution.held :]
            goal = max(tolerance * min(length(current[-1] - zero) / sizes, 1), finest)
        has_stalled = count > USUAL_DEPTH and moved > before / 2
        if change <= goal or not loads or (has_stalled and change <= basis.noise()):
            evolution.statistics = Statistics(found.method, reason, iterations, change)
            return evolution


def _orthonormal(
    vector: Array, rows: Array, mass: Callable[[Array], Array]
) -> tuple[Array, Array] | None:
    """The part of a vector that is new beside the rows, with its product by M, if there is one."""
    heavy = mass(vector)
    first = size = (vector @ heavy) ** 0.5
    for _ in range(3 if len(rows) else 0):
        vector = vector - mix(gram(heavy[None], rows), rows)[0]
        heavy = mass(vector)
        before, size = size, abs(vector @ heavy) ** 0.5
        # What cancels magnifies the flaws of the rows, and these would grow from row to row.
        if size > 0.5 * before:
            break
    return (vector / size, heavy / size) if size > 1e-11 * first else None
