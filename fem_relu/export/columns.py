"""Columns of numbers as CSV, with every digit."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.export.dataset import Dataset
from fem_relu.export.text import cell_text

ROWS_AT_ONCE = 2**14


def write_columns(columns: Sequence[tuple[str, ArrayLike]], path: Path) -> None:
    table = np.column_stack([values for _, values in columns])
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(cell_text(name) for name, _ in columns)
        for start in range(0, len(table), ROWS_AT_ONCE):
            writer.writerows(table[start : start + ROWS_AT_ONCE].tolist())


def write_points(dataset: Dataset, path: Path) -> None:
    """A row for each point in the domain: its physical coordinates, then the fields."""
    lattice = dataset.lattice
    columns = [*lattice.coordinates.items(), *dataset.scalars.items()]
    for name, parts in dataset.vectors.items():
        columns += [(f"{name}_{x}", part) for x, part in zip(dataset.shown, parts, strict=True)]
    used: Any = slice(None) if lattice.used is None else lattice.used
    write_columns(
        [(name, np.broadcast_to(own, lattice.shape)[used].ravel()) for name, own in columns], path
    )
