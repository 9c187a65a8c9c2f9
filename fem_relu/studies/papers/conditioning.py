"""One Galerkin problem in two bases of the same space: ReLU units and B-splines.

The problem is -Laplace u + u = f on the unit box with insulated sides, so that no constraint
enters, and its solution is cos(pi x) cos(pi y) ...
"""

from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from fem_relu.approximation.norms import gauss_rules
from fem_relu.arrays import Array
from fem_relu.basis import Axis, ReluBasis, apply
from fem_relu.basis.tensor import outer

CELLS = {1: (4, 8, 16, 32, 64, 128, 256), 2: (3, 5, 8, 13, 20)}
"""By dimension."""
DEGREES = (1, 2, 4)


class Outcome(NamedTuple):
    condition: float
    error: float


@cache
def compare_bases(cells: int, degree: int, dimension: int) -> dict[str, Outcome]:
    """The condition number of the matrix, scaled to a unit diagonal, and the L2 error."""
    axis = Axis(np.linspace(0, 1, cells + 1), degree)
    (x,), (weights,) = gauss_rules([axis.knots], budget=0, least=degree + 2)
    roots = np.sqrt(weights)[:, None]
    bases = {"ReLU units": ReluBasis(axis), "B-splines": lambda *at: axis.matrix(*at).toarray()}
    exact = outer([roots[:, 0] * np.cos(np.pi * x)] * dimension)
    return {
        name: _galerkin(roots * basis(x, 0), roots * basis(x, 1), exact)  # type: ignore[operator]
        for name, basis in bases.items()
    }


def _galerkin(values: Array, slopes: Array, exact: Array) -> Outcome:
    """The arguments are taken at the Gauss points, times the square roots of their weights."""
    dimension = exact.ndim
    mass, stiffness = np.linalg.qr(values).R, np.linalg.qr(slopes).R
    terms = [
        reduce(np.kron, [stiffness if axis == sloped else mass for axis in range(dimension)])
        for sloped in [None, *range(dimension)]
    ]
    # The matrix is R^T R, and the singular values of R give condition numbers past 1e16.
    root = np.vstack(terms)
    scale = 1 / np.linalg.norm(root, axis=0)
    root *= scale
    load = (1 + dimension * np.pi**2) * apply([values.T] * dimension, exact)
    coefficients = scale * np.linalg.solve(root.T @ root, scale * load.ravel())
    error = apply([values] * dimension, coefficients.reshape(load.shape)) - exact
    return Outcome(float(np.linalg.cond(root) ** 2), float(np.linalg.norm(error)))
