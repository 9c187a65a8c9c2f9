"""Fast diagonalisation: the inverse of a separable operator, by one transform along each axis."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import add_outers, apply
from fem_relu.parallel import for_each, in_pieces, split
from fem_relu.solvers.inverses.diagonal import Diagonal
from fem_relu.solvers.inverses.direct import factor_bands
from fem_relu.solvers.inverses.eigenbasis import Eigenbasis, eigenbasis, largest_factor
from fem_relu.solvers.inverses.low_modes import LowModes, potential_of
from fem_relu.solvers.inverses.separable import Pencil, SeparableModel, scaled_load
from fem_relu.solvers.settings import Inverse

SLAB_ENTRIES = 2**16
SINGLE_DECADES = 9
LONG_AXIS = 300
"""Past this length, banded solves along an axis are quicker than finding its eigenvectors."""
AWKWARD = 100
"""They are also quicker than a fast transform whose length has a prime factor above this."""


def banded_axis(pencils: Sequence[Pencil]) -> int | None:
    """The one axis, if any, to solve along: it may be long, and need not be symmetric."""
    open_ = [index for index, pencil in enumerate(pencils) if not pencil.rule.axis.periodic]
    if drifting := [index for index in open_ if pencils[index].drift > 0]:
        return max(drifting, key=lambda index: pencils[index].drift)
    long = [index for index in open_ if pencils[index].size > LONG_AXIS]
    dense = [index for index in long if not pencils[index].is_trigonometric]
    awkward = [index for index in long if largest_factor(pencils[index].rule.axis.cells) > AWKWARD]
    return max(dense or awkward, key=lambda index: pencils[index].size, default=None)


def is_inverse_exact(model: SeparableModel) -> bool:
    banded = banded_axis(model.pencils)
    others = [pencil for index, pencil in enumerate(model.pencils) if index != banded]
    return model.is_exact and model.fills_box and not any(pencil.drift for pencil in others)


class Diagonalisation:
    """(V_1 x ... x V_d) diag(l_1 + ... + l_d)^-1 (V_1 x ... x V_d)^T, on the model's window.

    If the model is zero on constants, the result is one of the solutions where there are any.
    It takes three passes over memory: slabs of one axis are transformed along all the others,
    lines along that axis are solved, and the slabs are transformed back. A `potential` is a
    diagonal to add to the model, of which the lowest modes take account.
    """

    def __init__(
        self,
        pencils: Sequence[Pencil],
        precision: type = np.float64,
        potential: Array | None = None,
        scale: Array | None = None,
    ) -> None:
        self._level = 1.0 if scale is None else float(scale.flat[scale.size // 2])
        self._scale: Array | None = (
            None if scale is None else (scale / self._level).astype(precision)
        )
        self.shape, self.precision = tuple(pencil.size for pencil in pencils), precision
        # The low modes need every axis's eigenvectors, and save more steps than those cost.
        wants_modes = potential is not None and all(
            pencil.is_trigonometric or pencil.size <= 4 * LONG_AXIS for pencil in pencils
        )
        banded = banded_axis(pencils)
        if wants_modes and (banded or not pencils[0].is_trigonometric):
            banded = None
        self.pivot = banded or 0
        bases = {i: eigenbasis(p) for i, p in enumerate(pencils) if wants_modes or i != banded}
        self.bases = {index: basis for index, basis in bases.items() if index != self.pivot}
        floating = not any(pencil.is_anchored for pencil in pencils)
        spectra = [np.zeros(1) if i == self.pivot else bases[i].values for i in range(len(pencils))]
        shifts = reduce(np.add.outer, spectra)
        across = min(self.bases, default=None)
        self.slabs = self._runs(self.pivot)
        self.lines = [(slice(None),)] if across is None else self._runs(across)
        self._low_modes = None
        if potential is not None and wants_modes and not floating:
            self._low_modes = LowModes(pencils, list(bases.values()), potential)
        if banded is None:
            self._solvers = self._diagonal_solvers(bases[0], shifts, floating)
        else:
            self._solvers = [
                self._banded_solver(
                    pencils[banded], shifts[lines], floating and lines is self.lines[0]
                )
                for lines in self.lines
            ]

    def _runs(self, axis: int) -> list[tuple[slice, ...]]:
        runs = split(self.shape[axis], prod(self.shape) // SLAB_ENTRIES)
        return [(slice(None),) * axis + (run,) for run in runs]

    def _diagonal_solvers(self, basis: Eigenbasis, shifts: Array, floating: bool) -> list[Inverse]:
        values: Array = basis.values.reshape(-1, *[1] * (shifts.ndim - 1)).astype(self.precision)
        shifts = shifts.astype(self.precision)

        def solve(lines: tuple[slice, ...], block: Array) -> Array:
            eigenvalues = values + shifts[lines]
            if floating and lines is self.lines[0]:
                eigenvalues.flat[0] = eigenvalues.ravel()[1:].min(initial=np.inf)
            block = basis.analyse(block, 0)
            with np.errstate(all="ignore"):
                block /= eigenvalues
                return basis.expand(block, 0)

        return [partial(solve, lines) for lines in self.lines]

    def _banded_solver(self, pencil: Pencil, shifts: Array, floating: bool) -> Inverse:
        degree = pencil.rule.axis.degree
        stiffness, mass = pencil.bands
        bands = stiffness + np.multiply.outer(shifts.ravel(), mass)
        if floating:
            bands[0, 0, degree] *= 2
        factors = factor_bands(bands.reshape(-1, 2 * degree + 1), symmetric=not pencil.drift)

        def solve(block: Array) -> Array:
            lines = np.moveaxis(block, self.pivot, -1)
            return np.moveaxis(factors(lines.ravel()).reshape(lines.shape), -1, self.pivot)

        return solve

    def __call__(self, source: Array, target: Array | None = None) -> Array:
        """target = scale * inverse(scale * source)."""
        result = np.empty(self.shape) if target is None else target
        single = self.precision is not np.float64
        spectrum = np.empty(self.shape, self.precision) if single else result
        # Single precision has little range, so bring the numbers near 1.
        size = max(for_each(lambda slab: _largest(source[slab]), self.slabs)) if single else 0.0
        size = size or 1.0

        def forward(slab: tuple[slice, ...]) -> None:
            block: Array = np.empty(source[slab].shape, self.precision)
            np.multiply(source[slab], 1 / size, out=block)
            if self._scale is not None:
                block *= self._scale[slab]
            for index, basis in self.bases.items():
                block = basis.analyse(block, index)
            spectrum[slab] = block

        def solve(index: int) -> None:
            lines = self.lines[index]
            spectrum[lines] = self._solvers[index](np.ascontiguousarray(spectrum[lines]))

        def backward(slab: tuple[slice, ...]) -> None:
            block = np.ascontiguousarray(spectrum[slab])
            for index, basis in self.bases.items():
                block = basis.expand(block, index)
            if self._scale is not None:
                block *= self._scale[slab]
            np.multiply(block, np.float64(size * self._level**2), out=result[slab])

        for_each(forward, self.slabs)
        low = self._low_modes
        change = 0.0 if low is None else low.correction(spectrum[low.index])
        for_each(solve, range(len(self.lines)))
        if low is not None:
            spectrum[low.index] += change
        for_each(backward, self.slabs)
        return result


def _largest(array: Array) -> float:
    return max(array.max(), -array.min())


def diagonalised_inverse(
    models: Sequence[SeparableModel], free: Array, diagonal: Diagonal
) -> Inverse:
    """One diagonalisation for each component.

    A scaled model P stands for S P S, where S multiplies by the function that makes its diagonal
    that of the operator.
    """
    blocks = [
        _scaled(model, diagonal.roots[index]) if model.scaled else Diagonalisation(model.pencils)
        for index, model in enumerate(models)
    ]
    held = np.flatnonzero(~free)

    def inverse(residual: Array) -> Array:
        correction = np.empty(residual.shape)
        for component, (model, block) in enumerate(zip(models, blocks, strict=True)):
            block(residual[component][model.window], correction[component][model.window])
        correction.reshape(-1)[held] = 0
        return correction

    return inverse


def _scaled(model: SeparableModel, roots: Array) -> Callable[[Array, Array], object]:
    pencils = model.pencils
    masses = [pencil.mass.diagonal() for pencil in pencils]
    scale = np.zeros([pencil.size for pencil in pencils])
    add_outers(
        [[*masses[:i], p.stiffness.diagonal(), *masses[i + 1 :]] for i, p in enumerate(pencils)],
        scale,
    )
    in_pieces(lambda own: np.sqrt(np.abs(own, out=own), out=own), scale)
    scale /= roots[model.window]
    potential = potential_of(model, scale)
    if any(pencil.to_values is not None for pencil in pencils):
        return _collocated(Diagonalisation(pencils, potential=potential), pencils, scale)
    # A preconditioner loses nothing in single precision, unless the units or grading are extreme.
    in_range = 1e-15 < prod(mass.max() for mass in masses) < 1e15 and all(
        1e-12 < pencil.quotients.max() < 1e12 for pencil in pencils
    )
    single = in_range and all(
        np.ptp(np.log10(p.quotients)) + 2 * np.log10(p.size) < SINGLE_DECADES for p in pencils
    )
    precision = np.float32 if single else np.float64
    return Diagonalisation(pencils, precision, potential, scale)


def _collocated(
    solve: Inverse, pencils: Sequence[Pencil], scale: Array
) -> Callable[[Array, Array], None]:
    """S solve S^T, where S scales the values at the Greville points and not the coefficients."""
    values, fits = [p.to_values for p in pencils], [p.from_values for p in pencils]

    def block(source: Array, target: Array) -> None:
        scaled = solve(scaled_load(pencils, scale, source))
        target[...] = apply(fits, scale * apply(values, scaled))

    return block
