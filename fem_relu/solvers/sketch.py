"""A system on a far coarser grid, which knows its smooth part at almost no cost."""

from functools import cached_property
from itertools import pairwise

import numpy as np

from fem_relu.arrays import Array, Matrix
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.basis import Axis, Space, apply
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.errors import InputError
from fem_relu.solvers.settings import UnsuitableError

COARSENING = 8
"""A grid that is not this many times smaller is not worth the detour."""


class Sketch:
    """The `coarse` twin of a system, with about `cells` cells along each axis and its breaks."""

    def __init__(self, system: System, cells: int, degree: int) -> None:
        self.system = system
        axes = [_thinned(axis, cells, degree) for axis in system.space]
        if np.prod([axis.size for axis in axes]) * COARSENING > system.space.size:
            raise UnsuitableError("the grid is coarse already")
        try:
            self.coarse = System(Mesh(system.mesh.domain, Space(axes)), system.form, system.fixed)
        except InputError as error:
            raise UnsuitableError(str(error)) from None

    @cached_property
    def _transfers(self) -> list[Matrix]:
        pairs = zip(self.coarse.space, self.system.space, strict=True)
        return [BandMatrix(own.matrix(axis.greville)) for own, axis in pairs]

    def values(self, coefficients: Array) -> Array:
        """A coarse function at the fine grid's Greville points: nearly its coefficients there."""
        return apply([None, *self._transfers], coefficients)

    def gathered(self, load: Array) -> Array:
        """The transpose of `values`."""
        return apply([None, *(matrix.T for matrix in self._transfers)], load)


def _thinned(axis: Axis, cells: int, degree: int) -> Axis:
    marks = np.union1d([0, axis.cells], axis.nearest_knots(axis.breaks)).astype(int)
    picks = [
        np.linspace(start, end, 1 + -(-(end - start) * cells // axis.cells)).round()
        for start, end in pairwise(marks)
    ]
    return axis.changed(axis.knots[np.unique(np.concatenate(picks)).astype(int)], degree)
