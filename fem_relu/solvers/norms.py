"""Sizes of arrays of coefficients."""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.system import System


def length(vector: Array) -> float:
    return float(np.linalg.norm(vector.ravel()))


def spread(system: System, u: Array) -> float:
    """The size of u about each component's mean, so that an offset loosens no tolerance."""
    own = u[:, system.mesh.active] if system.mesh.kept is not None else u.reshape(len(u), -1)
    return length(own - own.mean(axis=1, keepdims=True))
