"""Fast diagonalisation: the inverse of a separable operator, by one transform along each axis."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import outer
from fem_relu.solvers.direct import factor_bands, to_bands
from fem_relu.solvers.eigenbasis import eigenbasis
from fem_relu.solvers.separable import Pencil, SeparableModel
from fem_relu.solvers.settings import Inverse

LONG_AXIS = 300
"""Past this length, banded solves along an axis are quicker than finding its eigenvectors."""


def banded_axis(pencils: Sequence[Pencil]) -> int | None:
    """The one axis, if any, to solve along: it may be long, and need not be symmetric."""
    open_ = [index for index, pencil in enumerate(pencils) if not pencil.rule.axis.periodic]
    if drifting := [index for index in open_ if pencils[index].drift > 0]:
        return max(drifting, key=lambda index: pencils[index].drift)
    long = [i for i in open_ if pencils[i].size > LONG_AXIS and not pencils[i].is_trigonometric]
    return max(long, key=lambda index: pencils[index].size, default=None)


def is_inverse_exact(model: SeparableModel) -> bool:
    banded = banded_axis(model.pencils)
    others = [pencil for index, pencil in enumerate(model.pencils) if index != banded]
    return model.is_exact and model.fills_box and not any(pencil.drift for pencil in others)


class Diagonalisation:
    """(V_1 x ... x V_d) diag(l_1 + ... + l_d)^-1 (V_1 x ... x V_d)^T, on the model's window.

    If the model is zero on constants, the result is one of the solutions where there are any.
    """

    def __init__(self, pencils: Sequence[Pencil]) -> None:
        self.banded = banded_axis(pencils)
        self.bases = {i: eigenbasis(p) for i, p in enumerate(pencils) if i != self.banded}
        spectra = [basis.values for basis in self.bases.values()]
        shifts = reduce(np.add.outer, spectra) if spectra else np.zeros(1)
        floating = not any(pencil.is_anchored for pencil in pencils)
        if self.banded is None:
            shifts = shifts.copy() if len(spectra) == 1 else shifts
            if floating:
                shifts.flat[0] = min((own[1] for own in spectra if len(own) > 1), default=1)
            with np.errstate(divide="ignore"):
                self.reciprocals = np.reciprocal(shifts, out=shifts)
            return
        pencil = pencils[self.banded]
        degree = pencil.rule.axis.degree
        bands = to_bands(pencil.stiffness, degree) + np.multiply.outer(
            shifts.ravel(), to_bands(pencil.mass, degree)
        )
        if floating:
            bands[0, 0, degree] *= 2
        self._solve = factor_bands(bands.reshape(-1, 2 * degree + 1), symmetric=not pencil.drift)

    def __call__(self, array: Array) -> Array:
        """The inverse applied to an array, which is overwritten."""
        for index, basis in self.bases.items():
            array = basis.analyse(array, index)
        if self.banded is None:
            array *= self.reciprocals
        else:
            lines = np.moveaxis(array, self.banded, -1)
            lines[...] = self._solve(lines.ravel()).reshape(lines.shape)
        for index, basis in self.bases.items():
            array = basis.expand(array, index)
        return array


def diagonalised_inverse(models: Sequence[SeparableModel], free: Array, roots: Array) -> Inverse:
    """One diagonalisation for each component.

    A scaled model P stands for S P S, where the diagonal matrix S makes its diagonal that of the
    operator, whose square roots are `roots`.
    """
    blocks = [_block(model, own) for model, own in zip(models, roots, strict=True)]
    fills_box = all(model.fills_box for model in models)

    def inverse(residual: Array) -> Array:
        correction = np.zeros(residual.shape)
        for component, (model, block) in enumerate(zip(models, blocks, strict=True)):
            correction[component][model.window] = block(residual[component][model.window])
        return correction if fills_box else np.multiply(correction, free, out=correction)

    return inverse


def _block(model: SeparableModel, roots: Array) -> Inverse:
    solve = Diagonalisation(model.pencils)
    if not model.scaled:
        return lambda residual: solve(residual.copy())
    masses = [pencil.mass.diagonal() for pencil in model.pencils]
    ratios = [p.stiffness.diagonal() / m for p, m in zip(model.pencils, masses, strict=True)]
    scale = np.sqrt(np.abs(outer(masses) * reduce(np.add.outer, ratios))) / roots[model.window]
    in_range = all(1e-7 < own.max() < 1e7 for own in masses) and len(masses) <= 4
    if not in_range or not all(pencil.is_trigonometric for pencil in model.pencils):
        return lambda residual: scale * solve(scale * residual)

    # A preconditioner loses nothing in single precision, once its numbers are all near 1.
    unit = np.abs(solve.reciprocals).max() / np.prod([own.max() for own in masses])
    solve.reciprocals = (solve.reciprocals / unit).astype(np.float32)

    def single(residual: Array) -> Array:
        scaled = scale * residual
        size = max(scaled.max(), -scaled.min()) or 1.0
        smoothed = solve(
            np.multiply(
                scaled, 1 / size, out=np.empty(scale.shape, np.float32), casting="same_kind"
            )
        )
        np.multiply(smoothed, scale, out=scaled)
        scaled *= size * unit
        return scaled

    return single
