"""Eigenpairs, and how to find them without symmetry or without a definite mass."""

from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.errors import InputError, SolveError
from fem_relu.memory import require_memory
from fem_relu.parallel import serial_blas
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

type Pairs = tuple[Array, Array, Statistics]
"""Eigenvalues in any order, and their vectors as rows over the free coefficients."""


@dataclass
class Modes:
    """Rising eigenvalues, and their `shapes`, with u . M u = 1."""

    eigenvalues: Array
    shapes: Array
    statistics: Statistics


def low_shift(stiffness: Operator, mass: Operator, free: Array) -> float:
    """About the size of the lowest eigenvalue that is not zero."""
    energies, masses = np.abs(stiffness.diagonal()[free]), np.abs(mass.diagonal()[free])
    order = max((max(term.test.orders) for term in stiffness.terms), default=0)
    return float(energies.sum() / masses.sum() / max(mass.space.cells) ** (2 * order)) or 1.0


def shifted_solver(system: System, shift: float, settings: Settings) -> LinearSolver:
    operator = system.operator(weights={0: 1.0, system.time_order: shift})
    return LinearSolver(operator, system.free, settings)


def general_modes(
    system: System, stiffness: Operator, mass: Operator, count: int, settings: Settings, dense: bool
) -> Modes:
    """The modes of least real part. Convection can make them hang on rounding, so look twice."""
    found = [
        _all_pairs(system, stiffness, mass, trial)
        if dense
        else _arnoldi(system, stiffness, mass, count, settings, trial)
        for trial in range(1 if stiffness.is_symmetric else 2)
    ]
    first, second = (np.sort(values.real)[:count] for values, _, _ in (found[0], found[-1]))
    scale = np.abs(first) + low_shift(stiffness, mass, system.free)
    if (doubt := np.nanmax(np.abs(first - second) / scale, initial=0)) > 1e-7:
        raise SolveError(
            f"the eigenvalues did not converge: so strong a velocity lets rounding move them by "
            f"{doubt:.0e} of their size"
        )
    return lowest_real(system, mass, *found[0][:2], count, found[0][2])


def dense_pencil(system: System, stiffness: Operator, mass: Operator) -> list[Array]:
    free = np.flatnonzero(system.free)
    require_memory(60 * len(free) ** 2, "so many modes")
    return [own.to_sparse()[free][:, free].toarray() for own in (stiffness, mass)]


def _all_pairs(system: System, stiffness: Operator, mass: Operator, trial: int) -> Pairs:
    from scipy.linalg import eig

    energy, weight = (own.T if trial else own for own in dense_pencil(system, stiffness, mass))
    scale = np.abs(energy).max() / np.abs(weight).max()
    with serial_blas():
        values, vectors = eig(energy, scale * weight)
    values = scale * np.where(np.abs(values) < 1e10, values, np.nan)
    return values, vectors.T, Statistics("dense", "the unknowns are few", 0, 0.0)


def _arnoldi(
    system: System, stiffness: Operator, mass: Operator, count: int, settings: Settings, trial: int
) -> Pairs:
    """The largest eigenvalues of (K + s M)^-1 M, which needs no symmetry and no definite mass."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    free = system.free
    shift = (1 + trial) * low_shift(stiffness, mass, free) + _deepest_well(system, stiffness, mass)
    solver = shifted_solver(system, shift, replace(settings, tolerance=settings.tolerance or 1e-12))
    solves: list[Statistics] = []

    def inverted(vector: Array) -> Array:
        whole = np.zeros(system.shape)
        whole[free] = vector
        solution, statistics = solver.solve(shift * (mass @ whole))
        solves.append(statistics)
        return solution[free]

    size = system.unknowns
    operator = LinearOperator((size, size), inverted, dtype=float)
    start = np.random.default_rng(trial).normal(size=size)
    try:
        with serial_blas():
            values, vectors = eigs(operator, count + 2, v0=start, tol=1e-11, maxiter=300)
    except ArpackError:
        raise SolveError("the eigenvalues did not converge in Arnoldi's method") from None
    values = shift / np.where(np.abs(values) > 1e-12 * np.abs(values).max(), values, np.nan) - shift
    reason = "the problem is not symmetric, or its mass vanishes somewhere"
    statistics = Statistics(f"arnoldi+{solves[-1].method}", reason, len(solves), 1e-11)
    return values, vectors.T, statistics


def _deepest_well(system: System, stiffness: Operator, mass: Operator) -> float:
    """How far the terms in u itself can pull an eigenvalue below zero."""
    own = [term for term in stiffness.terms if not any(term.test.orders + term.pair[1].orders)]
    pulls = Operator(system.mesh, own, system.components).diagonal()[system.free]
    masses = mass.diagonal()[system.free]
    return float(np.max(-pulls[masses > 0] / masses[masses > 0], initial=0))


def lowest_real(
    system: System,
    mass: Operator,
    values: Array,
    vectors: Array,
    count: int,
    statistics: Statistics,
) -> Modes:
    """The lowest of some eigenpairs over the free coefficients, which must be real."""
    finite = np.flatnonzero(np.isfinite(values))
    if len(finite) < count:
        raise InputError(f"eigen.count: the mass leaves only {len(finite)} modes on this grid")
    lowest = finite[np.argsort(values[finite].real, kind="stable")[:count]]
    values, vectors = values[lowest], vectors[lowest]
    if (np.abs(values.imag) > 1e-7 * np.abs(values).max()).any():
        worst = values[np.abs(values.imag).argmax()]
        raise InputError(
            f"eigen: the velocity makes an eigenvalue complex ({worst:.6g}), and only real "
            "eigenvalues are supported"
        )
    shapes = np.zeros((count, *system.shape))
    # Rounding may turn a repeated eigenvalue into a conjugate pair, whose parts are both modes.
    shapes[:, system.free] = vectors.real + vectors.imag
    for shape in shapes:
        shape /= abs(np.vdot(shape, mass @ shape)) ** 0.5
    return Modes(values.real, shapes, statistics)
