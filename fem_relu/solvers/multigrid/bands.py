"""An operator's stencils as one matrix for the compiled loops, with no index for each entry."""

from functools import reduce

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.stencil import Stencil
from fem_relu.basis import Axis, Space
from fem_relu.memory import require_memory
from fem_relu.parallel import in_pieces
from fem_relu.solvers.multigrid.storage import Bands
from fem_relu.solvers.settings import UnsuitableError

NOISE = 1e-12


def by_bands(operator: Operator) -> Bands:
    """With one component and no periodic axis, the bands are shared and not copied."""
    if operator.size >= 2**31:
        raise UnsuitableError("it numbers its unknowns in 32 bits")
    space, nodes = operator.space, operator.space.size
    stencils = {block: _stencil(operator, block) for block in sorted(operator.blocks)}
    folded = [_folded(stencil) for stencil in stencils.values()]
    if len(folded) > 1:
        require_memory(sum(own.nbytes for own in folded), "multigrid")
    values = (np.concatenate(folded) if len(folded) > 1 else folded[0]).reshape(-1, nodes)

    kinds, examples = _kinds(space)
    steps = np.array([*np.ndindex(*(2 * axis.degree + 1 for axis in space))])
    steps -= [axis.degree for axis in space]
    reach, inside, wraps = _moved(space, examples, steps)
    strides = np.cumprod([1, *space.shape[:0:-1]])[::-1]
    tables, diagonals, first = [], [], 0
    for ((row, column), stencil), own in zip(stencils.items(), folded, strict=True):
        bands = first + stencil.table[:, 0]
        used = np.ones(len(bands), bool) if row != column else ~_is_noise(values, bands)
        across, place = (column - row) * nodes, (bands - row) * nodes
        shifts = np.where(stencil.mirrored, np.minimum(steps, 0), 0)
        kind, step = np.nonzero(inside & used)
        places = place[step] + _moved(space, examples, shifts)[0][kind, step]
        tables.append([row * len(examples) + kind, across + reach[kind, step], places])
        offset, shift = steps @ strides, shifts @ strides
        limits = np.maximum(-shift, -offset).clip(0), nodes - offset.clip(0)
        runs = across + offset, place + shift, *np.add(limits, row * nodes)
        diagonals.append(np.array(runs)[:, used])
        first += len(own)
    owners, offsets, places = np.hstack(tables)
    order = np.argsort(owners, kind="stable")
    lengths = np.bincount(owners, minlength=operator.components * len(examples))
    firsts = len(examples) * np.arange(operator.components, dtype=np.uint32)
    seams = np.flatnonzero(wraps.any(axis=1))
    kinds = np.add.outer(firsts, kinds).ravel()
    return Bands(
        kinds,
        np.append(0, np.cumsum(lengths)),
        offsets[order],
        places[order],
        values.ravel(),
        tuple(own.copy() for own in np.hstack(diagonals)),
        np.flatnonzero(np.isin(kinds, np.add.outer(firsts, seams))),
        operator.size,
        operator.size,
        int(lengths.max()),
        int(lengths.max()) * operator.size,
    )


def _stencil(operator: Operator, block: tuple[int, int]) -> Stencil:
    if isinstance(part := next(iter(operator.blocks[block]), None), Stencil):
        return part
    own = [term for term in operator.terms if tuple(s.component for s in term.pair) == block]
    return Stencil(operator.space, own)


def _folded(stencil: Stencil) -> Array:
    """The bands, with each row that repeats another round a periodic axis added to that one."""
    bands = stencil.bands.reshape(-1, *stencil.shape)
    return np.stack([*map(stencil.space.fold, bands)]) if stencil.space.periodic else bands


def _kinds(space: Space) -> tuple[Array, Array]:
    """The kind of each node, and the indices of one node of each kind."""

    def along(axis: Axis) -> tuple[Array, Array]:
        index = np.arange(axis.size)
        is_inner = (index >= axis.degree) & (index < axis.size - axis.degree)
        examples, kinds = np.unique(np.where(is_inner, axis.degree, index), return_inverse=True)
        return kinds.astype(np.uint32), examples

    kinds, examples = zip(*map(along, space), strict=True)
    whole = reduce(lambda old, new: np.add.outer(old * (new.max() + 1), new), kinds)
    grid = np.meshgrid(*examples, indexing="ij")
    return whole.ravel(), np.stack(grid, axis=-1).reshape(-1, space.dimension)


def _moved(space: Space, nodes: Array, steps: Array) -> tuple[Array, Array, Array]:
    """For each node and step: the change of flat index, if it stays on the grid, if it wraps."""
    change = np.zeros((len(nodes), len(steps)), np.int64)
    inside, wraps = np.ones(change.shape, bool), np.zeros(change.shape, bool)
    for axis, start, step in zip(space, nodes.T[..., None], steps.T, strict=True):
        end = (start + step) % axis.size
        change = change * axis.size + end - start
        if axis.periodic:
            wraps |= end != start + step
        else:
            inside &= end == start + step
    return change, inside, wraps


def _is_noise(values: Array, bands: Array) -> Array:
    """Whether each band is mere rounding beside the middle one, as along the edges of cubes."""
    diagonal = values[bands[len(bands) // 2]]

    def is_small(own: Array, middle: Array) -> bool:
        return bool((np.abs(own) <= NOISE * middle).all())

    small = [
        band
        for band in np.setdiff1d(bands, bands[len(bands) // 2])
        if is_small(values[band, ::97], diagonal[::97])
        and all(in_pieces(is_small, values[band], diagonal))
    ]
    return np.isin(bands, small)
