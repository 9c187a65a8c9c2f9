"""A tensor grid of points over a mesh, at which fields are sampled for files and pictures."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.mesh import Mesh, nudged
from fem_relu.assembly.quadrature import integration_edges
from fem_relu.basis import Axis, Spline
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import Expression, Leaf, Operation, Points, Program, evaluate, walk
from fem_relu.expressions.functions import CONDITIONS
from fem_relu.memory import require_memory

JUMPING = CONDITIONS | {"atan2", "floor", "sign"}
COLLAPSED = 1e-9
"""A map is degenerate where its determinant is below this share of its largest."""
SMALL_STEP, WIDE_STEP = 0.02, 0.9
"""How many spacings away a field is read if it has no value at a point, as sin(r) / r at 0, and
if the map is degenerate there, so that slopes may grow without bound towards it."""


class Lattice:
    """The points that have one of `positions[i]` along each axis i of the box.

    An axis with one position is sliced there. Arrays of values have the lattice's `shape`.
    """

    def __init__(self, mesh: Mesh, positions: Sequence[Array]) -> None:
        self.mesh, self.positions = mesh, list(positions)
        self.shape = tuple(map(len, positions))
        self.free = [index for index, count in enumerate(self.shape) if count > 1]
        self.cell_shape = tuple(max(1, count - 1) for count in self.shape)
        self.points = mesh.grid(positions)

    @classmethod
    def over(
        cls,
        mesh: Mesh,
        parts: int = 1,
        across: int = 1,
        at: Mapping[str, float] | None = None,
        data: Sequence[Expression] = (),
    ) -> Lattice:
        """Each cell cut into `parts`, or into more if each axis is to have `across` in all.

        The axes in `at` are sliced. The voxels of images among the `data` count as cells.
        """
        at, domain = at or {}, mesh.domain
        cuts = []
        for axis in mesh.space:
            edges = integration_edges(axis, [domain.keep, domain.void, *data])
            counts = np.ceil(np.diff(edges) / axis.length * across - 1e-6).clip(min=parts)
            cuts.append((edges, counts))
        sizes = [c.sum() + 1 for n, (_, c) in zip(domain.names, cuts, strict=True) if n not in at]
        require_memory(100 * prod(sizes), "sampling the fields")
        positions = [
            np.array([at[name]]) if name in at else _subdivided(edges, counts.astype(int))
            for name, (edges, counts) in zip(domain.names, cuts, strict=True)
        ]
        return cls(mesh, positions)

    @cached_property
    def coordinates(self) -> dict[str, Array]:
        """The physical coordinates, each of length 1 along the axes on which it does not vary."""
        physical = self.mesh.domain.physical
        return dict(zip(physical, Program(list(physical.values()))(self.points), strict=True))

    @cached_property
    def centres(self) -> Lattice:
        return Lattice(
            self.mesh, [(x[1:] + x[:-1]) / 2 if len(x) > 1 else x for x in self.positions]
        )

    @cached_property
    def kept(self) -> Array | None:
        """Which of the lattice's cells are in the domain, or None if all are."""
        if self.mesh.kept is None:
            return None
        kept = np.zeros(self.cell_shape, bool)
        for signs in self._corners:
            kept |= evaluate(self.mesh.inside, self.centres._beside(signs)) > 0
        return kept

    @cached_property
    def used(self) -> Array | None:
        """Which points are corners of kept cells, or None if all are."""
        if (used := self.kept) is None:
            return None
        for index in self.free:
            widths = np.zeros((2, used.ndim, 2), int)
            widths[:, index] = np.eye(2)
            used = np.pad(used, widths[0]) | np.pad(used, widths[1])
        return used

    def values(self, expressions: Sequence[Expression]) -> list[Array]:
        """The values of each expression. Those outside the domain mean nothing.

        Where one may jump, as a slope does at a knot, it is the mean over the cells that meet there
        and are in the domain. Where it is not finite, or the map is degenerate, it is read nearby.
        """
        require_memory(24 * len(expressions) * prod(self.shape), "sampling the fields")
        rough = [expression for expression in expressions if _may_jump(expression)]
        smooth = [expression for expression in expressions if expression not in set(rough)]
        found = dict(zip(smooth, Program(smooth)(self.points), strict=True))
        found |= zip(rough, self._means(rough), strict=True)
        if self._degenerate.any():
            for own, nearby in zip(rough, self._means(rough, WIDE_STEP), strict=True):
                found[own] = np.where(self._degenerate, nearby, found[own])
        broken = [own for own, values in found.items() if not np.isfinite(values).all()]
        for own, nearby in zip(broken, self._means(broken, SMALL_STEP), strict=True):
            found[own] = np.where(np.isfinite(found[own]), found[own], nearby)
        return [np.broadcast_to(found[expression], self.shape) for expression in expressions]

    def _means(self, expressions: Sequence[Expression], inset: float = 0) -> list[Array]:
        if not expressions:
            return []
        program, total = Program([self.mesh.inside, *expressions]), np.zeros(())
        sums = [np.zeros(self.shape) for _ in expressions]
        with np.errstate(all="ignore"):
            for signs in self._corners:
                inside, *values = program(self._beside(signs, inset))
                total = total + inside
                for own, more in zip(sums, values, strict=True):
                    np.add(own, more, out=own, where=True if inside.all() else inside > 0)
            share = 1 / np.maximum(total, 1)
            return [np.multiply(own, share, out=own) for own in sums]

    @cached_property
    def _corners(self) -> list[tuple[int, ...]]:
        """Directions from a point into its cells. Two opposite ones give central differences."""
        dimension = len(self.shape)
        if self.mesh.kept is None:
            return [(-1,) * dimension, (1,) * dimension]
        return list(product((-1, 1), repeat=dimension))

    def _beside(self, signs: Sequence[int], inset: float = 0) -> Points:
        steps = zip(self.mesh.space, self.positions, signs, strict=True)
        return self.mesh.grid([_moved(axis, x, sign, inset) for axis, x, sign in steps])

    @cached_property
    def _degenerate(self) -> Array:
        (determinant,) = Program([self.mesh.domain.map.determinant])(self.points)
        return determinant <= COLLAPSED * np.nan_to_num(determinant, posinf=0).max()


def sliced(domain: Domain, at: Mapping[str, float], most: int) -> dict[str, float]:
    """Check the slices `at`, and add middle ones across the last axes until `most` are left."""
    for name, place in at.items():
        if name not in domain.names:
            choices = suggestion(name, domain.names)
            raise InputError(f"slice: {name!r} is no axis of the box; {choices}")
        start, end = domain.bounds[name]
        if not start <= place <= end:
            raise InputError(f"slice: {name} = {place:g} is outside [{start:g}, {end:g}]")
    if not (left := [name for name in domain.names if name not in at]):
        raise InputError("slice: leave at least one axis whole")
    return {**at, **{name: sum(domain.bounds[name]) / 2 for name in left[most:]}}


def sliced_inside(mesh: Mesh, at: Mapping[str, float], most: int) -> dict[str, float]:
    """The same, but an added slice that would miss a cut domain moves to the nearest kept cells."""
    places = sliced(mesh.domain, at, most)
    if mesh.kept is None:
        return places
    for index, (name, edges) in enumerate(mesh.edges.items()):
        if name in places and name not in at:
            kept = np.moveaxis(np.asarray(Lattice.over(mesh, at=at).kept), index, 0)
            layers = np.flatnonzero(kept.reshape(len(kept), -1).any(axis=1))
            starts, ends = edges[layers], edges[layers + 1]
            if layers.size and not ((starts <= places[name]) & (places[name] <= ends)).any():
                centres = (starts + ends) / 2
                places[name] = float(centres[np.abs(centres - places[name]).argmin()])
            at = {**at, name: places[name]}
    return places


def _subdivided(edges: Array, counts: Array) -> Array:
    cells = np.repeat(np.arange(len(counts)), counts)
    steps = np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]
    return np.append(edges[cells] + np.diff(edges)[cells] * steps / counts[cells], edges[-1])


def _moved(axis: Axis, positions: Array, sign: int, inset: float) -> Array:
    if not inset:
        return nudged(axis, positions, sign)
    gaps = np.diff(positions) if len(positions) > 1 else axis.widths.min(keepdims=True)
    padded = np.pad(gaps, 1, "edge")
    steps = inset * np.minimum(padded[:-1], padded[1:])[: len(positions)]
    moved = positions + sign * steps
    return np.where((axis.start < moved) & (moved < axis.end), moved, positions - sign * steps)


def _may_jump(expression: Expression) -> bool:
    return any(
        (isinstance(node, Operation) and node.name in JUMPING)
        or (isinstance(node, Leaf) and node.stepwise)
        or (isinstance(node, Spline) and any(node.orders))
        for node in walk(expression)
    )
