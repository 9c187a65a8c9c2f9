"""The connected pieces of a cut domain."""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh


def label_pieces(mesh: Mesh) -> tuple[Array, int]:
    """The piece, from 0, of each function (-1 if it lives on no kept cell), and their number.

    Two cells are joined when some function lives on both.
    """
    if mesh.kept is None:
        return np.broadcast_to(0, mesh.space.shape), 1
    import scipy.ndimage
    import scipy.sparse
    from scipy.sparse.csgraph import connected_components

    labels, count = scipy.ndimage.label(mesh.kept)
    while True:
        highest = _over_supports(mesh, labels, np.maximum)
        lowest = _over_supports(mesh, np.where(labels > 0, labels, count + 1), np.minimum)
        bridges = highest > lowest
        if not bridges.any():
            return highest - 1, count
        links = (np.ones(bridges.sum(), bool), (highest[bridges], lowest[bridges]))
        groups, merged = connected_components(
            scipy.sparse.coo_array(links, (count + 1, count + 1)), directed=False
        )
        labels, count = merged.astype(labels.dtype)[labels], groups - 1


def _over_supports(mesh: Mesh, cells: Array, combine: np.ufunc) -> Array:
    """Combine, for each function, the values on the cells where it lives."""
    for index, support in enumerate(mesh.support):
        lengths = np.diff(support.indptr)
        result = cells.take(support.indices[support.indptr[:-1]], index)
        for step in range(1, lengths.max()):
            columns = support.indices[support.indptr[:-1] + np.minimum(step, lengths - 1)]
            combine(result, cells.take(columns, index), out=result)
        cells = result
    return cells
