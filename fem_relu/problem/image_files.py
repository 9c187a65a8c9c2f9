"""Read .npy arrays, PNG pictures and TIFF stacks, with array axis 0 along the first axis."""

import warnings
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.memory import available_memory

MAX_VOXELS = 2**31
BYTES_PER_VOXEL = 24
"""What reading takes at most: the file's numbers, a turned copy and the values."""

# For each orientation tag of TIFF: whether rows are stored as columns, then the two directions.
ORIENTATIONS = {
    tag: (tag > 4, *steps)
    for tag, steps in enumerate(2 * [(1, 1), (1, -1), (-1, -1), (-1, 1)], start=1)
}


@dataclass
class Voxels:
    """A number for each voxel. If `is_colour` it is 0xRRGGBB, or indexes a `palette` of those."""

    numbers: Array
    is_colour: bool = False
    palette: Array | None = None


def read_voxels(path: Path) -> Voxels:
    """A .npy file is only mapped into memory. A picture has x to the right and y upwards."""
    readers = {".npy": _array, ".png": _picture, ".tif": _stack, ".tiff": _stack}
    if path.suffix.lower() not in readers:
        raise InputError("must be a .npy, .png, .tif or .tiff file")
    try:
        return readers[path.suffix.lower()](path)
    except InputError:
        raise
    except FileNotFoundError:
        raise InputError(f"there is no such file in {path.parent.resolve()}") from None
    except Exception as error:  # Decoders meet a damaged file with errors of every type.
        raise InputError(f"cannot be read as a {path.suffix} file: {error}") from None


def require_room(shape: tuple[int, ...]) -> None:
    count, size = prod(shape), " x ".join(map(str, shape))
    if count > MAX_VOXELS:
        raise InputError(f"has {size} voxels, and the limit is {MAX_VOXELS:,}")
    if (needed := BYTES_PER_VOXEL * count) > (free := available_memory()):
        raise InputError(
            f"its {size} voxels would need about {needed / 1e9:.3g} GB of memory, and "
            f"{free / 1e9:.3g} GB is free"
        )


def _array(path: Path) -> Voxels:
    return Voxels(np.lib.format.open_memmap(path, mode="r"))


def _picture(path: Path) -> Voxels:
    """A PNG, or a TIFF whose compression only Pillow can undo."""
    from PIL import Image, ImageOps, ImageSequence

    with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        file: Any = Image.open(path, formats=["PNG", "TIFF"])
    with file:
        require_room((*file.size, getattr(file, "n_frames", 1)))
        if len(file.getbands()) > 1 and ";16" in str(file.tile):
            raise InputError("has 16 bits in each of several channels; save it as plain grey")
        if file.mode == "P":
            entries = np.reshape(file.getpalette(), (-1, 3)).astype(np.uint8)
            _require_opaque(np.asarray(file.convert("RGBA"))[..., 3])
        frames = [ImageOps.exif_transpose(frame) for frame in ImageSequence.Iterator(file)]
        pages = np.stack([np.asarray(frame) for frame in frames])
        if file.format == "TIFF" and file.tag_v2.get(262) == 0 and file.mode in ("1", "L"):
            # Pillow inverts a file in which 0 is white, but labels are the stored numbers.
            pages = ~pages
        if file.mode == "P":
            return Voxels(_upright(pages), palette=_packed(entries))
        if file.mode == "CMYK":
            raise InputError("is in CMYK; save it as grey or RGB")
    return _from_channels(pages if pages.ndim == 4 else pages[..., None])


def _stack(path: Path) -> Voxels:
    import tifffile

    with tifffile.TiffFile(path) as file:
        page, series = file.pages.first, file.series
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            return _picture(path)
        if len({own.shape for own in series}) > 1:
            raise InputError("its pages differ in size")
        require_room((len(series), *series[0].shape))
        planes, depth, *stored = series[0].keyframe.shaped
        stacked = [size for axis, size in series[0].sizes.items() if axis not in ("Y", "X", "S")]
        if sum(size > 1 for size in [len(series), *stacked]) > 1:
            raise InputError("holds several channels or times; save one stack alone")
        pages = np.stack([own.asarray() for own in series]).reshape(-1, planes, depth, *stored)
        orientation, colour_map = page.tags.valueof("Orientation", 1), page.colormap
        if page.photometric == tifffile.PHOTOMETRIC.SEPARATED:
            raise InputError("is in CMYK; save it as grey or RGB")
    # Channels are stored either in planes of their own or pixel by pixel.
    pages = np.moveaxis(pages, 1, -1).reshape(-1, *stored[:2], planes * stored[2])
    transposed, rows, columns = ORIENTATIONS[orientation]
    pages = (pages.swapaxes(1, 2) if transposed else pages)[:, ::rows, ::columns]
    if colour_map is not None:
        return Voxels(_upright(pages[..., 0]), palette=_packed(colour_map.T >> 8))
    return _from_channels(pages)


def _from_channels(pages: Array) -> Voxels:
    """From (page, row, column, channel), where a second or a fourth channel is the opacity."""
    if pages.shape[-1] in (2, 4):
        _require_opaque(pages[..., -1])
        pages = pages[..., :-1]
    if (pages == pages[..., :1]).all() or pages.shape[-1] == 1:
        return Voxels(_upright(pages[..., 0]))
    if pages.shape[-1] != 3 or pages.dtype != np.uint8:
        raise InputError("has several channels that differ, and are not 8-bit colours")
    return Voxels(_upright(_packed(pages)), is_colour=True)


def _require_opaque(opacity: Array) -> None:
    if opacity.min() < opacity.max() or not opacity.all():
        raise InputError("has transparent pixels, whose value is unclear; give them a colour")


def _packed(colours: Array) -> Array:
    red, green, blue = np.moveaxis(colours, -1, 0)
    return red.astype(np.uint32) << 16 | green.astype(np.uint32) << 8 | blue


def _upright(pages: Array) -> Array:
    """From (page, row from the top, column) to (x, y, z)."""
    return pages[:, ::-1].T
