"""VTK's XML files, with their arrays streamed in base64.

meshio has no structured formats, and builds a .vtu whole in memory, which is several times slower.
Raw bytes after the XML would be smaller, but conda-forge's ParaView 5.11 cannot read them.
"""

import sys
from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fem_relu.arrays import Array
from fem_relu.export.dataset import as_vectors
from fem_relu.export.text import xml_text
from fem_relu.parallel import in_parallel, split

TYPES = {"float64": "Float64", "int32": "Int32", "int64": "Int64", "uint8": "UInt8"}
PIECE = 2**16

type Data = Array | Sequence[Array]
"""An array whose entries are taken in C order, or one such for each component of a vector."""


def write_vtk(
    path: Path, kind: str, whole: str, piece: str, sections: Mapping[str, Mapping[str, Data]]
) -> None:
    """A grid of some `kind` in one piece. `whole` and `piece` are their XML attributes."""
    with path.open("wb") as file:
        file.write(
            f'<?xml version="1.0"?>\n<VTKFile type="{kind}" version="1.0" header_type="UInt64" '
            f'byte_order="{sys.byteorder.title()}Endian">\n'
            f"<{kind} {whole}><Piece {piece}>\n".encode()
        )
        for section, arrays in sections.items():
            file.write(f"<{section}>\n".encode())
            for name, data in arrays.items():
                file.writelines(_element(name, data))
            file.write(f"</{section}>\n".encode())
        file.write(f"</Piece></{kind}>\n</VTKFile>\n".encode())


def _element(name: str, data: Data) -> Iterator[bytes]:
    """The number of bytes and then the bytes, as one run of base64."""
    is_vector = not isinstance(data, np.ndarray)
    parts = [np.atleast_1d(np.squeeze(own)) for own in (data if is_vector else [data])]
    first, components = parts[0], ' NumberOfComponents="3"' * is_vector
    yield (
        f'<DataArray type="{TYPES[first.dtype.name]}" Name="{xml_text(name)}"{components} '
        'format="binary">'.encode()
    )

    def gathered(rows: slice) -> Array:
        block = as_vectors([own[rows] for own in parts]) if is_vector else first[rows]
        return block.ravel().view(np.uint8)

    # Base64 takes three bytes at a time, so up to two wait for the next block.
    waiting = np.uint64(first.nbytes * (3 if is_vector else 1)).tobytes()
    for block in in_parallel(gathered, split(len(first), first.size // PIECE)):
        ready = memoryview(waiting + block.data)
        end = len(ready) - len(ready) % 3
        yield b64encode(ready[:end])
        waiting = bytes(ready[end:])
    yield b64encode(waiting) + b"</DataArray>\n"
