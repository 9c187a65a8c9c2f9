"""Measure the residual of a Kronecker sum by random mixes of its entries, without forming it.

If G has m rows of normal numbers with variance 1/m, |G r|^2 has the mean |r|^2. That holds axis by
axis, and (G_1 x ... x G_d) A u is a sum of products with the small matrices G_a A_a. So the true
operator, load and solution are checked at the cost of reading them.
"""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.basis.tensor import apply, apply_sum

PROBES = 16


class Probes:
    """The norm |D^-1/2 r| over a window, with D a product of axes just below A's diagonal."""

    def __init__(self, operator: KroneckerSum, window: Sequence[slice]) -> None:
        self.operator, self.random = operator, np.random.default_rng(0)
        self.weights = _weights(operator, window)
        self.matrices: list[Array] = []
        for weights, span in zip(self.weights, window, strict=True):
            if span.stop - span.start <= PROBES:
                self.matrices.append(np.diag(weights)[span])
            else:
                mixes = self.random.standard_normal((PROBES, len(weights)))
                self.matrices.append(mixes * (weights / PROBES**0.5))

    def of(self, array: Array, skipped: int = 0) -> Array:
        """G r, without the first `skipped` axes' factors."""
        return apply([*[None] * skipped, *self.matrices[skipped:]], array)

    def of_product(self, core: Array, factors: Sequence[Array] = ()) -> Array:
        """G A u, where u is `apply(factors, core)`."""

        def change(axis: int, matrix: Sparse) -> Array:
            mixes = self.matrices[axis]
            return mixes @ (matrix @ factors[axis]) if factors else (matrix.T @ mixes.T).T

        return apply_sum([(own, core) for own in self.operator.mapped(change)])


def _weights(operator: KroneckerSum, window: Sequence[slice]) -> list[Array]:
    """From sum_t d_t >= prod_t (d_t / s_t)^s_t, with s_t the share of product t in the trace."""
    diagonals = [
        [d[span] for d, span in zip(own, window, strict=True)] for own in operator.diagonals
    ]
    logarithms = [list(map(np.log, own)) for own in diagonals if min(map(np.min, own)) > 0]
    means = np.array([sum(map(np.mean, own)) for own in logarithms])
    logarithmic_shares = means - np.logaddexp.reduce(means)
    shares = np.exp(logarithmic_shares)
    level = shares @ logarithmic_shares / len(window)
    weights = [np.zeros(size) for size in operator.shape]
    for own, span, lines in zip(weights, window, zip(*logarithms, strict=True), strict=True):
        own[span] = np.exp((level - shares @ np.array(lines)) / 2)
    return weights
