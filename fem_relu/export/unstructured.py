"""A dataset as lines, quadrilaterals or hexahedra, written through meshio."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset, as_vectors
from fem_relu.export.text import xml_text

CELL_TYPES = {1: "line", 2: "quad", 3: "hexahedron"}
CORNERS = np.array(
    [[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]]
)
"""VTK's order. The first two are a line's corners, and the first four a quadrilateral's."""


def as_meshio(dataset: Dataset) -> Any:
    """The cells that are in the domain, each the right way out, with the points that they use."""
    import meshio

    lattice = dataset.lattice
    shape = [lattice.shape[index] for index in lattice.free]
    dimension, count = len(shape), prod(shape)
    corners = CORNERS[: 2**dimension, :dimension].copy()
    if dataset.is_mirrored:
        corners[:, 0] = 1 - corners[:, 0]
    numbers = np.arange(count, dtype=np.int32 if count < 2**28 else np.int64).reshape(shape)
    kept: Any = slice(None) if lattice.kept is None else lattice.kept.ravel()
    firsts = numbers[(slice(-1),) * dimension].ravel()[kept]
    cells = firsts[:, None] + numbers[tuple(corners.T)]
    used: Any = slice(None)
    if lattice.used is not None:
        used = lattice.used.ravel()
        cells = (np.cumsum(used, dtype=cells.dtype) - 1)[cells]

    def vectors(parts: list[Array]) -> Array:
        return as_vectors(parts).reshape(-1, 3)[used]

    return meshio.Mesh(
        vectors(dataset.position),
        [(CELL_TYPES[dimension], cells)],
        {name: values.ravel()[used] for name, values in dataset.scalars.items()}
        | {name: vectors(parts) for name, parts in dataset.vectors.items()},
        {name: [values.ravel()[kept]] for name, values in dataset.cell_data.items()},
    )


def write_vtu(dataset: Dataset, path: Path) -> None:
    mesh = as_meshio(dataset)
    # meshio puts names into this format as they are.
    mesh.point_data = {xml_text(name): data for name, data in mesh.point_data.items()}
    mesh.cell_data = {xml_text(name): data for name, data in mesh.cell_data.items()}
    # Compression takes ten times as long as the rest, and full-precision values hardly shrink.
    mesh.write(path, "vtu", compression=None, header_type="UInt64")


def write_xdmf(dataset: Dataset, path: Path) -> None:
    """The arrays go into an HDF5 file of the same stem."""
    from meshio.xdmf.main import XdmfWriter

    if ":" in path.name:
        raise InputError(f"{path.name}: the name of an XDMF file cannot hold a colon")
    # meshio leaves this file to the garbage collector, which would hide a full disk.
    XdmfWriter(path, as_meshio(dataset), compression=None).h5_file.close()
