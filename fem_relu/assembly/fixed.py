"""Values held on the boundary, imposed by interpolation at the Greville points of each face."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import TRIAL, Argument, require_condition
from fem_relu.assembly.mesh import Face, Mesh, nudged
from fem_relu.basis.tensor import apply, solve_along
from fem_relu.errors import InputError, NotFiniteError
from fem_relu.expressions import (
    ONE,
    ZERO,
    Expression,
    Points,
    Program,
    evaluate,
    substitute,
    symbol,
)
from fem_relu.expressions.jumps import may_jump


@dataclass(frozen=True, eq=False)
class Fixed:
    """unknown = value, on some sides and `where` a condition holds.

    With `clamped`, the next layer of functions takes the same coefficients, so that the
    derivative across the side is zero.
    """

    unknown: Any
    value: Any = 0
    on: str | Sequence[str] = "all"
    where: Any = 1
    clamped: bool = False

    def __post_init__(self) -> None:
        require_condition(self.where)

    def components(self) -> Iterator[tuple[int, Any]]:
        """Each component that is held, with its value."""
        parts = np.ravel(self.unknown)
        is_vector = isinstance(self.value, list | tuple) or (
            np.ndim(self.unknown) and np.ndim(self.value) == 1
        )
        values = list(self.value) if is_vector else [self.value] * len(parts)
        if len(values) != len(parts):
            raise InputError(f"Fixed: {len(parts)} components cannot take {len(values)} values")
        for part, value in zip(parts, values, strict=True):
            if (
                not isinstance(part, Argument)
                or part.role != TRIAL
                or any(part.slot.orders)
                or part.rate
            ):
                raise InputError("Fixed takes the trial function, or components of it")
            yield part.slot.component, value


@dataclass(frozen=True, eq=False)
class Trace:
    """The coefficients of one component that one condition holds on one face."""

    face: Face
    component: int
    where: Expression
    value: Expression
    index: tuple[Array | slice, ...]
    """The layers of functions on the face's planes."""
    held: Array
    """Which of those the condition holds."""
    points: Points
    """The face's Greville points."""

    @cached_property
    def program(self) -> Program:
        return Program([self.value])

    @cached_property
    def may_jump(self) -> bool:
        return may_jump(self.value)


def find_traces(mesh: Mesh, conditions: Sequence[Fixed]) -> list[Trace]:
    traces = []
    for condition in conditions:
        where = mesh.domain.formula(condition.where)
        if "t" in where.names - set(mesh.space.names) or TRIAL in where.names:
            raise InputError("where: the part that is held cannot depend on t or on u")
        faces = mesh.faces(condition.on)
        grids = [_greville(mesh, face) for face in faces]
        masks = [_held(mesh, face, grid, where) for face, grid in zip(faces, grids, strict=True)]
        if not mesh.anywhere(any(mask.any() for mask in masks)):
            # A condition that holds on no area may still name a corner or an edge.
            pairs = zip(faces, grids, strict=True)
            masks = [evaluate(face.indicator & where, points) != 0 for face, points in pairs]
        for (component, value), (face, points, held) in product(
            condition.components(), zip(faces, grids, masks, strict=True)
        ):
            value = mesh.domain.formula(value)
            if TRIAL in value.names:
                raise InputError("value: a held value cannot depend on u; use a flux")
            for depth in range((1 + condition.clamped) * held.any()):
                layer = _layer(mesh, face, depth)
                traces.append(Trace(face, component, where, value, layer, held, points))
    return traces


def held_mask(mesh: Mesh, traces: Sequence[Trace], components: int) -> Array:
    """How many traces hold each coefficient."""
    counts = np.zeros((components, *mesh.space.shape), np.uint8)
    for trace in traces:
        counts[trace.component][trace.index] += trace.held
    return counts


def held_values(mesh: Mesh, traces: Sequence[Trace], counts: Array, time: float | None) -> Array:
    """The held coefficients, and zero elsewhere. Where traces meet, they take their mean."""
    values = np.zeros(counts.shape)
    for trace in (trace for trace in traces if trace.value is not ZERO):
        share = trace.held / counts[trace.component][trace.index].clip(1)
        values[trace.component][trace.index] += share * _interpolated(mesh, trace, time)
    return values


def _layer(mesh: Mesh, face: Face, depth: int) -> tuple[Array | slice, ...]:
    axis, side = mesh.space.axes[face.index], face.region.side
    planes = np.array(face.region.planes[face.index])
    cells = np.searchsorted(axis.knots[1:-1], planes, "left" if side > 0 else "right")
    if (axis.knots[cells + (side > 0)] != planes).any():
        raise InputError("grid.cells: a value on cut faces needs a grid that follows the voxels")
    # At an end or a break, the outermost function of the cell behind is the only one alive.
    layers = (axis.first[cells] + (axis.degree if side > 0 else 0) - side * depth) % axis.size
    return (slice(None),) * face.index + (layers,)


def _greville(mesh: Mesh, face: Face, signs: Sequence[Any] | None = None) -> Points:
    """The face's Greville points, moved a hair along it in the directions `signs`."""
    positions = [
        axis.greville if signs is None else nudged(axis, axis.greville, signs[index])
        for index, axis in enumerate(mesh.space)
    ]
    positions[face.index] = np.array(face.region.planes[face.index])
    return mesh.grid(positions, {mesh.space.names[face.index]: face.region.side})


def _around(mesh: Mesh, face: Face) -> Iterator[Points]:
    """The Greville points, approached from each quadrant of the face."""
    choices = [(0,) if index == face.index else (-1, 1) for index in range(mesh.space.dimension)]
    return (_greville(mesh, face, signs) for signs in product(*choices))


def _held(mesh: Mesh, face: Face, greville: Points, where: Expression) -> Array:
    """The functions whose Greville points lie in the closure of the part that is held."""
    condition = face.indicator & where
    if condition is ONE:
        return np.ones(greville.shape, bool)
    masks = [evaluate(condition, points) != 0 for points in _around(mesh, face)]
    has_pores = mesh.kept is not None and mesh.kept.shape != mesh.space.cells
    if has_pores or any(axis.continuity for axis in mesh.space):
        # A function can reach into the part though its peak does not: past the part's end if
        # slopes are continuous, or at a pore that is narrower than a cell.
        middles = [(edges[1:] + edges[:-1]) / 2 for edges in mesh.edges.values()]
        middles[face.index] = np.array(face.region.planes[face.index])
        cells = mesh.grid(middles, {mesh.space.names[face.index]: face.region.side})
        supports = [None if i == face.index else own for i, own in enumerate(mesh.support)]
        masks.append(apply(supports, evaluate(condition, cells)) > 0)
    return np.any(masks, axis=0)


def _interpolated(mesh: Mesh, trace: Trace, time: float | None) -> Array:
    points, value = trace.points, trace.value
    now = points if time is None else Points({**points, "t": np.array(time)}, points.sides)
    values = np.broadcast_to(trace.program(now)[0], trace.held.shape)
    if value.names.isdisjoint(mesh.space.names) and np.isfinite(values).all():
        return values
    if trace.may_jump or np.isnan(values).any():
        value = value if time is None else substitute(value, {symbol("t"): time})
        total, count = _one_sided(mesh, trace, value)
        plain = _coefficients(mesh, trace, values)
        values = np.where((count > 0) & ~np.isinf(values), total / count.clip(1), plain)
    else:
        values = _coefficients(mesh, trace, values)
    if (bad := trace.held & ~np.isfinite(values)).any():
        raise NotFiniteError(points.at(int(bad.argmax())))
    return np.where(trace.held, values, 0)


def _coefficients(mesh: Mesh, trace: Trace, samples: Array) -> Array:
    """Interpolate along the face. A sample that is not finite spoils its own coefficient only."""
    finite = np.isfinite(samples)
    values = np.where(finite, samples, samples[finite].mean() if finite.any() else 0)
    for index, axis in enumerate(mesh.space):
        if index != trace.face.index:
            values = solve_along(axis.interpolate, values, index)
    return np.where(finite, values, np.nan)


def _one_sided(mesh: Mesh, trace: Trace, value: Expression) -> tuple[Array, Array]:
    """The sum and the number of each coefficient's values from the stretches between breaks.

    Each stretch sees only its own limit at a break, so a jump leaves no ripple, and the function
    at the break gets the mean. One pass serves every other stretch along an axis.
    """
    passes: list[list[tuple[Any, Any]]] = []
    for index, axis in enumerate(mesh.space):
        breaks, shape = np.sort(axis.breaks), [-1] + [1] * (mesh.space.dimension - index - 1)
        before, after = (
            np.searchsorted(breaks, nudged(axis, axis.greville, s)) % 2 for s in (-1, 1)
        )
        stretches = [
            (
                np.where(after == parity, 1, -1),
                ((before == parity) | (after == parity)).reshape(shape),
            )
            for parity in (0, 1)
        ]
        passes.append([(0, True)] if index == trace.face.index else stretches)
    total, count = np.zeros((2, *trace.held.shape))
    for choice in product(*passes):
        near = _greville(mesh, trace.face, [signs for signs, _ in choice])
        counted = evaluate(trace.face.indicator & trace.where, near) != 0
        for _, members in choice:
            counted = counted & members
        total += np.where(counted, _coefficients(mesh, trace, evaluate(value, near)), 0)
        count += counted
    return total, count
