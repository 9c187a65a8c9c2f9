"""The lowest modes: K u = lambda M u, where M multiplies the form's derivative in time."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.basis import Axis, Space, apply
from fem_relu.basis.tensor import solve_along
from fem_relu.errors import InputError, SolveError
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.lobpcg import Preconditioner, lobpcg
from fem_relu.solvers.modal import ModalBasis
from fem_relu.solvers.settings import Settings, Statistics, UnsuitableError

DENSE_SIZE = 700
GUARDS = 2
"""Random vectors in the block, so that a mode which the coarse grid lacks is still found."""
COARSE_DEGREE = 4
COARSENING = 8


@dataclass
class Modes:
    """Rising eigenvalues, and their `shapes`, with u . M u = 1."""

    eigenvalues: Array
    shapes: Array
    statistics: Statistics


def solve_modes(
    system: System,
    count: int,
    settings: Settings | None = None,
    progress: Callable[[int], None] = lambda iterations: None,
) -> Modes:
    """The `count` lowest modes, each repeated one as often as it is repeated.

    With u_t in the form an eigenvalue is a rate of decay, and with u_tt a squared frequency.
    """
    _require_homogeneous(system)
    if count > system.unknowns:
        raise InputError(
            f"eigen.count: this grid has only {system.unknowns} modes; ask for fewer or refine it"
        )
    require_memory(16 * count * system.free.size, "the eigenvectors")
    modes = _lowest(system, count, settings or Settings(), progress)
    for shape in modes.shapes:
        # The first large entry sets the sign, since the largest may have a twin of the other.
        sizes = np.abs(shape).ravel()
        shape *= np.sign(shape.flat[(sizes > 0.9 * sizes.max()).argmax()])
    return modes


def _require_homogeneous(system: System) -> None:
    if not system.is_linear:
        raise InputError("eigen: cannot be combined with a nonlinear equation, one that names u")
    if not system.time_order:
        raise InputError("eigen: needs a capacity, an inertia or a density that is not zero")
    if system.time_order > 1 and system.jacobian_terms(weights={1: 1.0}):
        raise InputError(
            "eigen: cannot take both capacity and inertia, since damped modes are complex"
        )
    if system.held_values().any():
        raise InputError(
            "eigen: a mode vanishes where it is held, so each boundary value must be 0"
        )
    if system.load_terms() and system.load().any():
        raise InputError(
            "eigen: modes are free of loads, so leave out each source, force, boundary flux and "
            "robin ambient"
        )


def _lowest(
    system: System, count: int, settings: Settings, progress: Callable[[int], None]
) -> Modes:
    stiffness, mass = system.operator(), system.operator(weights={system.time_order: 1.0})
    free, unknowns = system.free, system.unknowns
    is_definite = stiffness.is_symmetric and mass.is_symmetric and mass.diagonal()[free].min() > 0
    if settings.method == "auto":
        if is_definite:
            with suppress(UnsuitableError):
                return _from_axes(ModalBasis(stiffness, [mass], free), count)
    else:
        # An unknown name is refused even where no solver turns out to be needed.
        _shifted_solver(system, _shift(stiffness, mass, free), settings).prepared()
    width = count + max(3, count // 5)
    if unknowns <= (DENSE_SIZE if is_definite else DENSE_SIZE // 3) or unknowns < 5 * width:
        return _dense(system, stiffness, mass, count, is_definite)
    if not is_definite:
        return _arnoldi(system, stiffness, mass, count, settings)
    start = np.random.default_rng(0).normal(size=(width + GUARDS, *system.shape)) * free
    coarse = _coarse_shapes(system, width)
    start[: len(coarse)] = coarse
    gap = _shift(stiffness, mass, free)
    lowest = min(np.vdot(x, stiffness @ x) / np.vdot(x, mass @ x) for x in start[:1])
    smooth = Preconditioner(stiffness, mass, free, settings, min(lowest, 0), gap)
    for row in start[len(coarse) :]:
        row[...] = smooth((mass @ row) * free, thorough=False)
        row /= np.abs(row).max()
    values, vectors, statistics = lobpcg(
        stiffness, mass, free, start.reshape(len(start), -1), count, settings, progress
    )
    return Modes(values, vectors.reshape(count, *system.shape), statistics)


def _from_axes(basis: ModalBasis, count: int) -> Modes:
    values, (mass,) = basis.values.ravel(), basis.masses
    lowest = np.sort(np.argpartition(values, count - 1)[:count])
    lowest = lowest[np.argsort(values[lowest], kind="stable")]
    shapes = np.stack([basis.mode(index) for index in lowest])
    shapes /= mass**0.5
    statistics = Statistics(basis.name, "the modes are products of each axis's own", 0, 0.0)
    return Modes(values[lowest] / mass, shapes, statistics)


def _shift(stiffness: Operator, mass: Operator, free: Array) -> float:
    """About the size of the lowest eigenvalue that is not zero."""
    energies, masses = np.abs(stiffness.diagonal()[free]), np.abs(mass.diagonal()[free])
    order = max((max(term.test.orders) for term in stiffness.terms), default=0)
    return float(energies.sum() / masses.sum() / max(mass.space.cells) ** (2 * order)) or 1.0


def _shifted_solver(system: System, shift: float, settings: Settings) -> LinearSolver:
    operator = system.operator(weights={0: 1.0, system.time_order: shift})
    return LinearSolver(operator, system.free, settings)


def _dense(
    system: System, stiffness: Operator, mass: Operator, count: int, is_definite: bool
) -> Modes:
    from scipy.linalg import LinAlgError, eig, eigh

    free = np.flatnonzero(system.free)
    require_memory(60 * len(free) ** 2, "so many modes")
    energy, weight = (own.to_sparse()[free][:, free].toarray() for own in (stiffness, mass))
    statistics = Statistics("dense", "the modes are many for so few unknowns", 0, 0.0)
    if not is_definite:
        scale = np.abs(energy).max() / np.abs(weight).max()
        values, vectors = eig(energy, scale * weight)
        return _real_modes(system, mass, scale * values, vectors.T, count, statistics)
    # M x = m (K + s M) x keeps the low eigenvalues clear of the rounding of the high ones.
    shift = _shift(stiffness, mass, system.free)
    for _ in range(60):
        with suppress(LinAlgError):
            np.linalg.cholesky(energy + shift * weight)
            largest = [len(free) - count, len(free) - 1]
            vectors = eigh(weight, energy + 2 * shift * weight, subset_by_index=largest)[1].T
            values = np.sum(vectors @ energy * vectors, 1) / np.sum(vectors @ weight * vectors, 1)
            return _real_modes(system, mass, values, vectors, count, statistics)
        shift *= 4
    raise SolveError("the eigenvalues did not converge: they have no lower bound")


def _arnoldi(
    system: System, stiffness: Operator, mass: Operator, count: int, settings: Settings
) -> Modes:
    """The largest eigenvalues of (K + s M)^-1 M, which needs no symmetry and no definite mass."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

    free = system.free
    shift = _shift(stiffness, mass, free) + _deepest_well(system, stiffness, mass)
    solver = _shifted_solver(
        system, shift, replace(settings, tolerance=settings.tolerance or 1e-12)
    )
    solves: list[Statistics] = []

    def inverted(vector: Array) -> Array:
        whole = np.zeros(system.shape)
        whole[free] = vector
        solution, statistics = solver.solve(shift * (mass @ whole))
        solves.append(statistics)
        return solution[free]

    size = system.unknowns
    operator = LinearOperator((size, size), inverted, dtype=float)
    start = np.random.default_rng(0).normal(size=size)
    try:
        values, vectors = eigs(operator, count + 2, v0=start, tol=1e-11, maxiter=300)
    except ArpackError:
        raise SolveError("the eigenvalues did not converge in Arnoldi's method") from None
    values = shift / np.where(np.abs(values) > 1e-12 * np.abs(values).max(), values, np.nan) - shift
    reason = "the problem is not symmetric, or its mass vanishes somewhere"
    statistics = Statistics(f"arnoldi+{solves[-1].method}", reason, len(solves), 1e-11)
    return _real_modes(system, mass, values, vectors.T, count, statistics)


def _deepest_well(system: System, stiffness: Operator, mass: Operator) -> float:
    """How far the terms in u itself can pull an eigenvalue below zero."""
    own = [term for term in stiffness.terms if not any(term.test.orders + term.pair[1].orders)]
    pulls = Operator(system.mesh, own, system.components).diagonal()[system.free]
    masses = mass.diagonal()[system.free]
    return float(np.max(-pulls[masses > 0] / masses[masses > 0], initial=0))


def _real_modes(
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


def _coarse_shapes(system: System, count: int) -> Array:
    """The modes on a far coarser grid of a high degree, if there is such a grid.

    For smooth data they are nearer to the fine grid's modes than those are to the true ones.
    """
    space, none = system.space, np.empty((0, *system.shape))
    degree = max(space.degree, COARSE_DEGREE - (space.dimension > 2))
    least = int(np.ceil((4 if space.dimension > 2 else 7) * count ** (1 / space.dimension)))
    axes = [_thinned(axis, least, degree) for axis in space]
    if np.prod([axis.size for axis in axes]) * COARSENING > space.size:
        return none
    try:
        mesh = Mesh(system.mesh.domain, Space(axes))
        coarse = System(mesh, system.form, system.fixed)
    except InputError:
        return none
    if coarse.unknowns < 5 * count:
        return none
    shapes = _lowest(coarse, count, Settings(tolerance=1e-8), lambda iterations: None).shapes
    transfers = [own.matrix(axis.greville) for own, axis in zip(mesh.space, space, strict=True)]

    def refined(shape: Array) -> Array:
        values = apply([None, *transfers], shape)
        for index, axis in enumerate(space, start=1):
            values = solve_along(axis.interpolate, values, index)
        return values * system.free

    return np.stack(for_each(refined, list(shapes)))


def _thinned(axis: Axis, cells: int, degree: int) -> Axis:
    """The axis with about `cells` cells, and with its breaks."""
    marks = np.union1d([0, axis.cells], axis.nearest_knots(axis.breaks)).astype(int)
    stretches = zip(marks[:-1], marks[1:], strict=True)  # noqa: RUF007
    picks = [
        np.linspace(start, end, 1 + -(-(end - start) * cells // axis.cells)).round()
        for start, end in stretches
    ]
    return axis.changed(axis.knots[np.unique(np.concatenate(picks)).astype(int)], degree)
