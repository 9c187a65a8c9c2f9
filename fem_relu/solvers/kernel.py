"""Null modes: the constants of pieces that nothing holds, such as an all-insulated body."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.loads import assemble_load, basis_integrals
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.errors import InputError
from fem_relu.expressions import ONE
from fem_relu.solvers.layout import Layout
from fem_relu.solvers.pieces import label_pieces
from fem_relu.solvers.settings import Settings

UNBALANCED = (
    "equation.source: nothing holds u on {place}, so the sources and boundary fluxes there must "
    "add up to zero for a steady state to exist, but they leave {share} of their size over; "
    "add a value or robin condition, or balance them"
)


class NullModes(ABC):
    """A Z = 0 and L^T A = 0 on the free coefficients.

    The solution is the one with W^T u = 0, where W = M Z are the weights. Holding the `pins`,
    one for each mode, makes the operator regular.
    """

    pins: Array
    message = UNBALANCED
    uncertainty = 0.0
    """The relative error of the left modes, where they are only approximate."""
    is_exact = True
    """If A Z is only near zero, the pins must be held, since their equations cannot be met too."""

    @abstractmethod
    def centred(self, solution: Array) -> Array:
        """The solution of mean zero."""

    @abstractmethod
    def _balanced(self, load: Array) -> Array:
        """The load, less the mix of the weights that makes L^T of it zero."""

    @abstractmethod
    def _net(self, load: Array) -> Array:
        """L^T b"""

    @abstractmethod
    def _gross(self, load: Array) -> Array:
        """|L|^T |b|"""

    def _load(self, system: System, terms: Sequence[Term], extra: int = 0) -> Array:
        return assemble_load(system.space, terms, system.components, extra)

    def consistent(self, load: Array) -> Array:
        """The load, less the uniform source that quadrature and rounding left over."""
        # Twice, because the first pass may cancel all of the load and leave its own rounding.
        return self._balanced(self._balanced(load))

    def require_balance(self, system: System, load: Array) -> None:
        """Refuse a load that is out of balance by more than its quadrature error."""
        sizes, noise = self._gross(load).clip(1e-300), 1e-9 + self.uncertainty
        shares = [self._net(load) / sizes]
        if not system.mesh.anywhere((np.abs(shares[0]) > noise).any()):
            return
        terms = system.load_terms()
        shares += [self._net(self._load(system, terms, extra)) / sizes for extra in (1, 2, 5)]
        # A load that cancels within each function's support has no size of its own to compare to.
        plain = [
            replace(t, coefficient=abs(t.coefficient)) for t in terms if not any(t.test.orders)
        ]
        gross, left_over = self._gross(self._load(system, plain)), np.abs(shares[-1])
        allowed = 3 * np.ptp(shares, axis=0) + noise * np.maximum(gross / sizes, 1)
        if (over := left_over[left_over > allowed]).size:
            place = "the boundary" if system.mesh.kept is None else "one piece of the domain"
            raise InputError(self.message.format(place=place, share=f"{over.max():.3g}"))


@dataclass
class Kernel(NullModes):
    """Null modes as sparse matrices, with one column for each."""

    modes: Sparse
    left_modes: Sparse
    weights: Sparse
    pins: Array
    message: str = UNBALANCED
    uncertainty: float = 0.0
    is_exact: bool = True

    def _along(self, directions: Sparse, tests: Sparse, vector: Array) -> Array:
        """Remove from a vector the mix of `directions` that makes it orthogonal to `tests`."""
        from scipy.sparse.linalg import spsolve

        mix = spsolve((tests.T @ directions).tocsc(), tests.T @ vector.ravel())
        return vector - (directions @ np.atleast_1d(mix)).reshape(vector.shape)

    def centred(self, solution: Array) -> Array:
        return self._along(self.modes, self.weights, solution)

    def _balanced(self, load: Array) -> Array:
        return self._along(self.weights, self.left_modes, load)

    def _net(self, load: Array) -> Array:
        return self.left_modes.T @ load.ravel()

    def _gross(self, load: Array) -> Array:
        return abs(self.left_modes).T @ np.abs(load).ravel()


def anchored(layout: Layout, operator: Operator) -> Array:
    """The functions that are held, or that meet a term in u itself."""
    anchors = [
        Term(abs(term.coefficient) if term.coefficient.names else ONE, term.region, term.pair[1])
        for term in operator.terms
        if not any(term.pair[1].orders)
    ]
    return layout.held | (layout.load(anchors) > 0)


def transposed_modes(
    layout: Layout, operator: Operator, members: Array, pins: Array, cells: Sequence[int]
) -> tuple[Array, float]:
    """With convection, what sources balance against in place of constants; and its error."""
    transposed = layout.operator([term.transposed() for term in operator.terms])
    solver = layout.solver(transposed, layout.free & ~pins, Settings())
    left = solver.solve(np.zeros(members.shape), members.astype(float))[0]
    low, high = layout.range(left[members])
    return left, (high - low) / max(high, -low) / min(cells) ** 2


def constant_kernel(system: System, operator: Operator) -> Kernel | None:
    """One mode for each component and piece with no held value and no term in u itself."""
    if system.mesh.kept is None and all(held.any() for held in system.held):
        return None
    labels, count = label_pieces(system.mesh)
    layout, rows, columns, modes = Layout(system), [], [], 0
    for component, own in enumerate(anchored(layout, operator)):
        floating = np.append(np.ones(count, bool), False)
        floating[labels[own]] = False
        if floating.any():
            members = np.flatnonzero(floating[labels])
            rows.append(members + component * system.space.size)
            columns.append(modes + (np.cumsum(floating) - 1)[labels.ravel()[members]])
            modes += int(floating.sum())
    if not modes:
        return None
    row, column = np.concatenate(rows), np.concatenate(columns)

    def as_modes(values: Array) -> Sparse:
        return scipy.sparse.csc_array((values, (row, column)), (operator.size, modes))

    volumes = basis_integrals(system.mesh).ravel()[row % system.space.size]
    # Pin each mode where the diagonal is largest: in the best conductor, rounding does least harm.
    diagonal, peaks = operator.diagonal().ravel()[row], np.full(modes, -np.inf)
    np.maximum.at(peaks, column, diagonal)
    is_peak, places = diagonal == peaks[column], np.zeros(modes, int)
    np.maximum.at(places, column[is_peak], row[is_peak])
    pins = np.zeros(system.shape, bool)
    pins.ravel()[places] = True
    ones = as_modes(np.ones(len(row)))
    kernel = Kernel(ones, ones, as_modes(volumes), pins)
    if not operator.is_symmetric:
        members = ones.sum(axis=1).reshape(system.shape) > 0
        left, error = transposed_modes(layout, operator, members, pins, system.space.cells)
        kernel.left_modes, kernel.uncertainty = as_modes(left.ravel()[row]), error
    return kernel
