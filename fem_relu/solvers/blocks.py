"""Products of a few long vectors, stored as rows, on all cores."""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.parallel import for_each, split

RUN = 2**12


def gram(left: Array, right: Array) -> Array:
    """left @ right.T"""
    runs = split(left.shape[1], min(left.shape[1] // RUN, 64))
    return np.sum(for_each(lambda run: left[:, run] @ right[:, run].T, runs), axis=0)


def mix(weights: Array, rows: Array, out: Array | None = None) -> Array:
    """weights @ rows, into an `out` that may overlap the rows."""
    result = np.empty((len(weights), rows.shape[1])) if out is None else out

    def work(run: slice) -> None:
        result[:, run] = weights @ rows[:, run]

    for_each(work, split(rows.shape[1], rows.shape[1] // RUN))
    return result


def whitening(products: Array, cutoff: float = 1e-11) -> Array:
    """Columns T with T^T G T = I, without the directions that the Gram matrix G hardly sees."""
    diagonal = products.diagonal()
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, vectors = np.linalg.eigh((products + products.T) / 2 * scale * scale[:, None])
    kept = values > cutoff * values.max(initial=0)
    return scale[:, None] * vectors[:, kept] / np.sqrt(values[kept])
