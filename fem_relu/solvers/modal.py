"""The basis in which a separable problem falls apart into one equation for each mode."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.basis import apply
from fem_relu.solvers.inverses.eigenbasis import eigenbasis
from fem_relu.solvers.inverses.separable import SeparableModel
from fem_relu.solvers.settings import UnsuitableError

LONGEST_AXIS = 1500
"""Past this length, an axis whose eigenvectors are not sines is too slow to diagonalise."""


class ModalBasis:
    """analyse . A . expand is diag(values) for the stiffness, and a number for each mass.

    Raises `UnsuitableError` unless the stiffness separates by axis and each mass is a multiple
    of the product of the axes' masses. Those multiples are `masses`.
    """

    def __init__(self, stiffness: Operator, masses: Sequence[Operator], free: Array) -> None:
        if stiffness.components > 1 or not all(own.is_factored for own in [stiffness, *masses]):
            raise UnsuitableError("the operator does not separate")
        model = SeparableModel(stiffness, 0, free[0], scaled=False)
        pencils = model.pencils
        if not (
            model.is_elliptic and model.is_exact and model.fills_box and stiffness.is_symmetric
        ):
            raise UnsuitableError("the operator does not separate")
        longest = LONGEST_AXIS if len(pencils) > 1 else LONGEST_AXIS // 5
        if any(p.size > longest and not p.is_trigonometric for p in pencils):
            raise UnsuitableError("an axis is too long")
        self.shape = stiffness.shape
        self.window: tuple[int | slice, ...] = (0, *model.window)
        probe = np.zeros(self.shape)
        probe[self.window] = np.random.default_rng(0).uniform(1, 2, probe[self.window].shape)
        product = apply([pencil.mass for pencil in pencils], probe[self.window])
        self.masses = []
        for mass in masses:
            ratios = (mass @ probe)[self.window] / product
            if np.ptp(ratios) > 1e-11 * np.abs(ratios).max():
                raise UnsuitableError("the mass does not separate as the stiffness does")
            self.masses.append(float(ratios.mean()))
        self.bases = [eigenbasis(pencil) for pencil in pencils]
        self.values = reduce(np.add.outer, [basis.values for basis in self.bases])
        if not any(pencil.is_anchored for pencil in pencils):
            # Constants cost no energy, and rounding must not make them grow or decay.
            self.values = self.values.copy()
            self.values.flat[np.abs(self.values).argmin()] = 0
        waves = all(pencil.is_trigonometric for pencil in pencils)
        self.name = "sine-transform" if waves else "fast-diagonalisation"
        self._masses = [pencil.mass for pencil in pencils]

    def require_accuracy(self, stiffness: Operator) -> None:
        """Check all the modes, of which a steeply graded axis may have spoilt the highest."""
        if self.name != "sine-transform":
            values = self.values.ravel()
            probe = np.random.default_rng(0).normal(size=len(values))
            probe /= np.abs(values) + np.abs(values[values != 0]).min(initial=np.inf)
            misses = [
                (self.amplitudes(self.expand(probe)), probe),
                (self.analyse(stiffness @ self.expand(probe)), values * probe),
            ]
            if not all(np.abs(a - b).max() <= 1e-8 * np.abs(b).max() for a, b in misses):
                raise UnsuitableError("the modes of an axis are not accurate")

    def analyse(self, load: Array) -> Array:
        array = load[self.window].copy()
        for index, basis in enumerate(self.bases):
            array = basis.analyse(array, index)
        return array.ravel()

    def expand(self, amplitudes: Array) -> Array:
        array = amplitudes.reshape(self.values.shape).copy()
        for index, basis in enumerate(self.bases):
            array = basis.expand(array, index)
        coefficients = np.zeros(self.shape)
        coefficients[self.window] = array
        return coefficients

    def amplitudes(self, coefficients: Array) -> Array:
        """The inverse of `expand`, on the free coefficients."""
        load = np.zeros(self.shape)
        load[self.window] = apply(self._masses, coefficients[self.window])
        return self.analyse(load)

    def mode(self, flat_index: int) -> Array:
        """One basis function, scaled so that the product of the axes' masses gives it length 1."""
        factors = []
        indices = np.unravel_index(flat_index, self.values.shape)
        for basis, mass, index in zip(self.bases, self._masses, indices, strict=True):
            vector = basis.expand(np.eye(1, len(basis.values), int(index))[0], 0)
            factors.append(vector / np.sqrt(vector @ (mass @ vector)))
        coefficients = np.zeros(self.shape)
        coefficients[self.window] = reduce(np.multiply.outer, factors)
        return coefficients
