"""Null modes: the constants of pieces that nothing holds, such as an all-insulated body."""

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
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.pieces import label_pieces
from fem_relu.solvers.settings import Settings

UNBALANCED = (
    "equation.source: nothing holds u on {place}, so the sources and boundary fluxes there must "
    "add up to zero for a steady state to exist, but they leave {share} of their size over; "
    "add a value or robin condition, or balance them"
)


@dataclass
class Kernel:
    """A Z = 0 and L^T A = 0 on the free coefficients, with one sparse column for each mode.

    The solution is the one with W^T u = 0, where W = M Z are the `weights`. Holding the `pins`,
    one for each mode, makes the operator regular.
    """

    modes: Sparse
    left_modes: Sparse
    weights: Sparse
    pins: Array
    message: str = UNBALANCED
    uncertainty: float = 0.0
    """The relative error of the left modes, where they are only approximate."""
    is_exact: bool = True
    """If A Z is only near zero, the pins must be held, since their equations cannot be met too."""

    def _along(self, directions: Sparse, tests: Sparse, vector: Array) -> Array:
        """Remove from a vector the mix of `directions` that makes it orthogonal to `tests`."""
        from scipy.sparse.linalg import spsolve

        mix = spsolve((tests.T @ directions).tocsc(), tests.T @ vector.ravel())
        return vector - (directions @ np.atleast_1d(mix)).reshape(vector.shape)

    def consistent(self, load: Array) -> Array:
        """The load, less the uniform source that quadrature and rounding left over."""
        # Twice, because the first pass may cancel all of the load and leave its own rounding.
        once = self._along(self.weights, self.left_modes, load)
        return self._along(self.weights, self.left_modes, once)

    def centred(self, solution: Array) -> Array:
        """The solution of mean zero."""
        return self._along(self.modes, self.weights, solution)

    def require_balance(self, system: System, load: Array) -> None:
        """Refuse a load that is out of balance by more than its quadrature error."""
        sizes = (abs(self.left_modes).T @ np.abs(load).ravel()).clip(1e-300)
        shares = [self.left_modes.T @ load.ravel() / sizes]
        noise = 1e-9 + self.uncertainty
        if np.abs(shares[0]).max() <= noise:
            return
        shares += [self.left_modes.T @ system.load(extra=n).ravel() / sizes for n in (1, 2, 5)]
        # A load that cancels within each function's support has no size of its own to compare to.
        terms = [replace(term, coefficient=abs(term.coefficient)) for term in system.load_terms()]
        plain = [term for term in terms if not any(term.test.orders)]
        gross = (
            abs(self.left_modes).T @ assemble_load(system.space, plain, system.components).ravel()
        )
        excess = (
            np.abs(shares[-1]) - 3 * np.ptp(shares, axis=0) - noise * np.maximum(gross / sizes, 1)
        )
        if excess.max() > 0:
            place = "the boundary" if system.mesh.kept is None else "one piece of the domain"
            share = abs(shares[-1][excess.argmax()])
            raise InputError(self.message.format(place=place, share=f"{share:.3g}"))


def constant_kernel(system: System, operator: Operator) -> Kernel | None:
    """One mode for each component and piece with no held value and no term in u itself."""
    if system.mesh.kept is None and all(held.any() for held in system.held):
        return None
    labels, count = label_pieces(system.mesh)
    anchors = [
        Term(abs(term.coefficient) if term.coefficient.names else ONE, term.region, term.pair[1])
        for term in operator.terms
        if not any(term.pair[1].orders)
    ]
    anchored = system.held | (assemble_load(system.space, anchors, system.components) > 0)
    rows, columns, modes = [], [], 0
    for component, own in enumerate(anchored):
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
    order = np.lexsort([operator.diagonal().ravel()[row], column])
    pins = np.zeros(system.shape, bool)
    pins.ravel()[row[order[np.diff(column[order], append=modes) > 0]]] = True
    ones = as_modes(np.ones(len(row)))
    kernel = Kernel(ones, ones, as_modes(volumes), pins)
    if not operator.is_symmetric:
        # With convection, sources balance against the solution of the transposed problem.
        transposed = Operator(
            system.mesh, [t.transposed() for t in operator.terms], system.components
        )
        solver = LinearSolver(transposed, system.free & ~pins, Settings())
        start = ones.sum(axis=1).reshape(system.shape)
        left = solver.solve(np.zeros(system.shape), start)[0].ravel()[row]
        kernel.left_modes = as_modes(left)
        kernel.uncertainty = np.ptp(left) / np.abs(left).max() / min(system.space.cells) ** 2
    return kernel
