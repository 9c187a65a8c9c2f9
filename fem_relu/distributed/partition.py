"""Share the cells of a grid among the ranks, one block each, and number the functions by owner."""

from collections.abc import Collection, Iterator, Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis import Axis, Space
from fem_relu.parallel import split


def arrange(
    cells: Sequence[int], ranks: int, uncut: Collection[int] = ()
) -> list[list[slice]] | None:
    """The runs of cells along each axis whose blocks touch least; None if some would be empty."""
    counts = min(
        _factorisations(ranks, [1 if index in uncut else own for index, own in enumerate(cells)]),
        key=lambda own: sum((count - 1) / size for count, size in zip(own, cells, strict=True)),
        default=None,
    )
    return None if counts is None else list(map(split, cells, counts, strict=True))


def _factorisations(number: int, limits: Sequence[int]) -> Iterator[tuple[int, ...]]:
    if not limits and number == 1:
        yield ()
    for factor in range(min(number, limits[0]) if limits else 0, 0, -1):
        if number % factor == 0:
            yield from ((factor, *rest) for rest in _factorisations(number // factor, limits[1:]))


def block_of(runs: Sequence[Sequence[slice]], rank: int) -> list[slice]:
    place = np.unravel_index(rank, [len(own) for own in runs])
    return [own[int(index)] for own, index in zip(runs, place, strict=True)]


class Numbering:
    """Numbers for all functions of a space, in which those that one rank owns are consecutive.

    Along an axis, a block owns the functions from the first on its own first cell up to the first
    on the next block's.
    """

    def __init__(self, space: Space, runs: Sequence[Sequence[slice]]) -> None:
        self._starts = [
            np.append(axis.first[[run.start for run in own]], axis.size)
            for axis, own in zip(space, runs, strict=True)
        ]
        sizes = prod(np.ix_(*map(np.diff, self._starts)))
        self._offsets = np.reshape(np.cumsum(sizes) - np.ravel(sizes), np.shape(sizes))

    def __call__(self, lines: Sequence[Array]) -> Array:
        """The numbers of the tensor grid of functions with the given indices along each axis."""
        blocks, within = [], np.zeros((), int)
        for starts, line in zip(self._starts, np.ix_(*lines), strict=True):
            blocks.append(np.searchsorted(starts, line, "right") - 1)
            within = within * np.diff(starts)[blocks[-1]] + line - starts[blocks[-1]]
        return self._offsets[tuple(blocks)] + within


def owned_count(axis: Axis, run: slice) -> int:
    """How many functions, from the first that lives on it, a run of cells owns."""
    starts = np.append(axis.first, axis.size)
    return int(starts[run.stop] - starts[run.start])
