"""Coefficients from image files."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.problem.schema import Image


def read_image(table: Image, folder: Path, dimension: int, number: Callable[[Any], float]) -> Array:
    """The value on each voxel, with array axis 0 along the first axis of the box."""
    try:
        voxels = np.load(folder / table.image, allow_pickle=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {table.image}: {error}") from None
    if table.values is None:
        return voxels
    values = np.full(voxels.shape, np.nan)
    for label, value in table.values.items():
        values[voxels == float(label)] = number(value)
    if np.isnan(values).any():
        raise InputError(f"the label {voxels[np.isnan(values)][0]} is not in values")
    return values
