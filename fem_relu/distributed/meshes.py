"""A rank's two views of the mesh: its block with the surroundings, and the block alone."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.mesh import Face, Mesh, with_breaks
from fem_relu.assembly.quadrature import Region
from fem_relu.assembly.terms import Term
from fem_relu.basis import Space
from fem_relu.basis.tensor import outer
from fem_relu.distributed.axes import distances, thinned, window
from fem_relu.distributed.partition import block_of
from fem_relu.distributed.team import Team
from fem_relu.expressions import ONE, ZERO, Expression, Points, Steps


class Surroundings(Mesh):
    """The whole domain as one rank sees it: exact within `margins` cells of its block, and coarse
    beyond. Boundary conditions, cut faces and held values are found on it as on any mesh.

    Building it is collective, and so are `anywhere` and `locate`.
    """

    def __init__(
        self,
        team: Team,
        domain: Domain,
        space: Space,
        partition: list[list[slice]],
        margins: Sequence[int],
        has_images: bool,
    ) -> None:
        self.team, self.partition, self._has_images = team, partition, has_images
        self.runs = runs = block_of(partition, team.rank)
        self.extent = {
            axis.name: (axis.knots[run.start], axis.knots[run.stop])
            for axis, run in zip(space, runs, strict=True)
        }
        """The two ends of the block along each axis."""
        depths = [
            margin - distances(axis, run)
            for margin, axis, run in zip(margins, space, runs, strict=True)
        ]
        detailed = [depth >= 0 for depth in depths]
        super().__init__(domain, Space(list(map(thinned, space, detailed, strict=True))))
        shape = [len(edges) - 1 for edges in self.edges.values()]
        kept = np.ones(shape, bool) if self.kept is None else self.kept
        self.kept, self.inside = None, ONE
        if self.anywhere(not kept[self.own_cells].all()):
            # The outermost detailed cells go too, as it is not known what lies beyond their faces.
            known = [
                depth[axis.locate(self.edges[axis.name][:-1])[0]] > 0
                for axis, depth in zip(space, depths, strict=True)
            ]
            self.kept = kept & outer(known)
            self.inside = inside = Steps(self.kept, self.edges)
            cuts = [team.union(self.within(name, inside.jumps(name))) for name in space.names]
            space = Space(list(map(with_breaks, space, cuts, strict=True)))
        self.space = Space(list(map(thinned, space, detailed, strict=True)))
        uncut = copy(domain)
        uncut.keep, uncut.void = ONE, ZERO
        self.whole = Mesh(uncut, space)
        """The whole grid, with nothing cut out, which takes memory only along its axes."""

    @cached_property
    def own_cells(self) -> tuple[slice, ...]:
        """The block, among the cells between `edges`."""
        return tuple(
            slice(*np.searchsorted(edges, self.extent[name])) for name, edges in self.edges.items()
        )

    def within(self, name: str, positions: Array) -> Array:
        """Those of the positions along an axis that lie on the block."""
        start, end = self.extent[name]
        return positions[(start <= positions) & (positions <= end)]

    def anywhere(self, found: Any) -> bool:
        return self.team.any(found)

    def width(self, index: int) -> Expression:
        return self.whole.width(index)

    def survey(self) -> Points:
        points = self.whole.survey()
        if not self._has_images:
            return points
        # Voxels far from the block have not been read.
        lines = [self.within(name, line.ravel()) for name, line in points.items()]
        ends = self.extent.values()
        return self.grid([x if x.size else [np.mean(e)] for x, e in zip(lines, ends, strict=True)])

    def locate(self, coordinates: Sequence[ArrayLike]) -> tuple[Points, Array]:
        """One point, as it is found by the rank whose block it lies in."""
        place, _ = self.whole.locate(coordinates)
        points, inside = super().locate(coordinates)
        found = (dict(points), inside) if self.owns(place) else None
        where, inside = next(filter(None, self.team.gather(found)))
        return Points(where), inside

    def owns(self, point: Points) -> bool:
        return self.own_part(Region(tuple((float(x),) for x in point.values()))) is not None

    def own_part(self, region: Region) -> Region | None:
        """The planes of a region that are this rank's to integrate over, if there are any."""
        found = []
        for axis, run, planes in zip(self.whole.space, self.runs, region.planes, strict=True):
            if planes is not None:
                cells = axis.locate(planes, region.side)[0]
                planes = tuple(np.array(planes)[(run.start <= cells) & (cells < run.stop)].tolist())
            found.append(planes)
        return None if () in found else replace(region, planes=tuple(found))


class Block(Mesh):
    """A rank's own cells, with every function that lives on them.

    The blocks tile the domain, so integrals over them add up to the whole: matrices and loads too.
    """

    def __init__(self, around: Surroundings) -> None:
        self.around = around
        space = Space(list(map(window, around.whole.space, around.runs, strict=True)))
        super().__init__(around.whole.domain, space)
        self.domain, self.inside = around.domain, around.inside
        self.edges = {name: around.within(name, edges) for name, edges in around.edges.items()}
        self.kept = None if around.kept is None else around.kept[around.own_cells]
        self.is_empty = self.kept is not None and not self.kept.any()

    def faces(self, on: str | Sequence[str]) -> list[Face]:
        parts = [(face, self.around.own_part(face.region)) for face in self.around.faces(on)]
        return [replace(face, region=region) for face, region in parts if region is not None]

    def settle(self, points: Points) -> tuple[Points, Array]:
        return self.around.settle(points)

    def own_terms(self, terms: Sequence[Term]) -> list[Term]:
        """The parts on this block of terms that were laid on its surroundings."""
        parts = [(term, self.around.own_part(term.region)) for term in terms]
        return [replace(term, region=region) for term, region in parts if region is not None]
