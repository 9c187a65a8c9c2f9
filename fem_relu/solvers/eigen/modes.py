"""The lowest modes: K u = lambda M u, where M multiplies the form's derivative in time."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.basis.tensor import solve_along
from fem_relu.errors import InputError, SolveError
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each, serial_blas
from fem_relu.solvers.eigen.lobpcg import Preconditioner, lobpcg
from fem_relu.solvers.eigen.spectrum import (
    Modes,
    dense_pencil,
    general_modes,
    low_shift,
    lowest_real,
    shifted_solver,
)
from fem_relu.solvers.modal import ModalBasis
from fem_relu.solvers.settings import Settings, Statistics, UnsuitableError
from fem_relu.solvers.sketch import Sketch

DENSE_SIZE = 700
COARSE_DEGREE = 4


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
    with serial_blas():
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
        shifted_solver(system, low_shift(stiffness, mass, free), settings).prepared()
    width = count + max(3, count // 5)
    if not is_definite:
        is_small = unknowns <= max(DENSE_SIZE // 3, 5 * width)
        return general_modes(system, stiffness, mass, count, settings, is_small)
    if unknowns <= max(DENSE_SIZE, 5 * width):
        return _dense(system, stiffness, mass, count)
    precondition = Preconditioner(stiffness, mass, free, settings)
    start = _coarse_shapes(system, width)
    if len(start):
        start = start.reshape(width, -1)
    else:
        precondition.fit(0.0, low_shift(stiffness, mass, free))
        start = precondition.random(width)
    values, vectors, statistics = lobpcg(precondition, start, count, progress)
    return Modes(values, vectors.reshape(count, *system.shape), statistics)


def _from_axes(basis: ModalBasis, count: int) -> Modes:
    values, (mass,) = basis.values.ravel(), basis.masses
    lowest = np.sort(np.argpartition(values, count - 1)[:count])
    lowest = lowest[np.argsort(values[lowest], kind="stable")]
    shapes = np.stack([basis.mode(index) for index in lowest])
    shapes /= mass**0.5
    statistics = Statistics(basis.name, "the modes are products of each axis's own", 0, 0.0)
    return Modes(values[lowest] / mass, shapes, statistics)


def _dense(system: System, stiffness: Operator, mass: Operator, count: int) -> Modes:
    from scipy.linalg import LinAlgError, eigh

    energy, weight = dense_pencil(system, stiffness, mass)
    statistics = Statistics("dense", "the unknowns are few", 0, 0.0)
    # M x = m (K + s M) x keeps the low eigenvalues clear of the rounding of the high ones.
    shift = low_shift(stiffness, mass, system.free)
    for _ in range(60):
        with suppress(LinAlgError), serial_blas():
            np.linalg.cholesky(energy + shift * weight)
            largest = [len(energy) - count, len(energy) - 1]
            vectors = eigh(weight, energy + 2 * shift * weight, subset_by_index=largest)[1].T
            values = np.sum(vectors @ energy * vectors, 1) / np.sum(vectors @ weight * vectors, 1)
            return lowest_real(system, mass, values, vectors, count, statistics)
        shift *= 4
    raise SolveError("the eigenvalues did not converge: they have no lower bound")


def _coarse_shapes(system: System, count: int) -> Array:
    """The modes on a far coarser grid of a high degree, if there is such a grid.

    For smooth data they are nearer to the fine grid's modes than those are to the true ones.
    """
    space, none = system.space, np.empty((0, *system.shape))
    degree = max(space.degree, COARSE_DEGREE - (space.dimension > 2))
    cells = int(np.ceil((4 if space.dimension > 2 else 7) * count ** (1 / space.dimension)))
    try:
        sketch = Sketch(system, cells, degree)
    except UnsuitableError:
        return none
    if sketch.coarse.unknowns < 5 * count:
        return none
    shapes = _lowest(sketch.coarse, count, Settings(tolerance=1e-7), lambda iterations: None).shapes

    def refined(shape: Array) -> Array:
        values = sketch.values(shape)
        for index, axis in enumerate(space, start=1):
            values = solve_along(axis.interpolate, values, index) if space.degree > 1 else values
        return values * system.free

    return np.stack(for_each(refined, list(shapes)))
