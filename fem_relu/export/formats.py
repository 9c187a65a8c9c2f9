"""Write a result, fields or a mesh in the format that a file's suffix names."""

import os
from collections.abc import Callable, Mapping
from math import prod
from pathlib import Path

from fem_relu.basis import Spline
from fem_relu.errors import InputError, suggestion
from fem_relu.export.columns import write_columns, write_points
from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.files import written_whole
from fem_relu.export.inputs import refuse_inputs
from fem_relu.export.pictures import plot_field, plot_history, plot_result
from fem_relu.export.saved import save_solution
from fem_relu.export.structured import write_vtr, write_vts
from fem_relu.export.subjects import Subject, fields_of, parts_of
from fem_relu.export.unstructured import write_vtu, write_xdmf
from fem_relu.problem.result import Result

GRID_WRITERS: dict[str, Callable[[Dataset, Path], None]] = {
    ".vtu": write_vtu,
    ".xdmf": write_xdmf,
    ".vtr": write_vtr,
    ".vts": write_vts,
    ".csv": write_points,
}
PICTURES = (".png", ".pdf", ".svg")
SUFFIXES = (*GRID_WRITERS, *PICTURES, ".onnx", ".npz")
MOST_LISTED_CELLS = 2**18
"""Past this many cells, listing them in a .vtu takes longer than a fast solve."""


def grid_suffix(dataset: Dataset, copies: int = 1) -> str:
    """The format for ParaView when none is asked for: .vtu, unless the grid is large."""
    if copies * prod(dataset.lattice.cell_shape) <= MOST_LISTED_CELLS:
        return ".vtu"
    return ".vtr" if dataset.lattice.mesh.domain.map.is_identity else ".vts"


def suffix_of(target: Path, choices: tuple[str, ...] = SUFFIXES) -> str:
    if (suffix := target.suffix.lower()) not in choices:
        raise InputError(f"{target}: its suffix names no format; {suggestion(suffix, choices)}")
    return suffix


def write(
    subject: Subject,
    target: str | os.PathLike[str],
    *,
    samples: int | None = None,
    at: Mapping[str, float] | None = None,
) -> None:
    """Write a result, a field, fields by name or a bare mesh, whole or not at all.

    `samples` is the number of intervals along each cell, and `at` slices axes of the box.
    """
    target = Path(target)
    suffix = suffix_of(target)
    if samples is not None and suffix not in GRID_WRITERS:
        raise InputError(f"samples: has no effect on a {suffix} file")
    if at and suffix not in (*GRID_WRITERS, *PICTURES):
        raise InputError(f"slice: has no effect on a {suffix} file")
    if isinstance(subject, Result):
        refuse_inputs(subject, target)
    if suffix in GRID_WRITERS:
        write_dataset(Dataset.of(subject, Sampling(samples, at or {})), target)
    elif suffix in PICTURES:
        plot = plot_result if isinstance(subject, Result) else plot_field
        plot(subject, at=at).write(target)  # type: ignore[arg-type]
    elif suffix == ".onnx":
        _write_network(subject, target)
    elif isinstance(subject, Result):
        save_solution(subject, target)
    else:
        raise InputError(f"{target}: only a whole result can be saved as .npz")


def with_companions(target: Path) -> list[Path]:
    """The files that writing `target` makes."""
    return [target, *[target.with_suffix(".h5")] * (target.suffix.lower() == ".xdmf")]


def write_dataset(dataset: Dataset, target: Path) -> None:
    with written_whole(target) as draft:
        GRID_WRITERS[target.suffix.lower()](dataset, draft)


def write_history(result: Result, target: str | os.PathLike[str]) -> None:
    """Write the report over time, as a table or a picture."""
    target = Path(target)
    suffix = suffix_of(target, (".csv", *PICTURES))
    if len(result.history) < 2:
        raise InputError(f"history: the problem has no [{'report' if result.history else 'time'}]")
    refuse_inputs(result, target)
    if suffix == ".csv":
        with written_whole(target) as draft:
            write_columns(list(result.history.items()), draft)
    else:
        plot_history(result).write(target)


def _write_network(subject: Subject, target: Path) -> None:
    from fem_relu.export.network import write_onnx

    fields = fields_of(subject)
    if isinstance(subject, Result):
        modes = {name: own for name, own in fields.items() if name.startswith("mode")}
        fields = modes or {"u": subject.u}
    splines: dict[str, Spline] = {}
    for name, own in fields.items():
        parts = parts_of(own)
        labels = parts[0].mesh.domain.physical if len(parts) > 1 else [""]
        splines |= {name + x: part.spline for x, part in zip(labels, parts, strict=True)}
    write_onnx(splines, target)
