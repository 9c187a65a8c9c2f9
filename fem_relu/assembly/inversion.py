"""From physical points back to the box, by Newton's method."""

from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions import Expression, Points, Program
from fem_relu.expressions.jumps import Box
from fem_relu.parallel import in_parallel, split

NEWTON_STEPS = 40
STARTS = ([1], [2, 3, 4, 6, 8, 16, 32])
"""The ranks, by distance, of the survey points to start from: first for all, then for the rest."""
SURVEY_POINTS = 2**14
PIECE = 2**14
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

    def _at(self, program: Program, places: Array) -> Array:
        values = program(Points(dict(zip(self.names, places, strict=True))))
        return np.stack([np.broadcast_to(own, places.shape[1:]) for own in values])

    def __call__(self, coordinates: Sequence[Array]) -> tuple[list[Array], Array]:
        """The box's coordinates of physical points, and whether each point is in the domain."""
        targets = np.stack(np.broadcast_arrays(*coordinates))
        shape, targets = targets.shape[1:], targets.reshape(len(targets), -1)
        tree, runs = self._tree, split(targets.shape[1], targets.shape[1] // PIECE)
        pieces = list(in_parallel(lambda run: self._locate(targets[:, run], *tree), runs))
        places, inside = (np.concatenate(own, axis=-1) for own in zip(*pieces, strict=True))
        return [own.reshape(shape) for own in places], inside.reshape(shape)

    @cached_property
    def _tree(self) -> tuple:
        """The survey's images, and the farthest that a point of the domain can be from them all."""
        from scipy.spatial import KDTree

        steps = (np.diff(self.images, axis=1 + index) for index in range(len(self.names)))
        gap = sum(np.linalg.norm(step, axis=0).max() for step in steps)
        return KDTree(self.images.reshape(len(self.names), -1).T, 32, False), gap

    def _locate(self, targets: Array, tree: Any, gap: float) -> tuple[Array, Array]:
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
                    inside[own] = distances <= max(INSIDE * self.reach, self.noise)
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
        best, distances, active = places.copy(), np.full(count, np.inf), np.arange(count)
        chances = np.full(count, 4)
        for _ in range(NEWTON_STEPS):
            misses = targets - self._at(self._position, places)
            found, before = np.abs(misses).max(axis=0), distances[active]
            better = found < before
            best[:, active[better]], distances[active[better]] = places[:, better], found[better]
            # A point outside the domain comes to rest on its boundary.
            chances = chances - ~(found < 0.9 * before)
            if not (going := np.flatnonzero((found > self.noise) & (chances > 0))).size:
                break
            active, chances = active[going], chances[going]
            places, targets, misses = (own.take(going, 1) for own in (places, targets, misses))
            # On a collapsed side the inverse is infinite, but just beside it, it shows the way.
            beside = places.clip(self.low + 1e-9 * self.lengths, self.high - 1e-9 * self.lengths)
            inverses = np.nan_to_num(self._at(self._inverse, beside), False, posinf=0, neginf=0)
            steps = np.einsum("aip,ip->ap", inverses.reshape(size, size, -1), misses)
            places = places + steps.clip(-self.lengths / 4, self.lengths / 4)
            low, lengths = self.low[self.wraps], self.lengths[self.wraps]
            places[self.wraps] = low + (places[self.wraps] - low) % lengths
            places = places.clip(self.low, self.high)
        return best, distances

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
