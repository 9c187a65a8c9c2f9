"""Coefficients from image files: the voxels' own numbers, or labels with a table of values."""

import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.parallel import in_pieces
from fem_relu.problem.image_files import Voxels, read_voxels, require_room
from fem_relu.problem.schema import Image

COLOUR = re.compile("#[0-9a-fA-F]{6}")
GREY = 0x010101
SHOWN = 6


def read_image(
    table: Image,
    folder: Path,
    dimension: int,
    number: Callable[[Any], float],
    part: Callable[[Array], Array] = np.array,
) -> Array:
    """The value on each voxel, with array axis 0 along the first axis of the box.

    `part` copies the wanted voxels out of the image. No others are read from a .npy file.
    """
    try:
        by_colour, values = _read_table(table.values or {}, number)
        voxels = read_voxels(folder / table.image)
        numbers = _with_axes(voxels.numbers, dimension)
        if part is np.array:
            require_room(numbers.shape)
        voxels.numbers = np.ascontiguousarray(part(numbers))
        labels = _as_colours(voxels) if by_colour else _as_numbers(voxels, values)
        return labels if table.values is None else _looked_up(labels, values, by_colour)
    except InputError as error:
        raise InputError(f"{table.image}: {error}") from None


def _read_table(
    table: Mapping[Any, Any], number: Callable[[Any], float]
) -> tuple[bool, dict[float, float]]:
    """Whether the labels are colours, and the value of each."""
    by_colour = any(str(label).startswith("#") for label in table)
    values: dict[float, float] = {}
    for label, value in table.items():
        text = str(label).lower()
        if isinstance(value, Mapping):
            raise InputError('in values, a label with a point needs quotes, as in "0.5" = 2')
        if by_colour and not COLOUR.fullmatch(text):
            raise InputError(f'among colours, the label {label!r} must be one like "#ff8000"')
        try:
            key = int(text[1:], 16) if by_colour else float({"false": 0, "true": 1}.get(text, text))
        except ValueError:
            raise InputError(
                f'the label {label!r} is neither a number nor a colour such as "#ff8000"'
            ) from None
        if key in values:
            raise InputError(f"the label {label} is in values twice")
        values[key] = number(value)
    return by_colour, values


def _with_axes(numbers: Array, dimension: int) -> Array:
    """The array with one axis for each of the domain's, once surplus ones of length 1 are gone."""
    if numbers.dtype.kind not in "biuf":
        raise InputError(f"must hold real numbers, not {numbers.dtype.name}")
    if not numbers.size:
        raise InputError("is empty")
    single = [index for index, length in enumerate(numbers.shape) if length == 1]
    surplus = numbers.ndim - dimension
    if not 0 <= surplus <= len(single):
        size = " x ".join(map(str, numbers.shape))
        raise InputError(f"has {size or 'no'} voxels, but the domain has {dimension} axes")
    return numbers.squeeze(tuple(single[len(single) - surplus :]))


def _as_colours(voxels: Voxels) -> Array:
    if voxels.palette is not None:
        return voxels.palette[voxels.numbers]
    if voxels.is_colour:
        return voxels.numbers
    if voxels.numbers.dtype not in (np.uint8, bool):
        raise InputError("holds numbers, not colours, so its labels must be numbers")
    return voxels.numbers * np.uint32(GREY if voxels.numbers.dtype == np.uint8 else 0xFFFFFF)


def _as_numbers(voxels: Voxels, values: Mapping[float, float]) -> Array:
    """The grey levels or, if a table of values names them, the indices into a palette."""
    if voxels.palette is None and not voxels.is_colour:
        return voxels.numbers
    used = np.unique(voxels.numbers)
    colours = used if voxels.palette is None else voxels.palette[used]
    is_grey = not (colours % GREY).any()
    by_index = voxels.palette is not None and set(used.tolist()) <= values.keys()
    if is_grey and by_index:
        meanings = zip(used.tolist(), (colours // GREY).tolist(), strict=True)
        pairs = [(values[index], values.get(grey)) for index, grey in meanings]
        if all(b is not None for _, b in pairs) and any(a != b for a, b in pairs):
            raise InputError(
                "the labels could mean grey levels or places in its palette; "
                f"name its colours instead: {_listed(colours, True)}"
            )
    if by_index:
        return voxels.numbers
    if is_grey:
        return (_as_colours(voxels) // GREY).astype(np.uint8)
    places = "" if voxels.palette is None else f", or for its palette's {_listed(used, False)}"
    raise InputError(
        'is in colour, so a pixel has no one number; give values such as { "#ff0000" = 1 } '
        f"for {_listed(colours, True)}{places}"
    )


def _looked_up(labels: Array, values: Mapping[float, float], by_colour: bool) -> Array:
    keys = np.array([*sorted(values), np.nan])
    table = np.array([*(values[key] for key in sorted(values)), np.nan])
    with np.errstate(over="ignore"):
        if labels.dtype.kind == "f":
            # The label 0.1 means the nearest number that the file can hold.
            keys = keys.astype(labels.dtype)
        if np.array_equal(single := table.astype(np.float32), table, equal_nan=True):
            table = single

    def look_up(own: Array, result: Array) -> Array:
        places = np.searchsorted(keys[:-1], own)
        result[:] = table[places]
        return np.unique(own[keys[places] != own])[: SHOWN + 1]

    found = np.empty(labels.shape, table.dtype)
    unknown = np.unique(np.concatenate(in_pieces(look_up, labels, found)))
    if len(unknown):
        blurred = "; was it smoothed or rescaled?" if len(unknown) > SHOWN else ""
        raise InputError(
            f"values has no entry for the label{'s' * (len(unknown) > 1)} "
            f"{_listed(unknown, by_colour)}{blurred}"
        )
    return found


def _listed(labels: Iterable[Any], as_colours: bool) -> str:
    first = list(labels)[: SHOWN + 1]
    words = [f'"#{x:06x}"' if as_colours else str(x + 0) for x in first]
    return ", ".join(words[:SHOWN]) + " and more" * (len(words) > SHOWN)
