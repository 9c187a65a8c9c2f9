"""The values of fields on a lattice, also where they jump or have no value of their own."""

from collections.abc import Callable, Sequence
from itertools import product
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.mesh import nudged
from fem_relu.assembly.quadrature import tile_runs
from fem_relu.basis import Axis, Spline
from fem_relu.export.lattice import Lattice
from fem_relu.expressions import Expression, Leaf, Operation, Program, walk
from fem_relu.expressions.functions import CONDITIONS
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each

JUMPING = CONDITIONS | {"atan2", "floor", "sign"}
DEGENERATE = 1e-9
"""A map is degenerate where its determinant is below this share of its largest."""
SMALL_STEP, WIDE_STEP = 0.02, 0.9
"""How many spacings away a field is read if it has no value at a point, as sin(r) / r at 0, and
if the map is degenerate there, so that slopes may grow without bound towards it."""

type Tile = tuple[slice, ...]


def readings(lattice: Lattice, expressions: Sequence[Expression]) -> dict[Expression, Array]:
    """A new array for each expression. Its entries outside the domain mean nothing.

    Where one may jump, as a slope does at a knot, it is the mean over the cells that meet there
    and are in the domain. Where it is not finite it is read nearby.
    """
    require_memory(12 * len(expressions) * prod(lattice.shape), "sampling the fields")
    rough = list(filter(_may_jump, expressions))
    found = _at_points(lattice, [own for own in expressions if not _may_jump(own)])
    found |= _means(lattice, rough)
    _mend_slopes(lattice, {own: found[own] for own in rough if _has_slopes(own)})
    broken = [own for own, values in found.items() if not np.isfinite(values).all()]
    for own, nearby in _means(lattice, broken, SMALL_STEP).items():
        np.copyto(found[own], nearby, where=~np.isfinite(found[own]))
    return found


def _by_tiles(
    lattice: Lattice, expressions: Sequence[Expression], read: Callable[[Tile], list[Array]]
) -> dict[Expression, Array]:
    # The first axis runs fastest, as it does in VTK's grids.
    found = {own: np.empty(lattice.shape, order="F") for own in expressions}

    def fill(tile: Tile) -> None:
        for own, values in zip(expressions, read(tile), strict=True):
            found[own][tile] = values

    for_each(fill, list(product(*tile_runs(lattice.shape))) if expressions else [])
    return found


def _at_points(lattice: Lattice, expressions: Sequence[Expression]) -> dict[Expression, Array]:
    program = Program(expressions)

    def read(tile: Tile) -> list[Array]:
        lines = [x[run] for x, run in zip(lattice.positions, tile, strict=True)]
        return program(lattice.mesh.grid(lines))

    return _by_tiles(lattice, expressions, read)


def _means(
    lattice: Lattice, expressions: Sequence[Expression], inset: float = 0
) -> dict[Expression, Array]:
    """The mean over the cells round each point, read `inset` spacings into each."""
    if not expressions:
        return {}
    mesh, dimension = lattice.mesh, len(lattice.shape)
    program = Program([mesh.inside, *expressions])
    moved = [
        {sign: _moved(axis, x, sign, inset) for sign in (-1, 1)}
        for axis, x in zip(mesh.space, lattice.positions, strict=True)
    ]
    corners = list(product((-1, 1), repeat=dimension))
    if mesh.kept is None:
        # Two opposite cells give central differences.
        corners = [corners[0], corners[-1]]

    def read(tile: Tile) -> list[Array]:
        count, sums = np.zeros(()), [np.zeros(())] * len(expressions)
        for signs in corners:
            lines = [own[sign][run] for own, sign, run in zip(moved, signs, tile, strict=True)]
            inside, *values = program(mesh.grid(lines))
            if not inside.all():
                values = [np.where(inside, own, 0) for own in values]
            with np.errstate(all="ignore"):
                count, sums = count + inside, list(map(np.add, sums, values, strict=True))
        share = 1 / np.maximum(count, 1)
        return [own * share for own in sums]

    return _by_tiles(lattice, expressions, read)


def _mend_slopes(lattice: Lattice, slopes: dict[Expression, Array]) -> None:
    """Where the map is degenerate a slope is 0 / 0.

    On a side that collapses, as at the centre of a disc, it becomes what a probe gives there: the
    mean limit from all directions. Elsewhere it is read nearby.
    """
    mesh = lattice.mesh
    (determinant,) = Program([mesh.domain.map.determinant])(lattice.points)
    degenerate = determinant <= DEGENERATE * np.nan_to_num(determinant, posinf=0).max()
    for label, merged in mesh.domain.collapsed_sides.items():
        index, side = mesh.domain.sides[label]
        end = mesh.domain.bounds[mesh.domain.names[index]][side > 0]
        if merged and (on_side := lattice.positions[index] == end).any():
            lines = [x[:1] if i in merged else x for i, x in enumerate(lattice.positions)]
            lines[index] = np.array([end])
            layer = (*[slice(None)] * index, on_side)
            for own, values in slopes.items():
                values[layer] = Field(mesh, own).in_box(mesh.grid(lines))
            degenerate = np.broadcast_to(degenerate, lattice.shape).copy()
            degenerate[layer] = False
    if degenerate.any():
        for own, nearby in _means(lattice, list(slopes), WIDE_STEP).items():
            np.copyto(slopes[own], nearby, where=degenerate)


def _moved(axis: Axis, positions: Array, sign: int, inset: float) -> Array:
    if not inset:
        return nudged(axis, positions, sign)
    gaps = np.diff(positions) if len(positions) > 1 else axis.widths.min(keepdims=True)
    padded = np.pad(gaps, 1, "edge")
    steps = inset * np.minimum(padded[:-1], padded[1:])[: len(positions)]
    moved = positions + sign * steps
    return np.where((axis.start < moved) & (moved < axis.end), moved, positions - sign * steps)


def _has_slopes(expression: Expression) -> bool:
    return any(isinstance(node, Spline) and any(node.orders) for node in walk(expression))


def _may_jump(expression: Expression) -> bool:
    return _has_slopes(expression) or any(
        (isinstance(node, Operation) and node.name in JUMPING)
        or (isinstance(node, Leaf) and node.stepwise)
        for node in walk(expression)
    )
