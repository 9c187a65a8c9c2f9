"""Each rank's block as a .vtu file, and the .pvtu file that makes them one data set in ParaView."""

from contextlib import ExitStack
from copy import copy
from pathlib import Path
from xml.etree import ElementTree

from fem_relu.distributed.result import SharedResult
from fem_relu.errors import InputError
from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.files import written_whole
from fem_relu.export.lattice import Lattice
from fem_relu.export.subjects import images_of
from fem_relu.export.unstructured import write_vtu


def write_pieces(result: SharedResult, folder: Path, sampling: Sampling) -> list[Path]:
    """Write NAME.pvtu and the folder NAME-pieces. No file is replaced until all are written."""
    team, name = result.team, result.problem.name
    index, pieces = folder / f"{name}.pvtu", folder / f"{name}-pieces"
    dataset = _own_dataset(result, sampling)
    found = team.gather(None if dataset is None else _arrays(dataset))
    sources = [pieces / f"rank-{rank}.vtu" for rank, arrays in enumerate(found) if arrays]
    if not sources:
        raise InputError("slice: it misses the domain; choose another place")
    with ExitStack() as drafts:
        if team.rank == 0:
            tree = _index(next(filter(None, found)), [own.relative_to(folder) for own in sources])
            tree.write(drafts.enter_context(written_whole(index)), "utf-8", xml_declaration=True)
        if dataset is not None:
            write_vtu(
                dataset, drafts.enter_context(written_whole(pieces / f"rank-{team.rank}.vtu"))
            )
        team.check()
    if team.rank == 0:
        for stale in set(pieces.glob("rank-*.vtu")) - set(sources):
            stale.unlink()
    return [index, pieces]


def _own_dataset(result: SharedResult, sampling: Sampling) -> Dataset | None:
    """The samples of a serial run that lie on this block, if it has any in the domain."""
    around, images = result.block.around, images_of(result)
    # How finely a cell is sampled depends on how many there are in all.
    counted = copy(around)
    counted.edges = around.whole.edges
    everywhere = sampling.lattice(counted, list(images.values())).positions
    positions = []
    for axis, run, line in zip(around.whole.space, around.runs, everywhere, strict=True):
        if len(line) == 1 and not run.start <= axis.locate(line)[0].item() < run.stop:
            return None
        positions.append(around.within(axis.name, line))
    lattice = Lattice(around, positions)
    if lattice.kept is not None and not lattice.kept.any():
        return None
    return Dataset(lattice, result.fields, images)


def _arrays(dataset: Dataset) -> dict[str, dict[str, int]]:
    """The number of components of each array, by section."""
    return {
        "PPointData": dict.fromkeys(dataset.scalars, 1) | dict.fromkeys(dataset.vectors, 3),
        "PCellData": dict.fromkeys(dataset.cell_data, 1),
        "PPoints": {"Points": 3},
    }


def _index(arrays: dict[str, dict[str, int]], sources: list[Path]) -> ElementTree.ElementTree:
    root = ElementTree.Element("VTKFile", type="PUnstructuredGrid", version="1.0")
    grid = ElementTree.SubElement(root, "PUnstructuredGrid", GhostLevel="0")
    for section, counts in arrays.items():
        parent = ElementTree.SubElement(grid, section)
        for name, count in counts.items():
            ElementTree.SubElement(
                parent, "PDataArray", type="Float64", Name=name, NumberOfComponents=str(count)
            )
    for source in sources:
        ElementTree.SubElement(grid, "Piece", Source=source.as_posix())
    ElementTree.indent(root)
    return ElementTree.ElementTree(root)
