"""Rigid modes: the shifts and turns that nothing prevents, of whole bodies and about hinges."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.forms import Slot, dx
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.expressions import ONE
from fem_relu.memory import require_memory
from fem_relu.solvers.bodies import (
    NULL,
    Body,
    Positions,
    find_bodies,
    free_gradients,
    null_space,
    simplest_basis,
)
from fem_relu.solvers.kernel import UNBALANCED, Kernel


class RigidKernel(Kernel):
    """Shifts are exact on any map, so forces must balance more closely than moments need to."""

    def require_balance(self, system: System, load: Array) -> None:
        modes = self.left_modes.tocsc()
        turns = np.add.reduceat(np.abs(modes.data - 1) > NULL, modes.indptr[:-1])
        if self.uncertainty and not turns.all():
            shifts = replace(self, left_modes=modes[:, np.flatnonzero(turns == 0)], uncertainty=0)
            shifts.require_balance(system, load)
        super().require_balance(system, load)


def rigid_kernel(system: System, operator: Operator, message: str = UNBALANCED) -> Kernel | None:
    """The motions of the bodies that agree where they touch, and that no value or spring resists.

    Each body has a few amplitudes, so this is the null space of a small matrix.
    """
    gradients, positions = free_gradients(operator), Positions(system.mesh)
    held = system.held.reshape(system.components, -1).T.copy()
    bodies = _loose(find_bodies(system.mesh, positions), gradients, held)
    if not bodies:
        return None
    motions = [body.motions(gradients) for body in bodies]
    copies = _stacked(motions)
    # The coefficient that each row of `copies` is a value of, and the first row for each.
    owners = np.concatenate([body.functions for body in bodies])[:, None]
    owners = (owners + system.space.size * np.arange(system.components)).ravel()
    distinct, firsts, among = np.unique(owners, return_index=True, return_inverse=True)
    pick = scipy.sparse.csr_array(
        (np.ones(len(firsts)), (distinct, firsts)), (operator.size, len(owners))
    )
    is_held, later = held.T.ravel(), np.flatnonzero(firsts[among] != np.arange(len(owners)))
    rules = [
        copies[later] - copies[firsts[among[later]]],
        copies[np.flatnonzero(is_held[owners])],
        _springs(operator, system.free) @ pick @ copies,
    ]
    amplitudes = _allowed(scipy.sparse.vstack(rules, format="csr"), bodies)
    if not amplitudes.shape[1]:
        return None
    modes = (pick @ copies @ amplitudes).tocsr()
    modes.data[np.abs(modes.data) < NULL] = 0
    modes.eliminate_zeros()
    weights = pick @ _stacked(_moments(system, bodies, gradients, positions)) @ amplitudes
    pins = np.zeros(system.shape, bool)
    pins.ravel()[_pins(modes, motions, owners, operator.diagonal().ravel())] = True
    kernel = RigidKernel(modes.tocsc(), modes.tocsc(), weights.tocsc(), pins, message)
    turns = amplitudes.tocoo().row % motions[0].shape[2] >= system.components
    if not turns.any() or system.mesh.domain.map.is_identity:
        return kernel
    # Under a curved map a turn is no spline, so the mode is only as good as its interpolant.
    error = positions.error() / min(body.size for body in bodies)
    return replace(kernel, uncertainty=error, is_exact=bool(error < 1e-14))


def _loose(bodies: list[Body], gradients: Array, held: Array) -> list[Body]:
    """The bodies that `held[function, component]` does not fix. Those that it does join it."""
    while True:
        loose = []
        for body in bodies:
            own = held[body.functions]
            some = own.any(axis=1)
            rows = body.motions(gradients, body.positions[some])[own[some]]
            if null_space(rows).size:
                loose.append(body)
            else:
                held[body.functions] = True
        if len(loose) in (0, len(bodies)):
            return loose
        bodies = loose


def _stacked(motions: Sequence[Array]) -> Sparse:
    """A row for each function and component of each body, and a column for each amplitude."""
    blocks = [own.reshape(-1, own.shape[2]) for own in motions]
    values, count = np.concatenate(blocks), blocks[0].shape[1]
    rows, columns = np.nonzero(values)
    starts = count * np.repeat(np.arange(len(blocks)), [len(block) for block in blocks])
    return scipy.sparse.csr_array(
        (values[rows, columns], (rows, starts[rows] + columns)), (len(values), count * len(blocks))
    )


def _springs(operator: Operator, free: Array) -> Sparse:
    """The `free` rows of the terms in u itself, each scaled to size 1."""
    terms = [term for term in operator.terms if not any(term.pair[1].orders)]
    matrix = Operator(operator.mesh, terms, operator.components).to_sparse()
    sizes = abs(matrix).sum(axis=1)
    rows = np.flatnonzero(sizes * free.ravel())
    return scipy.sparse.diags_array(1 / sizes[rows]) @ matrix[rows]


def _clusters(links: Sparse) -> list[Array]:
    """The groups of columns that share rows."""
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(abs(links).T @ abs(links), directed=False)[1]
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def _dense(matrix: Sparse, columns: Array) -> tuple[Array, Array]:
    """The rows that some columns of a CSC matrix reach, and the dense block there."""
    block = matrix[:, columns]
    rows = np.unique(block.indices)
    require_memory(40 * len(columns) * (len(rows) + len(columns)), "the hinges between loose parts")
    return rows, block[rows].toarray()


def _allowed(rules: Sparse, bodies: Sequence[Body]) -> Sparse:
    """A sparse basis of the amplitudes that the rules allow, in which large bodies seldom move."""
    rules, count = rules.tocsc(), rules.shape[1]
    priority = np.repeat([float(len(body.functions)) for body in bodies], count // len(bodies))
    reached = np.diff(rules.indptr) > 0
    order, blocks = [np.flatnonzero(~reached)], [scipy.sparse.eye_array(count - reached.sum())]
    for cluster in _clusters(rules):
        if reached[cluster[0]]:
            order.append(cluster)
            basis = null_space(_dense(rules, cluster)[1])
            blocks.append(scipy.sparse.coo_array(simplest_basis(basis, priority[cluster])))
    return scipy.sparse.block_diag(blocks, format="csr")[np.argsort(np.concatenate(order))]


def _moments(
    system: System, bodies: Sequence[Body], gradients: Array, positions: Positions
) -> list[Array]:
    """The integrals of each function times each motion, in the shape of `Body.motions`."""
    mesh, orders = system.mesh, (0,) * system.space.dimension
    terms = [
        Term(coefficient, region, Slot(index, orders))
        for index, factor in enumerate([ONE, *mesh.domain.position])
        for region, coefficient in dx.pieces(mesh, factor)
    ]
    volumes, *firsts = assemble_load(system.space, terms, len(terms)).reshape(len(terms), -1)
    drifts = np.abs(positions.drift).max(axis=0)
    moments, repeats = [], drifts > NULL * max(body.size for body in bodies)
    for body in bodies:
        own = volumes[body.functions, None]
        centroids = np.stack([first[body.functions] for first in firsts], axis=1) / own
        # Across a seam a function has no one centroid, and its own position will do.
        places = np.where(repeats, body.positions, centroids)
        moments.append(own[..., None] * body.motions(gradients, places))
    return moments


def _pins(modes: Sparse, motions: Sequence[Array], owners: Array, diagonal: Array) -> Array:
    """One coefficient for each mode: far apart, and where the material is stiff."""
    from scipy.linalg import qr

    def best(rows: Array, indices: Array) -> Array:
        weighted = rows.T * np.abs(diagonal[indices]) ** 0.25
        return indices[qr(weighted, mode="r", pivoting=True)[1][: rows.shape[1]]]

    blocks = [own.reshape(-1, own.shape[2]) for own in motions]
    indices = np.split(owners, np.cumsum([len(block) for block in blocks])[:-1])
    candidates = np.unique(np.concatenate(list(map(best, blocks, indices, strict=True))))
    values, pins = modes[candidates].tocsc(), []
    for cluster in _clusters(values):
        rows, block = _dense(values, cluster)
        pins.append(best(block, candidates[rows]))
    return np.concatenate(pins)
