"""The ways to store a sparse matrix, which all look alike to a compiled loop:

    for place in range(*matrix.span(row)):
        column, value = matrix.entry(row, place)

Indices are unsigned, so that no loop tests them for being negative.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit, types
from numba.extending import overload_method

from fem_relu.arrays import Array

# Counting references to arrays would take most of a short loop's time, as the cores contend for
# the counts. So it is off, and kernels are handed their scratch arrays.
OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "nsz"},
}
compiled = njit(cache=True, nogil=True, **OPTIONS)
inlined = njit(forceinline=True, **OPTIONS)


class Rows(NamedTuple):
    """M[i, bases[i] + offsets[e]] = values[e], for starts[i] <= e < stops[i].

    With bases of zero that is SciPy's CSR form. With others, rows that repeat are stored once.
    """

    starts: Array
    stops: Array
    bases: Array
    offsets: Array
    values: Array
    height: int
    width: int
    longest: int
    entries: int

    def span(self, row: Any) -> tuple[Any, Any]:
        return np.uint64(self.starts[np.uint64(row)]), np.uint64(self.stops[np.uint64(row)])

    def entry(self, row: Any, place: Any) -> tuple[Any, float]:
        return np.uint32(self.bases[np.uint64(row)] + self.offsets[place]), self.values[place]


class Bands(NamedTuple):
    """M[i, i + offsets[e]] = values[i + places[e]], for starts[k] <= e < starts[k + 1].

    The kind k = kinds[i] tells the row's component, and how near it is to each end of the grid.
    """

    kinds: Array
    starts: Array
    offsets: Array
    places: Array
    values: Array
    diagonals: tuple[Array, Array, Array, Array]
    """The same for whole runs of rows: the offsets, the places, and where each begins and ends."""
    seams: Array
    """The rows that reach round a periodic axis, for which `diagonals` does not hold."""
    height: int
    width: int
    longest: int
    entries: int

    def span(self, row: Any) -> tuple[Any, Any]:
        kind = self.kinds[np.uint64(row)]
        return np.uint64(self.starts[kind]), np.uint64(self.starts[np.uint64(kind + 1)])

    def entry(self, row: Any, place: Any) -> tuple[Any, float]:
        value = self.values[np.uint64(np.int64(row) + self.places[place])]
        return np.uint32(np.int64(row) + self.offsets[place]), value


class Sprung(NamedTuple):
    """M + diag(springs), where the spring is one more entry at the end of each row."""

    matrix: Rows | Bands
    springs: Array
    height: int
    width: int
    longest: int
    entries: int

    def span(self, row: Any) -> tuple[Any, Any]:
        first, end = self.matrix.span(row)
        return first, end + np.uint64(1)

    def entry(self, row: Any, place: Any) -> tuple[Any, float]:
        if place == self.matrix.span(row)[1]:
            return np.uint32(row), self.springs[row]
        return self.matrix.entry(row, place)


type Stored = Rows | Bands | Sprung

_method: dict[str, Any] = {"jit_options": OPTIONS | {"forceinline": True}, "strict": False}


@overload_method(types.BaseNamedTuple, "span", **_method)
def _span(self: Any, row: Any) -> Any:
    return self.instance_class.span


@overload_method(types.BaseNamedTuple, "entry", **_method)
def _entry(self: Any, row: Any, place: Any) -> Any:
    return self.instance_class.entry
