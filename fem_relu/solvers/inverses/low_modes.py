"""What a diagonal scaling leaves of a smooth coefficient, put right on the lowest modes.

With s = k^-1/2, the operator s (-div k grad) s is the Laplacian plus a potential. The potential
hardly moves a mode of high frequency, so inverting it on a few hundred low ones is nearly exact.
"""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import apply, outer
from fem_relu.solvers.inverses.eigenbasis import Eigenbasis
from fem_relu.solvers.inverses.separable import SeparableModel

MODES, AXIS_MODES = 520, 16
WORTHWHILE_SIZE = 2**17
PER_MODE = 5
"""Functions for each mode of an axis, so that the potential may be taken as diagonal."""


def potential_of(model: SeparableModel, scale: Array) -> Array | None:
    """The row sums of S A S - P, or None where A differs from the model P by more than a factor."""
    operator = model.operator
    proportional = model.has_every_term and model.fills_box and model.contrast < 1.01
    if not (proportional and operator.is_symmetric and scale.size >= WORTHWHILE_SIZE):
        return None
    held = [
        (run.start, n - run.stop) for run, n in zip(model.window, operator.space.shape, strict=True)
    ]
    potential = scale * (operator @ np.pad(scale, held, "edge"))[model.window]
    sums = [[matrix.sum(axis=1)[p.span] for matrix in p.whole] for p in model.pencils]
    for index, pencil in enumerate(model.pencils):
        if pencil.faces or (0, 0) in pencil.volume:
            potential -= outer([own[i != index] for i, own in enumerate(sums)])
    return potential


class LowModes:
    """The change in the inverse when a potential couples the lowest products of eigenvectors."""

    def __init__(self, bases: Sequence[Eigenbasis], potential: Array) -> None:
        most = min(int(MODES ** (1 / len(bases))), AXIS_MODES)
        picks = [np.argsort(b.values)[: min(most, -(-len(b.values) // PER_MODE))] for b in bases]
        rows, columns = zip(*map(_vectors, bases, picks), strict=True)
        pairs = [
            (row[:, None] * column.T).reshape(-1, len(column))
            for row, column in zip(rows, columns, strict=True)
        ]
        coupling = apply(pairs, potential).reshape([len(own) for own in picks for _ in range(2)])
        coupling = coupling.transpose([*range(0, coupling.ndim, 2), *range(1, coupling.ndim, 2)])
        values = sum(np.ix_(*(basis.values[own] for basis, own in zip(bases, picks, strict=True))))
        values = np.ravel(values)
        self._change = np.linalg.inv(coupling.reshape(len(values), -1) + np.diag(values))
        self._change -= np.diag(1 / values)
        self._first = rows[0], columns[0]
        self.index = np.ix_(np.arange(len(potential)), *picks[1:])
        """Where the low modes are in an array that is transformed along all axes but the first."""

    def correction(self, lines: Array) -> Array:
        rows, columns = self._first
        modes = np.tensordot(rows, lines, 1)
        return np.tensordot(columns, (self._change @ modes.ravel()).reshape(modes.shape), 1)


def _vectors(basis: Eigenbasis, picks: Array) -> tuple[Array, Array]:
    """Some rows of the analysis and the matching columns of the expansion.

    The inverse is symmetric, so each row is a multiple of its column.
    """
    units = np.zeros((len(basis.values), len(picks)))
    units[picks, np.arange(len(picks))] = 1
    columns = basis.expand(units, 0)
    multiples = basis.analyse(columns.copy(), 0)[picks].diagonal() / (columns**2).sum(axis=0)
    return (columns * multiples).T, columns
