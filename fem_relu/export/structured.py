"""VTK's rectilinear (.vtr) and curvilinear (.vts) grids, which meshio lacks.

They list no cells, so they are several times smaller and quicker than a .vtu. Cells outside the
domain are hidden, and points that only they use hold NaN.
"""

import sys
from base64 import b64encode
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset, as_vectors
from fem_relu.export.text import xml_text

HIDDEN_CELL = 32
PIECE = 3 * 2**16
TYPES = {"float64": "Float64", "uint8": "UInt8"}
NOT_RECTILINEAR = "a mapped domain is not rectilinear, so it has no .vtr file; use .vts or .vtu"


def write_vtr(dataset: Dataset, path: Path) -> None:
    if not dataset.lattice.mesh.domain.map.is_identity:
        raise InputError(NOT_RECTILINEAR)
    lines = {name: dataset.lattice.coordinates[name].ravel() for name in dataset.shown}
    lines |= {f"flat_{index}": np.zeros(1) for index in range(len(lines), 3)}
    shape = [len(line) for line in lines.values()]
    _write(path, "RectilinearGrid", shape, {**_data(dataset), "Coordinates": lines})


def write_vts(dataset: Dataset, path: Path) -> None:
    lattice = dataset.lattice
    shape = [lattice.shape[index] for index in lattice.free] + [1] * (3 - len(lattice.free))
    points = {"Points": _vectors(dataset, dataset.position)}
    _write(path, "StructuredGrid", shape, {**_data(dataset), "Points": points})


def _data(dataset: Dataset) -> dict[str, dict[str, Array]]:
    lattice = dataset.lattice
    on_points = {name: _turned(dataset, own).copy() for name, own in dataset.scalars.items()}
    on_points |= {name: _vectors(dataset, parts) for name, parts in dataset.vectors.items()}
    on_cells = {name: _turned(dataset, own).ravel() for name, own in dataset.cell_data.items()}
    if lattice.kept is not None and lattice.used is not None:
        for values in on_points.values():
            values[~_turned(dataset, lattice.used)] = np.nan
        hidden = ~_turned(dataset, lattice.kept).ravel()
        on_cells["vtkGhostType"] = hidden * np.uint8(HIDDEN_CELL)
    on_points |= {name: on_points[name].ravel() for name in dataset.scalars}
    return {"PointData": on_points, "CellData": on_cells}


def _turned(dataset: Dataset, values: Array) -> Array:
    """A view in VTK's order, where the first axis runs fastest, and with right-handed cells."""
    return (np.flip(values, dataset.lattice.free[0]) if dataset.is_mirrored else values).T


def _vectors(dataset: Dataset, parts: Sequence[Array]) -> Array:
    return as_vectors([_turned(dataset, part) for part in parts])


def _write(path: Path, kind: str, shape: list[int], sections: dict[str, dict[str, Array]]) -> None:
    """Each array is flat, or else holds three components along its last axis."""
    extent = " ".join(f"0 {count - 1}" for count in shape)
    with path.open("wb") as file:
        file.write(
            f'<?xml version="1.0"?>\n<VTKFile type="{kind}" version="1.0" header_type="UInt64" '
            f'byte_order="{sys.byteorder.title()}Endian">\n'
            f'<{kind} WholeExtent="{extent}"><Piece Extent="{extent}">\n'.encode()
        )
        for section, arrays in sections.items():
            file.write(f"<{section}>\n".encode())
            for name, array in arrays.items():
                file.write(
                    f'<DataArray type="{TYPES[array.dtype.name]}" Name="{xml_text(name)}" '
                    f'NumberOfComponents="{1 if array.ndim == 1 else 3}" format="binary">'.encode()
                )
                file.writelines(_encoded(array))
                file.write(b"</DataArray>\n")
            file.write(f"</{section}>\n".encode())
        file.write(f"</Piece></{kind}>\n</VTKFile>\n".encode())


def _encoded(array: Array) -> Iterator[bytes]:
    """The number of bytes and then the bytes, in base64, in pieces that need no padding.

    Raw bytes after the XML would be quicker, but ParaView 5.11 as conda-forge builds it fails to
    read them.
    """
    data = np.ascontiguousarray(array).data.cast("B")
    yield b64encode(np.uint64(len(data)).tobytes() + data[:1])
    for start in range(1, len(data), PIECE):
        yield b64encode(data[start : start + PIECE])
