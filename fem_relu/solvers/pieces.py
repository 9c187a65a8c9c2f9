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
    labels, count = label_cells(mesh)
    while True:
        lowest, highest = labels_under_functions(mesh, labels, count)
        bridges = highest > lowest
        if not bridges.any():
            return highest - 1, count
        labels, count = _joined(labels, count, highest[bridges], lowest[bridges])


def label_cells(mesh: Mesh) -> tuple[Array, int]:
    """The piece, from 1, of each kept cell, and their number. Cells join across faces only."""
    import scipy.ndimage

    labels, count = scipy.ndimage.label(mesh.kept)
    for index, axis in enumerate(mesh.space):
        if axis.periodic:
            first, last = labels.take([0], index), labels.take([-1], index)
            seam = (first > 0) & (last > 0)
            labels, count = _joined(labels, count, first[seam], last[seam])
    return labels, count


def labels_under_functions(mesh: Mesh, labels: Array, count: int) -> tuple[Array, Array]:
    """The lowest and the highest label of the kept cells on which each function lives."""
    lowest = _over_supports(mesh, np.where(labels > 0, labels, count + 1), np.minimum)
    return lowest, _over_supports(mesh, labels, np.maximum)


def levels_at_rest(mesh: Mesh, held: Array, values: Array) -> Array | None:
    """If no piece is held at two different values, the one value of each function's piece.

    Pieces that meet only at an edge or a corner count as apart, since nothing flows through a line.
    """
    labels, count = label_cells(mesh)
    lowest, highest = labels_under_functions(mesh, labels, count)
    pieces, levels = np.concatenate([lowest[held], highest[held]]), np.zeros(count + 2)
    levels[pieces] = wanted = np.tile(values[held], 2)
    if (np.abs(levels[pieces] - wanted) > 4 * np.spacing(np.abs(wanted))).any():
        return None
    # A function that two pieces share can show only one of them, and a held one goes first.
    is_held = np.bincount(pieces, minlength=count + 2) > 0
    return np.where(held, values, levels[np.where(is_held[highest], highest, lowest)])


def _joined(labels: Array, count: int, ones: Array, others: Array) -> tuple[Array, int]:
    """The labels after each of `ones` is merged with its partner. Label 0 stays apart."""
    import scipy.sparse
    from scipy.sparse.csgraph import connected_components

    links = scipy.sparse.coo_array((np.ones(len(ones), bool), (ones, others)), (count + 1,) * 2)
    groups, merged = connected_components(links, directed=False)
    return merged.astype(labels.dtype)[labels], groups - 1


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
