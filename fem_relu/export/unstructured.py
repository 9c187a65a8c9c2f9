"""The part of a dataset that is in the domain, as lines, quadrilaterals or hexahedra."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset, as_vectors
from fem_relu.export.vtk_xml import write_vtk

CELL_TYPES = {2: ("line", 3), 4: ("quad", 9), 8: ("hexahedron", 12)}
"""By the number of corners: meshio's name and VTK's number."""
CORNERS = np.array(
    [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
)
"""VTK's order. The first two are a line's corners, and the first four a quadrilateral's."""


def write_vtu(dataset: Dataset, path: Path) -> None:
    lattice, cells = dataset.lattice, _cells(dataset)
    points, (count, corners) = list(map(lattice.on_used, dataset.position)), cells.shape
    sections = {
        "PointData": dataset.point_data(lattice.on_used),
        "CellData": {name: lattice.on_kept(own) for name, own in dataset.cell_data.items()},
        "Points": {"Points": points},
        "Cells": {
            "connectivity": cells,
            "offsets": corners * np.arange(1, count + 1, dtype=cells.dtype),
            "types": np.full(count, CELL_TYPES[corners][1], np.uint8),
        },
    }
    sizes = f'NumberOfPoints="{points[0].size}" NumberOfCells="{count}"'
    write_vtk(path, "UnstructuredGrid", "", sizes, sections)


def write_xdmf(dataset: Dataset, path: Path) -> None:
    """The arrays go into an HDF5 file of the same stem."""
    from meshio.xdmf.main import XdmfWriter

    if ":" in path.name:
        raise InputError(f"{path.name}: the name of an XDMF file cannot hold a colon")
    # meshio leaves this file to the garbage collector, which would hide a full disk.
    XdmfWriter(path, as_meshio(dataset), compression=None).h5_file.close()


def as_meshio(dataset: Dataset) -> Any:
    import meshio

    lattice, cells = dataset.lattice, _cells(dataset)

    def listed(values: Array) -> Array:
        return lattice.on_used(values).ravel()

    return meshio.Mesh(
        as_vectors(list(map(listed, dataset.position))),
        [(CELL_TYPES[cells.shape[1]][0], cells)],
        {
            name: as_vectors(own) if name in dataset.vectors else own
            for name, own in dataset.point_data(listed).items()
        },
        {name: [lattice.on_kept(own).ravel()] for name, own in dataset.cell_data.items()},
    )


def _cells(dataset: Dataset) -> Array:
    """The corners of each kept cell, the right way out, as numbers among the points in use."""
    lattice = dataset.lattice
    shape = [lattice.shape[index] for index in lattice.free]
    dimension, count = len(shape), prod(shape)
    corners = CORNERS[: 2**dimension, :dimension].copy()
    if dataset.is_mirrored:
        corners[:, 0] = 1 - corners[:, 0]
    numbers = np.arange(count, dtype=np.int32 if count < 2**28 else np.int64).reshape(shape)
    firsts = numbers[(slice(-1),) * dimension].reshape(lattice.cell_shape)
    cells = lattice.on_kept(firsts).reshape(-1, 1) + numbers[tuple(corners.T)]
    return cells if lattice.used is None else (lattice.used.cumsum(dtype=cells.dtype) - 1)[cells]
