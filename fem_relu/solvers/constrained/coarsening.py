"""Coarser spline spaces inside a given one, with the Galerkin operators on them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import prod

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.basis import Axis, Space
from fem_relu.basis.tensor import from_rows, kronecker

LEAST_SHRINKING = 0.55
"""A coarser space has at most this share of the cells."""


class GalerkinOperator(Operator):
    """P^T A P: an operator known by its matrix alone."""

    def __init__(self, space: Space, matrix: Sparse, finer: Operator) -> None:
        self.space, self.matrix, self.components = space, matrix, finer.components
        self.shape, self.size = (finer.components, *space.shape), matrix.shape[0]
        self.neighbours, self.is_symmetric = finer.neighbours, finer.is_symmetric
        self.blocks = {}

    def __matmul__(self, vector: Array) -> Array:
        return (self.matrix @ vector.ravel()).reshape(vector.shape)

    def diagonal(self) -> Array:
        return self.matrix.diagonal().reshape(self.shape)

    def to_sparse(self) -> Sparse:
        return self.matrix


def refinement(coarse: Axis, fine: Axis) -> Sparse:
    """P, with which coefficients c on `coarse` and P c on `fine` are the same spline.

    Each fine coefficient is the spline's blossom at that function's inner knots (Oslo algorithm).
    """
    degree = fine.degree
    inner = np.lib.stride_tricks.sliding_window_view(fine.knot_vector[1:], degree)[: fine.size]
    inner = inner - inner[:, :1]
    cells, offsets = coarse.locate(fine.greville)
    arguments = (inner - inner.mean(axis=1, keepdims=True)).T + offsets
    around = coarse.first[cells] + np.arange(1, 2 * degree + 1)[:, None]
    knots = coarse.knot_vector[around] - coarse.knots[cells]
    values = np.ones((1, fine.size))
    for power, argument in enumerate(arguments, start=1):
        left, right = knots[degree - power : degree], knots[degree : degree + power]
        share = values / (right - left)
        values = np.pad(share * (right - argument), [(0, 1), (0, 0)])
        values[1:] += share * (argument - left)
    values[np.abs(values) < 1e-9] = 0
    columns = (coarse.first[cells, None] + np.arange(degree + 1)) % coarse.size
    matrix = from_rows((values / values.sum(axis=0)).T.copy(), columns, coarse.size)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def stiffnesses(operator: Operator, product: Callable[[Array], Array]) -> Array:
    """The mean diffusion along each axis, up to a factor, from the energy of a zigzag along it."""
    found = []
    for index, axis in enumerate(operator.space):
        signs = (1.0 - 2 * (np.arange(axis.size) % 2)).reshape(
            [-1 if other == index else 1 for other in range(operator.space.dimension)]
        )
        zigzag = np.broadcast_to(signs, operator.shape).flatten()
        energy = abs(np.einsum("i,i", zigzag, product(zigzag)))
        found.append(energy * axis.length / (1 / axis.widths).sum())
    return np.maximum(np.array(found) / (max(found) or 1), 1e-100)


def coarser_space(space: Space, stiffness: Sequence[float] | Array) -> Space | None:
    """The space with its narrowest cells merged in pairs, or None if there are none to merge.

    Widths count as the operator sees them, so stretched cells become square before they grow.
    """
    widths = [axis.widths / own**0.5 for axis, own in zip(space, stiffness, strict=True)]
    pairs = [own[: len(own) // 2 * 2].reshape(-1, 2).sum(axis=1) for own in widths]
    pairs = [own if len(own) > 1 else own[:0] for own in pairs]
    if not any(map(len, pairs)):
        return None
    limit = min(own.min(initial=np.inf) for own in pairs)
    while True:
        limit *= 1.5
        dropped = [2 * np.flatnonzero(own <= limit) + 1 for own in pairs]
        left = prod(cells - len(own) for cells, own in zip(space.cells, dropped, strict=True))
        if left <= LEAST_SHRINKING * prod(space.cells) or all(
            (own <= limit).all() for own in pairs
        ):
            kept = zip(space, dropped, strict=True)
            return Space([axis.changed(np.delete(axis.knots, own)) for axis, own in kept])


class Transfer:
    """The prolongation P of `components` fields, from a space to a finer one that holds it."""

    def __init__(self, coarse: Space, fine: Space, components: int) -> None:
        self.coarse, self.fine, self.components = coarse, fine, components
        self.factors = [refinement(*axes) for axes in zip(coarse, fine, strict=True)]
        self.all_factors = [np.eye(components)] * (components > 1) + self.factors

    @cached_property
    def matrix(self) -> Sparse:
        return kronecker(self.all_factors)

    @cached_property
    def _nearest(self) -> list[tuple[Array, Array]]:
        """For each axis, the fine function nearest to each coarse one, and the other way round."""
        found = []
        for factor in self.factors:
            entries = factor.tocoo()
            pair = []
            for own, other in (entries.coords[::-1], entries.coords):
                order = np.lexsort([-entries.data, own])
                pair.append(other[order[np.diff(own[order], prepend=-1) > 0]])
            found.append((pair[0], pair[1]))
        return found

    def sampled(self, values: Array) -> Array:
        """The fine value nearest to each coarse function.

        Where that is not finite a neighbour's stands in, so that a thin obstacle is not lost.
        """
        values = values.reshape(-1, *self.fine.shape)
        for index, (fine, coarse) in enumerate(self._nearest, start=1):
            taken = values.take(fine, index)
            for step in (-1, 1):
                if (missing := ~np.isfinite(taken)).any():
                    beside = (fine + step).clip(0, len(coarse) - 1)
                    beside = np.where(coarse[beside] == np.arange(len(fine)), beside, fine)
                    np.copyto(taken, values.take(beside, index), where=missing)
            values = taken
        return values.ravel()
