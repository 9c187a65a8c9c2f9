"""What a diagonal scaling leaves of a smooth coefficient, put right on the lowest modes.

With s = k^-1/2, the operator s (-div k grad) s is the Laplacian plus a potential. The potential
hardly moves a mode of high frequency, so inverting it on a few hundred low ones is nearly exact.
"""

from collections.abc import Sequence
from functools import partial, reduce
from math import isqrt, prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import apply, outer, solve_along
from fem_relu.solvers.inverses.eigenbasis import Eigenbasis
from fem_relu.solvers.inverses.separable import Pencil, SeparableModel, scaled_load

MODES, AXIS_MODES = 520, 16
WORTHWHILE_ENTRIES = 2**20
FINE_CELLS = 2**13
"""On fewer cells the scaling is itself too far from a product with a function."""
PER_MODE = 5
"""Cells times degree for each mode of an axis, so that the potential may be taken as diagonal."""


def potential_of(model: SeparableModel, scale: Array) -> Array | None:
    """The row sums of S A S - P, or None where A differs from the model P by more than a factor."""
    operator = model.operator
    proportional = model.has_every_term and model.fills_box and model.contrast < 1.01
    is_large = scale.size * operator.neighbours >= WORTHWHILE_ENTRIES
    is_fine = prod(operator.space.cells) >= FINE_CELLS
    if not (proportional and operator.is_symmetric and is_large and is_fine):
        return None
    held = [
        (run.start, n - run.stop) for run, n in zip(model.window, operator.space.shape, strict=True)
    ]
    factor = np.pad(scale, held, "edge")
    for index, (axis, pencil) in enumerate(zip(operator.space, model.pencils, strict=True)):
        if pencil.to_values is not None:
            factor = solve_along(axis.interpolate, factor, index)
    potential = scaled_load(model.pencils, scale, (operator @ factor)[model.window])
    sums = [[matrix.sum(axis=1)[p.span] for matrix in p.whole] for p in model.pencils]
    for index, pencil in enumerate(model.pencils):
        if pencil.faces or (0, 0) in pencil.volume:
            potential -= outer([own[i != index] for i, own in enumerate(sums)])
    return potential


class LowModes:
    """The change in the inverse when a potential couples the lowest products of eigenvectors."""

    def __init__(
        self, pencils: Sequence[Pencil], bases: Sequence[Eigenbasis], potential: Array
    ) -> None:
        from scipy.linalg import lu_factor, lu_solve

        most = min(int(MODES ** (1 / len(bases))), AXIS_MODES)
        resolved = [
            min(p.size // 2, p.rule.axis.cells * p.rule.axis.degree // PER_MODE) for p in pencils
        ]
        picks = [
            np.argsort(b.values)[: min(most, n + 1)] for b, n in zip(bases, resolved, strict=True)
        ]
        multiples, columns = zip(*map(_vectors, bases, picks, strict=True), strict=True)
        spectra = [basis.values[own] for basis, own in zip(bases, picks, strict=True)]
        self._values = reduce(np.add.outer, spectra).ravel()
        matrix = outer(multiples).reshape(-1, 1) * _coupling(pencils, columns, potential)
        self._solve = partial(lu_solve, lu_factor(matrix + np.diag(self._values)))
        self._first = (columns[0] * multiples[0]).T, columns[0]
        self.index = np.ix_(np.arange(len(potential)), *picks[1:])
        """Where the low modes are in an array that is transformed along all axes but the first."""

    def correction(self, lines: Array) -> Array:
        rows, columns = self._first
        modes = np.tensordot(rows, lines, 1)
        change = self._solve(modes.ravel(), check_finite=False) - modes.ravel() / self._values
        return np.tensordot(columns, change.reshape(modes.shape), 1)


def _vectors(basis: Eigenbasis, picks: Array) -> tuple[Array, Array]:
    """Some columns of the expansion, after the multiples of them that are the analysis's rows."""
    units = np.zeros((len(basis.values), len(picks)))
    units[picks, np.arange(len(picks))] = 1
    columns = basis.expand(units, 0)
    return basis.analyse(columns.copy(), 0)[picks].diagonal() / (columns**2).sum(axis=0), columns


def _coupling(pencils: Sequence[Pencil], columns: Sequence[Array], potential: Array) -> Array:
    """V^T diag(potential) V, with V the product of each axis's columns."""
    pairs, places = [], []
    for pencil, own in zip(pencils, columns, strict=True):
        values = apply([pencil.to_values], own)
        one, other = np.triu_indices(own.shape[1])
        pairs.append(apply([pencil.from_values], values[:, one] * values[:, other]).T)
        places.append(np.empty((own.shape[1],) * 2, int))
        places[-1][one, other] = places[-1][other, one] = np.arange(len(one))
    coupling = apply(pairs, potential)
    for axis, own in reversed(list(enumerate(places))):
        coupling = coupling.take(own, axis)
    coupling = coupling.transpose([*range(0, coupling.ndim, 2), *range(1, coupling.ndim, 2)])
    return coupling.reshape(isqrt(coupling.size), -1)
