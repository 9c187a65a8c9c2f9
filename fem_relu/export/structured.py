"""VTK's rectilinear (.vtr) and curvilinear (.vts) grids.

They list no cells, so they are several times smaller and quicker than a .vtu. Cells outside the
domain are hidden.
"""

from pathlib import Path

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset
from fem_relu.export.vtk_xml import Data, write_vtk

HIDDEN_CELL = np.uint8(32)
NOT_RECTILINEAR = "a mapped domain is not rectilinear, so it has no .vtr file; use .vts or .vtu"


def write_vtr(dataset: Dataset, path: Path) -> None:
    if not dataset.lattice.mesh.domain.map.is_identity:
        raise InputError(NOT_RECTILINEAR)
    lines = {name: dataset.lattice.coordinates[name].ravel() for name in dataset.shown}
    lines |= {f"flat_{index}": np.zeros(1) for index in range(len(lines), 3)}
    shape = [len(line) for line in lines.values()]
    _write(dataset, path, "RectilinearGrid", shape, {"Coordinates": {**lines}})


def write_vts(dataset: Dataset, path: Path) -> None:
    lattice = dataset.lattice
    shape = [lattice.shape[index] for index in lattice.free] + [1] * (3 - len(lattice.free))
    points = [_turned(dataset, own) for own in dataset.position]
    _write(dataset, path, "StructuredGrid", shape, {"Points": {"Points": points}})


def _write(
    dataset: Dataset, path: Path, kind: str, shape: list[int], geometry: dict[str, dict[str, Data]]
) -> None:
    on_points = dataset.point_data(lambda values: _turned(dataset, values))
    on_cells = {name: _turned(dataset, own) for name, own in dataset.cell_data.items()}
    if (kept := dataset.lattice.kept) is not None:
        on_cells["vtkGhostType"] = _turned(dataset, ~kept * HIDDEN_CELL)
    extent = " ".join(f"0 {count - 1}" for count in shape)
    sections = {"PointData": on_points, "CellData": on_cells, **geometry}
    write_vtk(path, kind, f'WholeExtent="{extent}"', f'Extent="{extent}"', sections)


def _turned(dataset: Dataset, values: Array) -> Array:
    """A view in VTK's order, where the first axis runs fastest, and with right-handed cells."""
    return (np.flip(values, dataset.lattice.free[0]) if dataset.is_mirrored else values).T
