"""The bodies of a domain, and the affine motions of each that cost no energy."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.operator import Operator
from fem_relu.basis import Spline, apply
from fem_relu.expressions import ZERO, Expression, Points, Program, derivative, evaluate, symbol

NULL = 1e-10
"""A singular value is zero below this share of the largest."""


def null_space(rows: Array) -> Array:
    """An orthonormal basis, in columns, of what rows with entries of order 1 take to zero."""
    if not rows.any():
        return np.eye(rows.shape[1])
    _, values, vectors = np.linalg.svd(np.linalg.qr(rows, mode="r"))
    return vectors[np.count_nonzero(values > NULL * max(values[0], 1)) :].T


def simplest_basis(basis: Array, priority: Array | float = 1.0) -> Array:
    """Columns with the same span that are unit vectors on some rows, those of high `priority`."""
    from scipy.linalg import qr

    if not basis.size:
        return basis
    pivots = qr(basis.T * priority, mode="r", pivoting=True)[1][: basis.shape[1]]
    simple = np.linalg.solve(basis[pivots].T, basis.T).T
    return np.where(np.abs(simple) > NULL, simple, 0)


def free_gradients(operator: Operator) -> Array:
    """The matrices G for which the derivative terms vanish on u = G x, by sampling them.

    They are the rotations of a solid and the tilts of a plate. Diffusion has none.
    """
    mesh, domain = operator.mesh, operator.mesh.domain
    shape = (operator.components, domain.dimension)
    fluxes: dict[tuple, list[list[Expression]]] = {}
    for term in operator.terms:
        component, orders = term.pair[1]
        if not (term.region.is_volume and any(orders)):
            continue
        parts = fluxes.setdefault(term.test, [[] for _ in range(shape[0] * shape[1])])
        for index, slope in enumerate(domain.position):
            for name, order in zip(domain.names, orders, strict=True):
                for _ in range(order):
                    slope = derivative(slope, symbol(name))
            parts[component * shape[1] + index].append(term.coefficient * slope)
    points, rows = _some_points(mesh), [np.zeros((1, shape[0] * shape[1]))]
    for parts in fluxes.values():
        sums = [sum(own, ZERO) for own in parts]
        size = sum((abs(part) for own in parts for part in own), ZERO)
        *values, sizes = np.broadcast_arrays(*Program([*sums, size])(points))
        rows.append(np.stack(values, axis=1)[sizes > 0] / sizes[sizes > 0, None])
    return simplest_basis(null_space(np.vstack(rows))).T.reshape(-1, *shape)


def _some_points(mesh: Mesh, count: int = 32) -> Points:
    random = np.random.default_rng(0)
    if mesh.kept is None:
        cells = [random.integers(len(edges) - 1, size=count) for edges in mesh.edges.values()]
    else:
        chosen = random.choice(np.flatnonzero(mesh.kept), count)
        cells = list(np.unravel_index(chosen, mesh.kept.shape))
    lines = zip(mesh.edges.items(), cells, strict=True)
    return Points({name: random.uniform(x[own], x[own + 1]) for (name, x), own in lines})


class Positions:
    """The physical coordinates as splines. Each turn round a periodic axis adds its `drift`."""

    def __init__(self, mesh: Mesh) -> None:
        self.mesh, domain = mesh, mesh.domain
        program, self.steady = Program(list(domain.position)), domain.position
        self.drift = np.zeros((domain.dimension, domain.dimension))
        middle = {name: np.mean(ends) for name, ends in domain.bounds.items()}
        for index, axis in enumerate(mesh.space):
            if axis.periodic:
                ends = program(Points({**middle, axis.name: np.array([axis.start, axis.end])}))
                self.drift[index] = [own[-1] - own[0] for own in ends]
                self.steady = self.steady - self.drift[index] * (symbol(axis.name) / axis.length)

    @cached_property
    def _coefficients(self) -> list[Array]:
        """Of what is left of each coordinate without its drift, which is periodic."""
        space, points = self.mesh.space, self.mesh.grid(self.mesh.space.greville)
        return [space.interpolate(evaluate(own, points)) for own in self.steady]

    def of(self, unfolded: tuple[Array, ...]) -> Array:
        """The coefficients of some unfolded functions, one row for each."""
        space = self.mesh.space
        folded = tuple(own % size for own, size in zip(unfolded, space.shape, strict=True))
        rows = np.stack([own[folded] for own in self._coefficients], axis=1)
        for own, axis, drift in zip(unfolded, space, self.drift, strict=True):
            if axis.periodic:
                inner = axis.knot_vector[own[:, None] + np.arange(1, axis.degree + 1)]
                rows += np.outer(inner.mean(axis=1) / axis.length, drift)
        return rows

    def error(self) -> float:
        """How far the splines miss a curved map."""
        points = self.mesh.survey()
        return max(
            np.abs(evaluate(exact - Spline(self.mesh.space, own), points)).max()
            for exact, own in zip(self.steady, self._coefficients, strict=True)
        )


@dataclass(eq=False)
class Body:
    """Cells that share faces, and so move as one. Bodies that only touch form a hinge."""

    functions: Array
    """Flat indices. A function that the body meets on both sides of a seam comes twice."""
    positions: Array

    @cached_property
    def centre(self) -> Array:
        return (self.positions.max(axis=0) + self.positions.min(axis=0)) / 2

    @cached_property
    def size(self) -> float:
        return float(np.ptp(self.positions, axis=0).max())

    def motions(self, gradients: Array, positions: Array | None = None) -> Array:
        """[point, component, motion]: the shifts, and then G (x - centre) / size for each G."""
        offsets = ((self.positions if positions is None else positions) - self.centre) / self.size
        count = gradients.shape[1]
        shifts = np.broadcast_to(np.eye(count), (len(offsets), count, count))
        return np.concatenate([shifts, np.tensordot(offsets, gradients.T, 1)], axis=2)


def find_bodies(mesh: Mesh, positions: Positions) -> list[Body]:
    space = mesh.space

    def body(unfolded: tuple[Array, ...]) -> Body:
        functions = np.ravel_multi_index(unfolded, space.shape, mode="wrap")
        return Body(functions, positions.of(unfolded))

    if mesh.kept is None:
        return [body(np.nonzero(np.ones(space.unfolded_shape, bool)))]
    import scipy.ndimage

    labels = scipy.ndimage.label(mesh.kept)[0]
    firsts = [
        axis.first[axis.locate((edges[1:] + edges[:-1]) / 2)[0]]
        for axis, edges in zip(space, mesh.edges.values(), strict=True)
    ]
    bodies = []
    for label, window in enumerate(scipy.ndimage.find_objects(labels), start=1):
        lines = [first[run] for first, run in zip(firsts, window, strict=True)]
        spreads = []
        for first, axis in zip(lines, space, strict=True):
            steps = np.arange(first[0], first[-1] + axis.degree + 1)[:, None] - first
            spreads.append(((steps >= 0) & (steps <= axis.degree)).astype(np.float32))
        alive = np.nonzero(apply(spreads, (labels[window] == label).astype(np.float32)))
        bodies.append(body(tuple(own + first[0] for own, first in zip(alive, lines, strict=True))))
    return bodies
