"""Tensor-product Gauss quadrature, cut into tiles so that memory follows the unknowns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from itertools import product
from math import ceil, prod
from typing import Any

import numpy as np

from fem_relu.arrays import Array, Matrix, Sparse
from fem_relu.basis import Axis, Space
from fem_relu.basis.tensor import apply_sum, banded, from_rows, open_grid
from fem_relu.expressions import Expression, Leaf, Points, Symbol, walk
from fem_relu.expressions.jumps import SAME_PLACE, distinct
from fem_relu.parallel import split

TILE_POINTS = 2**18
"""Enough that the calls for a tile cost little, while its arrays stay in the shared cache."""
CHEAP_POINTS = 2**16
"""Up to this many points, two more in each cell cost nothing and help on coarse grids."""
SHORT_AXIS = 4096

_gauss = cache(np.polynomial.legendre.leggauss)


@dataclass(frozen=True)
class Region:
    """Along each axis, either all of it (None) or some positions: a volume, faces or a point."""

    planes: tuple[tuple[float, ...] | None, ...]
    side: int = 0
    """For faces, the sign of the outward normal."""

    @property
    def is_volume(self) -> bool:
        return all(positions is None for positions in self.planes)


@dataclass(eq=False)
class Rule:
    """A quadrature rule on one axis.

    Each stretch of a cell has `count` points. Coefficients are read at `samples`, each of which
    serves `group` points in a row: a whole stretch, where the coefficient is constant on it.
    """

    axis: Axis
    cells: Array
    offsets: Array
    weights: Array
    samples: Array
    count: int = 1
    group: int = 1
    side: int = 0
    _matrices: dict[Any, Matrix] = field(default_factory=dict)

    @classmethod
    def gauss(cls, axis: Axis, edges: Array, count: int, stepwise: bool = False) -> Rule:
        """`count` points between each two edges, which include the knots."""
        if edges is axis.knots and axis.cells <= SHORT_AXIS:
            return _on_knots(axis, count, stepwise)
        nodes, weights = _gauss(count)
        half = np.diff(edges)[:, None] / 2
        cells = np.searchsorted(axis.knots[1:-1], edges[:-1], "right")
        offsets = (edges[:-1] - axis.knots[cells])[:, None] + half * (1 + nodes)
        samples = edges[:-1, None] + half * (1 if stepwise else 1 + nodes)
        return cls(
            axis,
            np.repeat(cells, count),
            offsets.ravel(),
            (half * weights).ravel(),
            samples.ravel(),
            count,
            group=count if stepwise else 1,
        )

    @classmethod
    def at(cls, axis: Axis, positions: Sequence[float], side: int) -> Rule:
        samples = np.array(positions)
        return cls(axis, *axis.locate(samples, side), np.ones(len(samples)), samples, side=side)

    def part(self, samples: slice) -> Rule:
        if samples.stop - samples.start == len(self.samples):
            return self
        points = slice(samples.start * self.group, samples.stop * self.group)
        cells, offsets, weights = self.cells[points], self.offsets[points], self.weights[points]
        places = self.samples[samples]
        return Rule(self.axis, cells, offsets, weights, places, self.group, self.group, self.side)

    @cached_property
    def window(self) -> slice:
        return self.axis.window(self.cells)

    @property
    def sample_weights(self) -> Array:
        return self.weights.reshape(-1, self.group).sum(axis=1)

    def _remembered(self, key: Any, build: Callable[[], Matrix]) -> Matrix:
        if key not in self._matrices:
            self._matrices[key] = build()
        return self._matrices[key]

    def _values(self, order: int) -> Array:
        return self._remembered(
            ("values", order), lambda: self.axis.local_values(self.cells, self.offsets, order)
        )

    def basis(self, order: int) -> Matrix:
        """B[p, i], a derivative of the window's function i at point p."""
        return self._remembered(
            ("basis", order), lambda: self.axis.local_matrix(self.cells, self.offsets, order)
        )

    def _weighted(self, values: Array, rows: Array, height: int) -> Matrix:
        """Sum w[p] values[p, e] into p's column, with `height` rows for each function.

        `rows` count from those of the first function that is alive at p.
        """
        first = self.axis.first[self.cells[:: self.group], None] - self.window.start
        entries = self.weights[:, None] * values
        if self.group > 1:
            entries = entries.reshape(len(first), self.group, -1).sum(axis=1)
        size = height * (self.window.stop - self.window.start)
        return banded(entries, height * first + rows, size, np.ptp(self.cells) + 1).T

    def moments(self, order: int) -> Matrix:
        """The matrix that takes samples of f to the integrals of f B_i over the window."""
        local = np.arange(self.axis.degree + 1)
        return self._remembered(
            ("moments", order), lambda: self._weighted(self._values(order), local, 1)
        )

    def pairs(self, test: int, trial: int, mirrored: bool) -> Matrix:
        """The matrix that takes samples of f to the integrals of f B_i B_j, in rows (i, j - i).

        If `mirrored`, the pairs with j < i are left out.
        """

        def build() -> Matrix:
            degree = self.axis.degree
            lowest = 0 if mirrored else -degree
            i, j = np.triu_indices(degree + 1, lowest)
            values = self._values(test)[:, i] * self._values(trial)[:, j]
            height = degree + 1 - lowest
            return self._weighted(values, height * i + j - i - lowest, height)

        return self._remembered(("pairs", test, trial, mirrored), build)

    def squares(self, test: int, trial: int) -> Matrix:
        """The matrix that takes samples of f to the integrals of f B_i B_i."""
        local, values = np.arange(self.axis.degree + 1), self._values
        return self._remembered(
            ("squares", test, trial), lambda: self._weighted(values(test) * values(trial), local, 1)
        )

    @cached_property
    def _functions(self) -> Array:
        """The functions that are alive on each stretch."""
        first = self.axis.first[self.cells[:: self.count], None]
        return (first + np.arange(self.axis.degree + 1)) % self.axis.size

    def _by_stretch(self, order: int) -> Array:
        """B[i, stretch, point]."""
        return self._values(order).T.reshape(self.axis.degree + 1, -1, self.count)

    def load(self, coefficient: Array, order: int) -> Array:
        """The integrals of f B_i for every function of the axis."""
        weights = (coefficient * self.weights).reshape(-1, self.count)
        local = np.einsum("isp,sp->si", self._by_stretch(order), weights)
        return np.bincount(self._functions.ravel(), local.ravel(), self.axis.size)

    def matrix(self, coefficient: Array, test: int, trial: int) -> Sparse:
        """The integrals of f B_i B_j, with the given derivatives, for every pair of functions."""
        if len(coefficient) > 1:
            return self._matrix(coefficient, test, trial)
        unit = self._remembered((test, trial), lambda: self._matrix(np.ones(1), test, trial))
        return unit if coefficient[0] == 1 else coefficient[0] * unit

    def _matrix(self, coefficient: Array, test: int, trial: int) -> Sparse:
        degree, size = self.axis.degree, self.axis.size
        weighted = self._by_stretch(test) * (coefficient * self.weights).reshape(-1, self.count)
        local = weighted.transpose(1, 0, 2) @ self._by_stretch(trial).transpose(1, 2, 0)
        reach, width = np.arange(degree + 1), 2 * degree + 1
        places = width * self._functions[:, :, None] + (degree + reach - reach[:, None])
        bands = np.bincount(places.ravel(), local.ravel(), size * width).reshape(size, width)
        columns = (np.arange(size)[:, None] + np.arange(-degree, degree + 1)) % size
        matrix = from_rows(bands, columns, size)
        matrix.eliminate_zeros()
        matrix.sum_duplicates()
        return matrix

    def whole_basis(self, order: int) -> Sparse:
        """B[p, i] for every function of the axis."""
        return self._remembered(
            ("whole", order), lambda: self.axis.matrix_on_cells(self.cells, self.offsets, order)
        )


@lru_cache(16)
def _on_knots(axis: Axis, count: int, stepwise: bool) -> Rule:
    """The steps of a solve ask for the same rule, and so share the values of the functions."""
    return Rule.gauss(axis, axis.knots.copy(), count, stepwise)


@dataclass
class Quadrature:
    """The product of one rule for each axis."""

    rules: Sequence[Rule]

    @classmethod
    def for_coefficients(
        cls,
        space: Space,
        region: Region,
        coefficients: Sequence[Expression],
        extra: int = 0,
        grouped: bool = True,
        least: int = 0,
    ) -> Quadrature:
        """k + 1 + extra points a cell, with one sample a cell where the coefficients allow.

        Cells are cut into equal parts until there are at `least` that many points.
        """
        nodes = [node for node in walk(*coefficients) if isinstance(node, Symbol | Leaf)]
        edges = [integration_edges(axis, nodes) for axis in space]
        smooth = [node for node in nodes if not (isinstance(node, Leaf) and node.stepwise)]
        varying = frozenset().union(*(node.names for node in smooth))
        spanned = [index for index, planes in enumerate(region.planes) if planes is None]
        stretches = [(len(edges[i]) - 1) / space.axes[i].share for i in spanned]
        if round(prod(count * (space.degree + 3) for count in stretches)) <= CHEAP_POINTS:
            extra += 2
        if fine := [i for i in spanned if space.names[i] in varying]:
            points = prod(count * (space.degree + 1 + extra) for count in stretches)
            shares = np.arange(parts := ceil((least / points) ** (1 / len(fine)) - 1e-9)) / max(
                parts, 1
            )
            for i in fine if parts > 1 else []:
                inner = edges[i][:-1, None] + np.diff(edges[i])[:, None] * shares
                edges[i] = np.append(inner, edges[i][-1])
        return cls(
            [
                Rule.at(axis, planes, region.side)
                if planes is not None
                else Rule.gauss(
                    axis, cuts, axis.degree + 1 + extra, grouped and axis.name not in varying
                )
                for axis, cuts, planes in zip(space, edges, region.planes, strict=True)
            ]
        )

    @classmethod
    def for_factors(
        cls,
        space: Space,
        region: Region,
        coefficients: Sequence[Expression],
        extra: int = 0,
        least: int = 0,
    ) -> Quadrature:
        """Rules to be used one axis at a time, for coefficients that separate."""
        nodes = [node for node in walk(*coefficients) if isinstance(node, Symbol | Leaf)]
        return cls(
            [
                cls.for_coefficients(
                    Space([axis]), Region((planes,), region.side), nodes, extra, False, least
                ).rules[0]
                for axis, planes in zip(space, region.planes, strict=True)
            ]
        )

    @property
    def samples(self) -> dict[str, Array]:
        return {rule.axis.name: rule.samples for rule in self.rules}

    @property
    def points(self) -> Points:
        grid = open_grid([rule.samples for rule in self.rules])
        sides = {rule.axis.name: rule.side for rule in self.rules}
        return Points(dict(zip(sides, grid, strict=True)), sides)

    @property
    def window(self) -> tuple[slice, ...]:
        return tuple(rule.window for rule in self.rules)

    def moments(self, fluxes: Iterable[tuple[Sequence[int], Array]]) -> Array:
        """The integrals of sum f D^orders B_i over the window, from pairs (orders, f)."""
        return apply_sum(
            [(list(map(Rule.moments, self.rules, orders, strict=True)), f) for orders, f in fluxes]
        )

    def tiles(self) -> list[Quadrature]:
        """Smaller quadratures that add up to this one."""
        lengths = [len(rule.samples) for rule in self.rules]
        runs = tile_runs(lengths, TILE_POINTS // prod(rule.group for rule in self.rules))
        parts = [
            [rule.part(run) for run in own] for rule, own in zip(self.rules, runs, strict=True)
        ]
        return [Quadrature(rules) for rules in product(*parts)]


def tile_runs(lengths: Sequence[int], budget: int = TILE_POINTS) -> list[list[slice]]:
    """Runs along each axis whose products hold at most `budget` entries.

    Tiles are near cubes, which overlap least, but longer along the contiguous last axis.
    """
    parts = [1] * len(lengths)
    favour = [1] * (len(lengths) - 1) + [16]

    def run(index: int) -> int:
        return -(-lengths[index] // parts[index])

    while prod(map(run, range(len(parts)))) > max(budget, 1):
        parts[max(range(len(parts)), key=lambda index: (run(index) - 1) / favour[index])] += 1
    return [split(length, count) for length, count in zip(lengths, parts, strict=True)]


def integration_edges(axis: Axis, expressions: Sequence[Expression]) -> Array:
    """The knots, and the places between them where an image or another spline is cut."""
    leaves = [node for node in walk(*expressions) if isinstance(node, Leaf)]
    cuts = [leaf.cuts(axis.name) for leaf in leaves if axis.name in leaf.names]
    cuts = [positions for positions in cuts if positions is not axis.knots]
    if not cuts:
        return axis.knots
    gap = SAME_PLACE * axis.length
    more = distinct(np.concatenate(cuts), gap).clip(axis.start, axis.end)
    return np.union1d(axis.knots, more[np.abs(axis.knots[axis.nearest_knots(more)] - more) > gap])
