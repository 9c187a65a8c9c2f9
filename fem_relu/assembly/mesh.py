"""A space laid over a domain: which cells are kept, and which faces bound them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.grids import build_space, find_breaks, voxel_counts
from fem_relu.assembly.quadrature import Region, integration_edges
from fem_relu.assembly.staircase import true_surface
from fem_relu.basis import Axis, Space, apply
from fem_relu.basis.tensor import open_grid
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import ONE, ZERO, Expression, Points, Program, Steps, constant
from fem_relu.expressions.jumps import find_jumps

SURVEY_POINTS = 2**17
CUT = "cut"
"""The name of the faces that `keep` lays bare."""
STAIRCASE = (
    "domain.keep cuts across the grid, so that edge is a staircase of cells: errors fall only at "
    "order 1, whatever the degree. domain.map follows a curve exactly."
)


@dataclass(frozen=True, eq=False)
class Face:
    """The part of some parallel planes, across axis `index`, where `indicator` holds."""

    name: str
    index: int
    region: Region
    indicator: Expression


class Mesh:
    """A space on a domain.

    `kept` marks the cells between `edges` that belong to the domain, or is None if all do. The
    edges are the knots, and the voxels' edges if an image that cuts the domain is finer.
    """

    def __init__(self, domain: Domain, space: Space) -> None:
        self.domain, self.space = domain, space
        self.edges = {
            axis.name: integration_edges(axis, [domain.keep, domain.void]) for axis in space
        }
        self.volume = Region((None,) * space.dimension)
        self.kept: Array | None = None
        self.inside: Expression = ONE
        if domain.keep is ONE and domain.void is ZERO:
            return
        centres = self.grid([(edges[1:] + edges[:-1]) / 2 for edges in self.edges.values()])
        keep, void = Program([domain.keep, domain.void]).finite(centres)
        self._cut_away = np.broadcast_to(keep == 0, centres.shape)
        kept = ~self._cut_away & (void == 0)
        if not self.anywhere(kept.any()):
            key = (
                "domain.keep: no cell is kept"
                if domain.void is ZERO
                else "equation.diffusion: all zero"
            )
            raise InputError(f"{key}, so nothing is left of the domain")
        if not kept.all():
            self.kept = kept
            self.inside = inside = Steps(kept, self.edges)
            self.space = Space([with_breaks(axis, inside.jumps(axis.name)) for axis in space])

    @classmethod
    def over(
        cls,
        domain: Domain,
        cells: int | Sequence[Any] | None = None,
        degree: int = 1,
        data: Sequence[Expression] = (),
        continuity: int = 0,
    ) -> Mesh:
        """A mesh with a number of cells, or knots, for each axis, and breaks where `data` jump.

        With no `cells` it follows the voxels of the images among the data.
        """
        voxels = voxel_counts(domain, data)
        cells = voxels if cells is None else cells
        if cells is None:
            raise InputError("cells: give a number of cells")
        each = [cells] * domain.dimension if isinstance(cells, int | np.integer) else list(cells)
        if len(each) != domain.dimension or any(np.ndim(own) == 0 and own < 1 for own in each):
            raise InputError(f"cells: give one positive number, or {domain.dimension} of them")
        breaks = find_breaks(domain, data)
        return cls(domain, build_space(domain, degree, each, breaks, continuity, voxels))

    def __repr__(self) -> str:
        return f"Mesh on {self.space}"

    def anywhere(self, found: Any) -> bool:
        """Whether something was found on the mesh. One process's share of a mesh asks them all."""
        return bool(found)

    def grid(
        self, positions: Sequence[ArrayLike], sides: Mapping[str, int] | None = None
    ) -> Points:
        """The tensor grid of the given positions along each axis."""
        return Points(dict(zip(self.space.names, open_grid(positions), strict=True)), sides)

    def survey(self) -> Points:
        """Points at which to check data: three a cell on a small mesh, and thinned on a large."""
        limit = max(3, int(SURVEY_POINTS ** (1 / self.space.dimension)))
        positions = []
        for edges in self.edges.values():
            inner = (edges[:-1, None] + np.diff(edges)[:, None] * [0.02, 0.45, 0.98]).ravel()
            picks = np.linspace(0, len(inner) - 1, min(limit, len(inner))).round().astype(int)
            positions.append(inner[picks])
        return self.grid(positions)

    def width(self, index: int) -> Expression:
        """The width of the cells along one axis."""
        axis = self.space.axes[index]
        if axis.is_uniform:
            return constant(axis.length / axis.cells)
        return Steps(axis.widths, {axis.name: axis.knots})

    @cached_property
    def support(self) -> list[Any]:
        """For each axis, a sparse matrix that is positive where function i lives on cell j."""
        return [
            axis.matrix((edges[1:] + edges[:-1]) / 2).T.astype(bool).astype(np.float32).tocsr()
            for axis, edges in zip(self.space, self.edges.values(), strict=True)
        ]

    @cached_property
    def active(self) -> Array:
        """Which functions live on a kept cell."""
        if self.kept is None:
            return np.broadcast_to(True, self.space.shape)
        return apply(self.support, self.kept.astype(np.float32)) > 0

    def side_names(self, on: str | Sequence[str]) -> list[str]:
        """The sides that `on` means: a side, "cut", "all", or a list of these."""
        known = [*self.domain.sides, *([] if self.domain.keep is ONE else [CUT])]
        names: list[str] = []
        for name in [on] if isinstance(on, str) else on:
            if name == "all":
                names += [side for side in known if side not in self.domain.collapsed_sides]
            elif name in known:
                names.append(name)
            elif name[:-3] in self.domain.periodic and name[-3:] in ("min", "max"):
                raise InputError(f"axis {name[:-3]!r} is periodic, so it has no side {name!r}")
            else:
                raise InputError(f"no side is named {name!r}; {suggestion(name, [*known, 'all'])}")
        return list(dict.fromkeys(names))

    def faces(self, on: str | Sequence[str]) -> list[Face]:
        faces = []
        for name in self.side_names(on):
            if name == CUT:
                faces += self._cut_faces
            else:
                index, side = self.domain.sides[name]
                axis = self.space.axes[index]
                region = self._planes(index, [axis.end if side > 0 else axis.start], side)
                faces.append(Face(name, index, region, self.inside))
        return faces

    @cached_property
    def is_staircase(self) -> bool:
        """Whether `keep` cuts along a curve or a slant, which whole cells can only approach."""
        keep, bounds = self.domain.keep, self.domain.bounds
        return keep is not ONE and find_jumps([keep], bounds, kinks=False).curved

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know about the mesh."""
        return [STAIRCASE] * self.is_staircase

    def surface(self, face: Face) -> tuple[Expression, list[Expression]]:
        """The area element and the outward unit normal: on a staircase, those of the true cut."""
        if (
            face.name == CUT
            and self.is_staircase
            and (own := true_surface(self.domain, face.index))
        ):
            return own
        return self.domain.surface(face.index, face.region.side)

    def _planes(self, index: int, positions: Sequence[float] | Array, side: int) -> Region:
        own = tuple(map(float, positions))
        return Region(tuple(own if i == index else None for i in range(self.space.dimension)), side)

    @cached_property
    def _cut_faces(self) -> list[Face]:
        if self.kept is None:
            return []
        faces = []
        for (index, axis), side in product(enumerate(self.space), (-1, 1)):
            bare = self.kept & np.roll(self._cut_away, -side, index)
            layers = np.moveaxis(bare, index, 0)
            if not axis.periodic:
                layers[-1 if side > 0 else 0] = False
            cells = np.flatnonzero(layers.any(axis=tuple(range(1, layers.ndim))))
            if cells.size:
                region = self._planes(index, self.edges[axis.name][cells + (side > 0)], side)
                faces.append(Face(CUT, index, region, Steps(bare, self.edges)))
        return faces

    def locate(self, coordinates: Sequence[ArrayLike]) -> tuple[Points, Array]:
        """Physical points in the box's coordinates, and whether each one is in the domain."""
        if len(coordinates) != self.space.dimension:
            raise InputError(f"expected the coordinates {', '.join(self.domain.physical)}")
        places = [np.asarray(x, dtype=float) for x in coordinates]
        inside = np.array(True)
        if not self.domain.map.is_identity:
            places, inside = self.domain.map.to_box(places)
        for index, axis in enumerate(self.space):
            within = axis.contains(places[index])
            if not within.all():
                inside, places[index] = inside & within, np.where(within, places[index], axis.start)
            places[index] = axis.wrap(places[index])
        points, kept = self.settle(Points(dict(zip(self.space.names, places, strict=True))))
        return points, inside & kept

    def settle(self, points: Points) -> tuple[Points, Array]:
        """Move points on a cut a hair into the kept cell, and say which points have such a cell."""
        if not isinstance(self.inside, Steps):
            return points, np.array(True)
        kept = self.inside.values(points) > 0
        if kept.all():
            return points, kept
        # Only a point that is left out, and lies on an edge, can have a kept cell beside it.
        kept, moves = np.array(np.broadcast_to(kept, points.shape)), {}
        open_ = np.flatnonzero(~kept)
        on_edge = np.zeros(len(open_), bool)
        for axis in self.space:
            x, edges = (
                np.broadcast_to(points[axis.name], kept.shape).flat[open_],
                self.edges[axis.name],
            )
            moves[axis.name] = before, after = nudged(axis, x, -1), nudged(axis, x, 1)
            on_edge |= edges.searchsorted(before, "right") != edges.searchsorted(after, "right")
        if not on_edge.any():
            return points, kept
        open_ = open_[on_edge]
        moved = {name: np.array(np.broadcast_to(x, kept.shape)) for name, x in points.items()}
        for corner in product(*([x[on_edge] for x in pair] for pair in moves.values())):
            trial = Points(dict(zip(moves, corner, strict=True)))
            gained = (self.inside.values(trial) > 0) & ~kept.flat[open_]
            kept.flat[open_[gained]] = True
            for name, x in trial.items():
                moved[name].flat[open_[gained]] = x[gained]
        return Points(moved), kept


def nudged(axis: Axis, positions: Array, sign: int) -> Array:
    """Positions moved just clear of round-off, and kept inside the axis."""
    step = max(1e-10 * axis.widths.min(), 8 * np.spacing(max(abs(axis.start), abs(axis.end))))
    moved = positions + sign * step
    return axis.wrap(moved) if axis.periodic else moved.clip(axis.start + step, axis.end - step)


def with_breaks(axis: Axis, positions: Array) -> Axis:
    """The axis with breaks at those positions that are knots, so that no function spans a cut."""
    more = np.intersect1d(positions, axis.knots)
    if not len(more):
        return axis
    breaks = np.union1d(axis.breaks, np.append(more, axis.start) if axis.periodic else more)
    return Axis(
        axis.knots,
        axis.degree,
        breaks=breaks,
        continuity=axis.continuity,
        periodic=axis.periodic,
        name=axis.name,
    )
