"""Columns of numbers as CSV, with every digit."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from pydantic import ConfigDict, TypeAdapter

from fem_relu.export.dataset import Dataset
from fem_relu.export.text import cell_text

ROWS_AT_ONCE = 2**12


def write_columns(columns: Sequence[tuple[str, ArrayLike]], path: Path) -> None:
    """Numbers go through JSON, whose writer finds the shortest exact digits ten times as fast."""
    numbers = TypeAdapter(list[float], config=ConfigDict(ser_json_inf_nan="constants"))
    arrays = [np.ravel(values) for _, values in columns]
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(cell_text(name) for name, _ in columns)
        file.flush()
        for start in range(0, len(arrays[0]), ROWS_AT_ONCE):
            rows = np.column_stack([own[start : start + ROWS_AT_ONCE] for own in arrays])
            text = np.frombuffer(numbers.dump_json(rows.ravel().tolist()), np.uint8)[1:].copy()
            # Each row's last comma ends its line, and so does the closing bracket.
            text[np.flatnonzero(text == ord(","))[len(arrays) - 1 :: len(arrays)]] = ord("\n")
            text[-1] = ord("\n")
            file.buffer.write(text.tobytes())


def write_points(dataset: Dataset, path: Path) -> None:
    """A row for each point in the domain: its physical coordinates, then the fields."""
    lattice = dataset.lattice
    columns = [*lattice.coordinates.items(), *dataset.scalars.items()]
    for name, parts in dataset.vectors.items():
        columns += [(f"{name}_{x}", part) for x, part in zip(dataset.shown, parts, strict=True)]
    write_columns([(name, lattice.on_used(own)) for name, own in columns], path)
