"""From physical points back to the box, by Newton's method."""

from collections.abc import Sequence
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions import Expression, Points, Program
from fem_relu.expressions.jumps import Box
from fem_relu.parallel import free_workers, in_parallel, split

NEWTON_STEPS = 40
STARTS = ([1], [2, 3, 4, 6, 8, 16, 32])
"""The ranks, by distance, of the survey points to start from: first for all, then for the rest."""
SURVEY_POINTS = 2**14
PIECE, BUCKETS = 2**16, 2**15
BULGE = 1.1
"""Room for the cells of the survey to be curved."""
INSIDE = 1e-9
"""How far from the domain, as a share of its size, a point may lie and still be in it."""
OVERLAP = 1e-4
"""The share of an axis by which a map may overlap itself, as it does with 6.2832 for 2 pi."""


class Inversion:
    """Solves x(s) = target. Points are stored with their coordinates along the first array axis."""

    def __init__(
        self,
        physical: Sequence[Expression],
        inverse: Array,
        box: Box,
        periodic: Sequence[str],
    ) -> None:
        self.names = list(box)
        self._position, self._inverse = Program(physical), Program(list(inverse.flat))
        self.low, self.high = np.array(list(box.values())).T[..., None]
        self.lengths, self.wraps = self.high - self.low, np.isin(self.names, periodic)
        count = max(3, round(SURVEY_POINTS ** (1 / len(box))))
        shares = (np.arange(count) + 0.5) / count
        self.grid = np.stack(np.meshgrid(*(self.low + self.lengths * shares), indexing="ij"))
        self.images = self._at(self._position, self.grid)
        self.reach = float(np.ptp(self.images.reshape(len(box), -1), axis=1).max())
        # Far from the origin, the coordinates' own rounding sets the floor.
        self.noise = 4 * float(np.spacing(max(self.reach, np.abs(self.images).max())))
        self.slack = max(INSIDE * self.reach, self.noise)

    def _at(self, program: Program, places: Array) -> Array:
        values = program(Points(dict(zip(self.names, places, strict=True))))
        return np.stack([np.broadcast_to(own, places.shape[1:]) for own in values])

    def __call__(self, coordinates: Sequence[Array]) -> tuple[list[Array], Array]:
        """The box's coordinates of physical points, and whether each point is in the domain."""
        targets = np.stack(np.broadcast_arrays(*coordinates))
        shape, targets = targets.shape[1:], targets.reshape(len(targets), -1)
        count = targets.shape[1]
        locate = partial(self._locate, *self._tree)
        if count > 4 * BUCKETS:
            locate = partial(self._locate_many, *self._buckets)
        pieces = list(in_parallel(locate, np.array_split(targets, 1 + count // PIECE, axis=1)))
        places, inside = (np.concatenate(own, axis=-1) for own in zip(*pieces, strict=True))
        return [own.reshape(shape) for own in places], inside.reshape(shape)

    @cached_property
    def _tree(self) -> tuple[Any, float]:
        """The survey's images, and the farthest that a point of the domain can be from them all."""
        from scipy.spatial import KDTree

        size, count = self.grid.shape[:2]
        places, images = self.grid.reshape(size, -1), self.images.reshape(size, -1)
        # From the middle of its cell, any point is reached by half a step along each axis.
        halves = np.zeros((2, size, places.shape[1]))
        for side, index in product((0, 1), range(size)):
            faces = places + (side - 0.5) / count * self.lengths * np.eye(size)[:, [index]]
            moved = self._at(self._position, faces.clip(self.low, self.high))
            halves[side, index] = np.linalg.norm(moved - images, axis=0)
        gap = BULGE * np.nan_to_num(halves, posinf=0).max(axis=0).sum(axis=0).max()
        return KDTree(images.T, 32, False), gap

    @cached_property
    def _buckets(self) -> tuple[Array, Array, Array]:
        """A grid over space: its corner, its spacing, and the nearest survey point to each node.

        That is -1 where no point of the domain can round to the node.
        """
        (tree, gap), size = self._tree, len(self.names)
        count, corner = max(2, round(BUCKETS ** (1 / size))), tree.mins - gap
        spacing = (tree.maxes + gap - corner) / (count - 1)
        nodes = corner + spacing * np.moveaxis(np.indices([count] * size), 0, -1)
        reach = gap + np.linalg.norm(spacing) / 2
        nearest = tree.query(nodes, distance_upper_bound=reach, workers=free_workers())[1]
        return corner[:, None], spacing[:, None], np.where(nearest < tree.n, nearest, -1)

    def _locate_many(
        self, corner: Array, spacing: Array, nearest: Array, targets: Array
    ) -> tuple[Array, Array]:
        """Look the starts up in a table, and search the tree only for the points that then fail."""
        nodes = np.nan_to_num((targets - corner) / spacing, False).clip(0, len(nearest) - 1)
        starts = nearest[tuple(np.rint(nodes).astype(int))]
        near = np.flatnonzero((starts >= 0) & np.isfinite(targets).all(axis=0))
        places = self.grid.reshape(len(targets), -1).take(starts, 1)
        inside = np.zeros(len(starts), bool)
        places[:, near], distances = self._newton(places.take(near, 1), targets.take(near, 1))
        inside[near] = distances <= self.slack
        rest = near[~inside[near]]
        places[:, rest], inside[rest] = self._locate(*self._tree, targets[:, rest])
        return places, inside

    def _locate(self, tree: Any, gap: float, targets: Array) -> tuple[Array, Array]:
        """Start from the nearest survey points in turn: the very nearest may lie across a slit."""
        starts = self.grid.reshape(len(targets), -1)
        places, inside = starts[:, :1].repeat(targets.shape[1], 1), np.zeros(targets.shape[1], bool)
        open_ = np.flatnonzero(np.isfinite(targets).all(axis=0))
        for ranks in STARTS:
            found = tree.query(targets[:, open_].T, ranks, distance_upper_bound=gap)[1]
            for rank, nearest in enumerate(found.T):
                fresh = (nearest < tree.n) & ~inside[open_]
                own, start = open_[fresh], starts[:, nearest[fresh]]
                if ranks[rank] > 1:
                    # From beside the place where it failed, Newton's method would fail again.
                    far = self._turns(start, places[:, own]) > 0.2
                    own, start = own[far], start[:, far]
                if own.size:
                    places[:, own], distances = self._newton(start, targets[:, own])
                    inside[own] = distances <= self.slack
            open_ = open_[~inside[open_] & (found[:, 0] < tree.n)]
        return places, inside

    def _turns(self, ones: Array, others: Array) -> Array:
        """How far apart places are, as the largest share of an axis."""
        turns = np.abs(ones - others) / self.lengths
        turns[self.wraps] = np.minimum(turns, 1 - turns)[self.wraps]
        return turns.max(axis=0)

    def _newton(self, places: Array, targets: Array) -> tuple[Array, Array]:
        """Newton's method, kept within the box. Returns the best places and their distances."""
        size, count = places.shape
        found, distances = np.empty((size, count)), np.empty(count)
        active: Array = np.arange(count)
        chances: Array = np.full(count, 4, np.int8)
        best, least = places, np.full(count, np.inf)
        for step in range(NEWTON_STEPS):
            misses = targets - self._at(self._position, places)
            miss = np.abs(misses).max(axis=0)
            # A point outside the domain comes to rest on its boundary.
            chances -= ~(miss < 0.9 * least)
            best, least = np.where(miss < least, places, best), np.fmin(miss, least)
            is_going = (miss > self.noise) & (chances > 0) & (step < NEWTON_STEPS - 1)
            if not is_going.all():
                done, going = np.flatnonzero(~is_going), np.flatnonzero(is_going)
                found[:, active[done]], distances[active[done]] = best.take(done, 1), least[done]
                active, chances, best, least, places, targets, misses = (
                    own.take(going, -1)
                    for own in (active, chances, best, least, places, targets, misses)
                )
            if not active.size:
                break
            # On a collapsed side the inverse is infinite, but just beside it, it shows the way.
            beside = places.clip(self.low + 1e-9 * self.lengths, self.high - 1e-9 * self.lengths)
            inverses = self._at(self._inverse, beside)
            inverses[~np.isfinite(inverses)] = 0
            steps = np.einsum("aip,ip->ap", inverses.reshape(size, size, -1), misses)
            places = places + steps.clip(-self.lengths / 4, self.lengths / 4)
            for index in np.flatnonzero(self.wraps):
                turns = np.floor((places[index] - self.low[index]) / self.lengths[index])
                places[index] -= turns * self.lengths[index]
            places = places.clip(self.low, self.high)
        return found, distances

    def overlap(self) -> tuple[Array, Array] | None:
        """Two places with one image, if the map covers some part of space twice.

        Where the Jacobian keeps its sign, an overlap reaches the boundary. So points just inside
        the sides are sought again, from the nearest survey point in each block of the box.
        """
        size, count = len(self.names), self.grid.shape[1]
        shares = np.random.default_rng(0).uniform(0.01, 0.99, (size, size, 2, 64))
        shares[range(size), range(size)] = [[OVERLAP], [1 - OVERLAP]]
        origins = self.low + self.lengths * shares.reshape(size, -1)
        targets, starts = self._at(self._position, origins), []
        stride = max(1, round(count / 1024 ** (1 / size)))
        runs = [slice(run.start, run.stop, stride) for run in split(count, max(2, 6 - size))]
        for block in product([slice(None)], *[runs] * size):
            images = self.images[block].reshape(size, 1, -1)
            nearest = np.square(images - targets[..., None]).sum(axis=0).argmin(axis=1)
            starts.append(self.grid[block].reshape(size, -1)[:, nearest])
        origins, targets = np.tile(origins, len(starts)), np.tile(targets, len(starts))
        places, distances = self._newton(np.hstack(starts), targets)
        same = np.flatnonzero(distances <= 16 * self.noise)
        origins, places, targets = origins[:, same], places[:, same], targets[:, same]
        # Beside a collapsed side whole rows of places look alike, and then so do those between.
        between = self._at(self._position, origins + 0.382 * (places - origins))
        apart = np.abs(between - targets).max(axis=0) > 1e-6 * self.reach
        twice = np.flatnonzero(apart & (self._turns(places, origins) > 1e-3))
        return (origins[:, twice[0]], places[:, twice[0]]) if twice.size else None
