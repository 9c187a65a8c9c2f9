"""A tensor grid of points over a mesh, at which fields are sampled for files and pictures."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.mesh import Mesh, nudged
from fem_relu.assembly.quadrature import integration_edges
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import Expression, Program, evaluate
from fem_relu.memory import require_memory

BYTES_PER_POINT = 100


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
        require_memory(BYTES_PER_POINT * prod(sizes), "sampling the fields")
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
        # A slice may run along a cut, and is then kept if the cells on either side are.
        sides = [
            [centres] if len(x) > 1 else [nudged(axis, x, sign) for sign in (-1, 1)]
            for axis, x, centres in zip(
                self.mesh.space, self.positions, self.centres.positions, strict=True
            )
        ]
        kept = np.zeros(self.cell_shape, bool)
        for lines in product(*sides):
            kept |= evaluate(self.mesh.inside, self.mesh.grid(lines)) > 0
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

    def on_used(self, values: Array) -> Array:
        """Values on the points, without those outside the domain."""
        values = np.broadcast_to(values, self.shape)
        return values if self.used is None else values[self.used]

    def on_kept(self, values: Array) -> Array:
        """Values on the cells, without those outside the domain."""
        return values if self.kept is None else values[self.kept]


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
