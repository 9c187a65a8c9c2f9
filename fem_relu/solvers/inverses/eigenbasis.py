"""The eigenvectors of one axis, L V = M V diag(values), as transforms along it."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from math import isqrt
from typing import Protocol

import numpy as np

from fem_relu.arrays import Array, Matrix
from fem_relu.basis import along
from fem_relu.memory import require_memory
from fem_relu.parallel import free_workers, serial_blas
from fem_relu.solvers.inverses.separable import Pencil
from fem_relu.solvers.settings import UnsuitableError

SHORT_AXIS = 160
"""Up to this length a matrix product is quicker than a fast transform."""
PRIME_AXIS = 800
"""The same where the number of cells is prime, which slows the transform eightfold."""
THREADED_AXIS = 1500


class Eigenbasis(Protocol):
    """(L + s M)^-1 = expand . diag(1 / (values + s)) . analyse, for any shift s.

    Both transforms may overwrite their argument.
    """

    values: Array

    def analyse(self, array: Array, axis: int) -> Array: ...

    def expand(self, array: Array, axis: int) -> Array: ...


def eigenbasis(pencil: Pencil) -> Eigenbasis:
    """That of the pencil's symmetric part."""
    pencil = pencil.symmetric
    if not pencil.is_trigonometric:
        require_memory(48 * pencil.size**2, "fast diagonalisation")
        symmetric = (pencil.stiffness + pencil.stiffness.T) / 2
        values, vectors = eigenpairs(symmetric, pencil.mass, pencil.midway)
        return Dense(values, vectors.T, vectors)
    waves = Waves(pencil)
    if pencil.size > min(SHORT_AXIS + 3 * largest_factor(pencil.rule.axis.cells), PRIME_AXIS):
        return waves
    size = pencil.size
    return Dense(waves.values, waves.analyse(np.eye(size), 0), waves.expand(np.eye(size), 0))


def largest_factor(number: int) -> int:
    """The largest prime factor, with which the cost of a fast transform grows."""
    factor = next((own for own in range(2, isqrt(number) + 1) if number % own == 0), None)
    return number if factor is None else largest_factor(number // factor)


@dataclass
class Dense:
    values: Array
    analysis: Array
    expansion: Array

    @cached_property
    def _single(self) -> Dense:
        return Dense(self.values, self.analysis.astype("f4"), self.expansion.astype("f4"))

    def analyse(self, array: Array, axis: int) -> Array:
        return along((self if array.dtype == float else self._single).analysis, array, axis)

    def expand(self, array: Array, axis: int) -> Array:
        return along((self if array.dtype == float else self._single).expansion, array, axis)


class Waves:
    """Sines and cosines, by fast transforms. Which kind depends on the ends that are held."""

    def __init__(self, pencil: Pencil) -> None:
        axis, modes = pencil.rule.axis, np.arange(pencil.size)
        self.periodic = axis.periodic
        self.held = (pencil.span.start > 0, pencil.span.stop < axis.size)
        if self.periodic:
            angles = 2 * np.pi * modes / axis.cells
        else:
            angles = np.pi * (modes + sum(self.held) / 2) / axis.cells
        width, weight = axis.length / axis.cells, pencil.weight[0]
        self.masses = weight * width * (2 + np.cos(angles)) / 3
        diffusion, reaction = (pencil.volume.get(key, [0])[0] for key in [(1, 1), (0, 0)])
        stiffness = diffusion * 4 * np.sin(angles / 2) ** 2 / width
        self.values = stiffness / self.masses + reaction / weight

    def _transform(self, array: Array, axis: int, inverse: bool) -> Array:
        import scipy.fft

        workers = free_workers() if array.size > 2**15 else 1
        if self.periodic:
            # Hartley's transform is the real one with these eigenvalues, and its own inverse.
            spectrum = scipy.fft.fft(array, axis=axis, norm="ortho", workers=workers)
            return spectrum.real - spectrum.imag
        name = "i" * inverse + ("dst" if self.held[0] else "dct")
        kind = 1 if self.held[0] == self.held[1] else 2
        return getattr(scipy.fft, name)(array, kind, axis=axis, overwrite_x=True, workers=workers)

    def analyse(self, array: Array, axis: int) -> Array:
        for end, held in zip((0, -1), self.held, strict=True):
            if not held and not self.periodic:
                # The function at a free end has half the mass of the others.
                np.moveaxis(array, axis, 0)[end] *= 2
        array = self._transform(array, axis, inverse=True)
        array *= (1 / self.masses).astype(array.dtype).reshape(-1, *[1] * (array.ndim - axis - 1))
        return array

    def expand(self, array: Array, axis: int) -> Array:
        return self._transform(array, axis, inverse=False)


def eigenpairs(stiffness: Matrix, mass: Matrix, shift: float) -> tuple[Array, Array]:
    """L V = M V diag(values) with V^T M V = 1, accurate at both ends of the spectrum.

    Solving L v = l M v would lose the small eigenvalues of a graded axis in the rounding of the
    large. M v = m (L + s M) v, with s midway between them in the logarithm, loses half as much.
    """
    from scipy.linalg import LinAlgError, eigh

    for boost in (1, 1e3, 1e6):
        pair = [mass, stiffness + boost * shift * mass]
        dense = [own if isinstance(own, np.ndarray) else own.toarray() for own in pair]
        try:
            with serial_blas() if mass.shape[0] < THREADED_AXIS else nullcontext():
                vectors = eigh(*dense, overwrite_b=True)[1][:, ::-1]
        except LinAlgError:
            continue
        masses = np.abs(np.einsum("ij,ij->j", vectors, mass @ vectors))
        vectors = np.ascontiguousarray(vectors / np.sqrt(masses))
        return np.einsum("ij,ij->j", vectors, stiffness @ vectors), vectors
    raise UnsuitableError("an axis has no eigenbasis in working precision")
