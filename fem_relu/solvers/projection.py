"""Mass matrices, their inverse, and the projection of formulas onto the space."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Slot, dx
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import Rule
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.basis.tensor import outer, solve_along
from fem_relu.expressions import ONE, Constant, Expression, evaluate
from fem_relu.expressions.jumps import cut_at_jumps
from fem_relu.solvers.inverses.direct import factor_sparse
from fem_relu.solvers.krylov import conjugate_gradients
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import UnsuitableError

PATIENCE = 200


def plain_mass(system: System, weight: Expression = ONE) -> list[Term]:
    """The terms of the integral of weight u . v."""
    ((region, coefficient),) = dx.pieces(system.mesh, weight)
    slots = [Slot(index, (0,) * system.space.dimension) for index in range(system.components)]
    return [Term(coefficient, region, slot, slot) for slot in slots]


class MassSolver:
    """Solve M x = b on the free coefficients, by conjugate gradients.

    The preconditioner is the product of the axes' own mass matrices, scaled to the diagonal of M.
    """

    def __init__(self, mass: Operator, free: Array) -> None:
        self.mass, self.free = mass, free
        self._blocks = {}
        for component, (own, diagonal) in enumerate(zip(free, mass.diagonal(), strict=True)):
            others = [tuple(np.delete(range(own.ndim), index)) for index in range(own.ndim)]
            layers = [np.flatnonzero(own.any(axis=across)) for across in others]
            if not own.any():
                continue
            matrices = [
                Rule.gauss(axis, axis.knots, axis.degree + 1).matrix(np.ones(1), 0, 0)[kept][
                    :, kept
                ]
                for axis, kept in zip(mass.space, layers, strict=True)
            ]
            window = np.ix_(*layers)
            ratio = (
                outer([m.diagonal() for m in matrices]) / np.where(own, diagonal, np.inf)[window]
            )
            self._blocks[component] = window, np.sqrt(ratio), [factor_sparse(m) for m in matrices]

    def _smoothed(self, residual: Array) -> Array:
        correction = np.zeros(residual.shape)
        for component, (window, scale, solvers) in self._blocks.items():
            part = scale * residual[component][window]
            for index, solve in enumerate(solvers):
                part = solve_along(solve, part, index)
            correction[component][window] = scale * part
        return correction

    @cached_property
    def _general(self) -> LinearSolver:
        return LinearSolver(self.mass, self.free)

    def solve(self, load: Array, start: Array) -> Array:
        """The solution, from a `start` that holds the held values and a guess at the others."""
        residual = (load - self.mass @ start) * self.free
        if not (size := np.abs(residual).max()):
            return start
        try:
            if self.mass.is_symmetric:
                correction, _ = conjugate_gradients(
                    lambda x: (self.mass @ x) * self.free,
                    self._smoothed,
                    residual / size,
                    1e-13,
                    PATIENCE,
                )
                return start + size * correction
        except UnsuitableError:
            pass
        return self._general.solve(load, start)[0]


def project(
    system: System,
    formulas: Sequence[Expression],
    mass: Sequence[Term] = (),
    held: Array | None = None,
) -> Array:
    """The coefficients nearest to one formula for each component, in the norm of a `mass`.

    The integral of mass * u is then that of the formula, unless some values are `held`.
    """
    mesh, free = system.mesh, np.broadcast_to(system.mesh.active, system.shape)
    greville = mesh.grid(system.space.greville)
    start = np.stack([np.nan_to_num(evaluate(f, greville), posinf=0, neginf=0) for f in formulas])
    start *= free
    is_exact = all(isinstance(formula, Constant) for formula in formulas)
    if held is not None:
        is_exact &= np.array_equal(start[system.held], held[system.held])
        start, free = np.where(system.held, held, start), system.free
    if is_exact:
        return start
    mass = mass or plain_mass(system)
    cut = [cut_at_jumps(formula, mesh.domain.bounds) for formula in formulas]
    terms = [
        replace(term, coefficient=term.coefficient * cut[term.pair[1].component], trial=None)
        for term in mass
    ]
    load = assemble_load(system.space, terms, system.components)
    return MassSolver(Operator(mesh, mass, system.components), free).solve(load, start)
