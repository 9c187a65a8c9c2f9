"""Solve a separable problem whose load has a low rank, with a few dozen vectors for each axis.

Along an axis the solution is a mix of the vectors (L + s M)^-1 f, where f spans the load's lines
and s runs over the spectrum of the other axes. For a condition number c, about
log(4 c) log(4 / e) / pi^2 shifts, evenly spaced in the logarithm, span those up to e (Zolotarev).
Galerkin's method in the products of these vectors is a small separable problem, which is
diagonalised. So no axis needs its own eigenvectors, and the large array is written only once.
"""

from collections.abc import Sequence
from functools import reduce
from math import ceil, log, pi, prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import along, apply
from fem_relu.parallel import for_each
from fem_relu.solvers.inverses.diagonalisation import banded_axis
from fem_relu.solvers.inverses.direct import factor_bands
from fem_relu.solvers.inverses.eigenbasis import eigenpairs
from fem_relu.solvers.inverses.probes import PROBES, Probes
from fem_relu.solvers.inverses.separable import Pencil
from fem_relu.solvers.settings import UnsuitableError

MAX_RANK = PROBES - 4
"""With four probes to spare, a direction is most unlikely to be missed."""
NOISE = 4e-15
TRANSFORM_WORK = 600
"""What the transforms cost for each unknown, in the operations of a matrix product."""


def tensor_krylov_solution(
    pencils: Sequence[Pencil], probes: Probes, load: Array, mixed: Array, accuracy: float
) -> tuple[Array, Sequence[Array]]:
    """(core, factors) such that u = `apply(factors, core)`, which is zero outside the spans.

    `mixed` is `probes.of(load, 1)`. `UnsuitableError` says that transforms would be quicker.
    """
    core, lines = _compressed(load, mixed, probes, accuracy)
    lowest = [_lowest_eigenvalue(pencil) for pencil in pencils]
    highest = sum(4 * pencil.quotients.max() for pencil in pencils)
    if not 0 < sum(lowest) < highest:
        raise UnsuitableError("the operator is not positive definite")
    count = ceil(log(4 * highest / sum(lowest)) * log(4 / accuracy) / pi**2)
    if not _is_quicker(pencils, [count * own.shape[1] for own in lines]):
        raise UnsuitableError("the load's rank is too high")
    shifts = np.geomspace(sum(lowest), highest, count)

    def modes(index: int) -> tuple[Array, Array]:
        return _modes(pencils[index], lines[index], shifts - lowest[index])

    values, vectors = zip(*for_each(modes, range(len(pencils))), strict=True)
    amplitudes = apply([own.T @ line for own, line in zip(vectors, lines, strict=True)], core)
    return amplitudes / reduce(np.add.outer, values), vectors


def _compressed(
    load: Array, mixed: Array, probes: Probes, accuracy: float
) -> tuple[Array, list[Array]]:
    """A small core and a few lines for each axis, whose product is the load where it is free."""
    core, lines = load, []
    for index, weights in enumerate(probes.weights):
        mixed = probes.of(core, index + 1) if index else mixed
        columns = mixed.swapaxes(index, 0).reshape(len(weights), -1) * weights[:, None]
        if columns.shape[1] > PROBES:
            columns = columns @ probes.random.standard_normal((columns.shape[1], PROBES))
        directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
        rank = np.count_nonzero(sizes > max(accuracy, NOISE) * sizes[0])
        if not 0 < rank <= MAX_RANK:
            raise UnsuitableError("the load's rank is too high")
        core = along(directions[:, :rank].T * weights, core, index)
        lines.append(directions[:, :rank] / np.where(weights > 0, weights, np.inf)[:, None])
    return core, lines


def _lowest_eigenvalue(pencil: Pencil) -> float:
    """Two steps of inverse iteration from a constant, which is near enough to place shifts by."""
    if not pencil.is_anchored:
        return 0.0
    solve = factor_bands(pencil.bands[0], symmetric=True)
    load = pencil.mass @ solve(pencil.mass @ np.ones(pencil.size))
    vector = solve(load / np.abs(load).max())
    return float(vector @ (pencil.stiffness @ vector) / (vector @ (pencil.mass @ vector)))


def _is_quicker(pencils: Sequence[Pencil], counts: Sequence[int]) -> bool:
    """Compare with fast diagonalisation, where r modes of an axis of length n take 12 n r^2."""
    sizes, banded = [pencil.size for pencil in pencils], banded_axis(pencils)
    ranks = list(map(min, sizes, counts, strict=True))
    work = sum(12 * size * rank**2 for size, rank in zip(sizes, ranks, strict=True))
    work += 2 * (prod(sizes) + prod(ranks)) * min(ranks)
    dense = [p.size for i, p in enumerate(pencils) if i != banded and not p.is_trigonometric]
    return work < TRANSFORM_WORK * prod(sizes) + sum(12 * size**3 for size in dense)


def _modes(pencil: Pencil, lines: Array, shifts: Array) -> tuple[Array, Array]:
    """The eigenpairs of L and M in the span of (L + s M)^-1 lines, on the whole axis."""
    stiffness, mass = pencil.bands
    if len(shifts) * lines.shape[1] >= pencil.size:
        span = np.eye(pencil.size)
    else:
        shifted = (stiffness + np.multiply.outer(shifts, mass)).reshape(-1, mass.shape[1])
        loads = np.tile(lines[pencil.span], (len(shifts), 1))
        solutions = factor_bands(shifted, symmetric=True)(loads).T.reshape(-1, pencil.size)
        span = np.linalg.qr(solutions.T * (scale := pencil.scale[:, None]))[0] / scale
    stiffness, mass = span.T @ (pencil.stiffness @ span), span.T @ (pencil.mass @ span)
    values, mixes = eigenpairs(stiffness, mass, pencil.midway)
    vectors = np.zeros((len(lines), len(values)))
    vectors[pencil.span] = span @ mixes
    return values, vectors
