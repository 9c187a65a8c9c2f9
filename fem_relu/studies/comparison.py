"""Compare a solution with a better one: how far off it is, and in which cells of which axis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.loads import integrate
from fem_relu.assembly.quadrature import Quadrature, Rule, integration_edges
from fem_relu.basis import Axis, Space, Spline
from fem_relu.basis.tensor import outer, solve_along
from fem_relu.expressions import ZERO, Expression, Program, where
from fem_relu.parallel import in_parallel
from fem_relu.problem.result import Result
from fem_relu.studies.work import Work

CLUSTER = 0.02
"""Modes whose eigenvalues are this close may mix differently on another grid."""
MANY_CELLS = 50_000
"""Over this many, the errors of a two-point rule average out."""


def spare_modes(dimension: int) -> int:
    """How many more modes a reference needs, so that it does not cut a repeated one in two."""
    return {1: 1, 2: 3}.get(dimension, 5)


def modes_of(result: Result) -> list[list[Spline]]:
    """The components of each mode or, if this is no eigenproblem, of u."""
    if not result.eigenvalues:
        return [result.system.splines(result.answer.state[0])]
    modes = [result.answer.fields[f"mode_{n + 1}"] for n in range(len(result.eigenvalues))]
    return [[part.spline for part in (own if isinstance(own, list) else [own])] for own in modes]


def solution_of(result: Result) -> list[Spline]:
    return [part for mode in modes_of(result) for part in mode]


def counterpart(result: Result, reference: Result) -> list[Spline]:
    """What `solution_of(result)` should be, going by the reference.

    A mode has no sign of its own, and a repeated one no direction, so each is set against the
    nearest function in the reference's eigenspace.
    """
    if not result.eigenvalues:
        return solution_of(reference)
    values, better = np.array(reference.eigenvalues), modes_of(reference)
    nearest = []
    for value, mode in zip(values, modes_of(result), strict=False):
        gap = CLUSTER * abs(value) + 1e-9 * np.abs(values).max()
        basis = [better[index] for index in np.flatnonzero(abs(values - value) <= gap)]
        products = [
            sum((a * b for a, b in zip(one, other, strict=True)), ZERO)
            for one in [*basis, mode]
            for other in basis
        ]
        inner = np.reshape(integrate(reference.mesh, products, extra=0), (-1, len(basis)))
        weights = np.linalg.solve(inner[:-1], inner[-1])
        shapes = [[part.coefficients for part in own] for own in basis]
        nearest += reference.system.splines(np.tensordot(weights, shapes, 1))
    return nearest


@dataclass
class Comparison:
    """L2 norms over the part of the domain that both grids keep."""

    difference: float
    size: float
    variation: float
    """The norm of the solution less its median."""
    differences: list[Array]
    """For each axis and each of its cells, the difference in that layer of the grid."""
    unresolved: list[Array]
    """The same for the part of the reference that the cell is too wide to show."""
    better: list[Spline]
    work: Work

    def or_worse(self, other: Comparison, weight: float) -> Comparison:
        """With each error raised to `weight` times that of another time, where that is larger."""

        def larger(own: list[Array], others: list[Array]) -> list[Array]:
            return [np.maximum(a, weight * b) for a, b in zip(own, others, strict=True)]

        return replace(
            self,
            difference=max(self.difference, weight * other.difference),
            differences=larger(self.differences, other.differences),
            unresolved=larger(self.unresolved, other.unresolved),
            work=Work(self.work.once + other.work.once),
        )


def compare(result: Result, reference: Result, frames: int = 1) -> Comparison:
    """One of so many `frames` gets its share of the points."""
    coarse, fine = result.mesh, reference.mesh
    own, better = solution_of(result), counterpart(result, reference)
    levels = [float(np.median(part.coefficients[fine.active])) for part in better]
    squares = [
        _distance(better, own),
        _distance(better, [0] * len(better)),
        _distance(better, levels),
        *(
            _distance(better, [_coarsened(part, index, axis) for part in better])
            for index, axis in enumerate(coarse.space)
        ),
    ]
    inside = coarse.inside & fine.inside
    program = Program([where(inside, fine.domain.volume, 0), *squares])
    # An estimate needs two digits, so a few points between each two knots are enough.
    is_large = frames * prod(fine.space.cells) > MANY_CELLS
    points = 2 if is_large else fine.space.degree // 3 + 2
    rules = [
        Rule.gauss(axis, integration_edges(axis, [inside, *own]), points) for axis in fine.space
    ]
    work = Work(0.025 * len(squares) * len(better) * prod(len(rule.samples) for rule in rules))

    def sums(tile: Quadrature) -> list[Array]:
        volume, *values = program(tile.points)
        weights = volume * outer([rule.weights for rule in tile.rules])
        difference, size, variation, *unresolved = (weights * own for own in values)
        found = [np.array([own.sum() for own in (difference, size, variation)])]
        for index, (axis, rule) in enumerate(zip(coarse.space, tile.rules, strict=True)):
            others = tuple(other for other in range(weights.ndim) if other != index)
            layers = [own.sum(axis=others) for own in (difference, unresolved[index])]
            cells = axis.locate(rule.samples)[0]
            found.append(np.array([np.bincount(cells, own, axis.cells) for own in layers]))
        return found

    tiles = in_parallel(sums, Quadrature(rules).tiles())
    totals, *by_axis = (np.sqrt(sum(parts)) for parts in zip(*tiles, strict=True))
    difference, size, variation = totals.tolist()
    differences, unresolved = map(list, zip(*by_axis, strict=True))
    return Comparison(difference, size, variation, differences, unresolved, better, work)


def _distance(splines: Sequence[Spline], others: Sequence[Spline | float]) -> Expression:
    return sum(((a - b) ** 2 for a, b in zip(splines, others, strict=True)), ZERO)


def _coarsened(spline: Spline, index: int, axis: Axis) -> Spline:
    """The interpolant along one axis alone. No error crosses a break, where it takes the value."""
    axes = list(spline.space.axes)
    sampling, axes[index] = axes[index].matrix(axis.greville), axis
    coefficients = solve_along(
        lambda columns: axis.interpolate(sampling @ columns), spline.coefficients, index
    )
    return Spline(Space(axes), coefficients)
