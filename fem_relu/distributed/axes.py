"""Short axes that have the same B-splines as a long one, on a run of its cells."""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis import Axis

NEGLIGIBLE = 1e-15


def window(axis: Axis, run: slice) -> Axis:
    """The axis on a run of its cells alone, with the unfolded functions that live there."""
    knots = axis.knots[run.start : run.stop + 1]
    breaks = knots[axis.multiplicities[run.start : run.stop + 1] > 1]
    part = Axis(knots, axis.degree, breaks=breaks, name=axis.name)
    # The functions run on past the ends, where a new axis would have clamped them.
    part.knot_vector = axis.knot_vector[axis.first[run.start] :][: len(part.knot_vector)]
    part.share = part.cells / axis.cells
    return part


def distances(axis: Axis, run: slice) -> Array:
    """How many cells each cell lies from a run, the short way round a periodic axis."""
    turns = np.array([-1, 0, 1] if axis.periodic else [0])
    cells = np.arange(axis.cells) + axis.cells * turns[:, None]
    return np.maximum(run.start - cells, cells - run.stop + 1).clip(0).min(axis=0)


def thinned(axis: Axis, detailed: Array) -> Axis:
    """The whole axis with the `detailed` cells as they are, and one cell for each other stretch.

    It keeps the true ends and the period. A break parts each long cell from the detailed ones.
    """
    padded = np.pad(detailed, 1, "wrap" if axis.periodic else "edge")
    borders = axis.knots[padded[:-1] != padded[1:]]
    knots = np.union1d(axis.knots[padded[:-1] | padded[1:]], [axis.start, axis.end])
    breaks = np.intersect1d(axis.knots[axis.nearest_knots(axis.breaks)], knots)
    breaks = np.union1d(breaks, borders)
    part = Axis(knots, axis.degree, breaks=breaks, periodic=axis.periodic, name=axis.name)
    part.share = part.cells / axis.cells
    return part


def matching_functions(axis: Axis, part: Axis, cells: Array) -> tuple[Array, Array]:
    """The indices, on a thinned part and on the axis, of the functions that live on some cells."""
    local = np.arange(axis.degree + 1)
    theirs = part.first[np.searchsorted(part.knots, axis.knots[cells]), None] + local
    found, places = np.unique(theirs % part.size, return_index=True)
    return found, (axis.first[cells, None] + local).ravel()[places] % axis.size


def interpolation_reach(axis: Axis, run: slice) -> int:
    """From how many cells away samples still change an interpolant's coefficients on a run.

    Above degree 1 each coefficient depends on every sample up to the next break, but with weights
    that fall exponentially: below rounding after about 20 cells at degree 2, and 45 at degree 5.
    """
    from scipy.sparse.linalg import splu

    outermost = axis.first[[run.start, run.stop - 1], None] + np.arange(axis.degree + 1)
    units = np.arange(axis.size)[:, None] == outermost.ravel() % axis.size
    weights = splu(axis.matrix(axis.greville).T.tocsc()).solve(units.astype(float))
    felt = axis.greville[np.abs(weights).max(axis=1) > NEGLIGIBLE]
    return int(distances(axis, run)[axis.locate(felt)[0]].max())
