"""inertia u_tt + capacity u_t - div(diffusion grad u) + velocity . grad u + reaction u = source."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import Form, Measure, dx, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import div, dot, grad
from fem_relu.expressions import ONE, ZERO, Expression, call, evaluate, where
from fem_relu.physics.model import Model


@dataclass
class Diffusion:
    domain: Domain
    diffusion: Any = ONE
    """An expression, or a matrix of them."""
    velocity: Array | None = None
    reaction: Expression = ZERO
    source: Expression = ZERO
    capacity: Expression = ZERO
    inertia: Expression = ZERO

    def conduction(self, u: Expression) -> Array:
        return dot(self.diffusion, grad(u, self.domain))

    def _lower_terms(self, u: Expression, rate: Expression, acceleration: Expression) -> Expression:
        convection = ZERO if self.velocity is None else dot(self.velocity, grad(u, self.domain))
        return self.inertia * acceleration + self.capacity * rate + convection + self.reaction * u

    def left_side(self, u: Expression, rate: Expression, acceleration: Expression) -> Expression:
        """The strong form, from which a source is manufactured."""
        return self._lower_terms(u, rate, acceleration) - div(self.conduction(u), self.domain)

    def model(
        self, mesh: Mesh, fixed: Sequence[Fixed], inflows: Sequence[tuple[Expression, Measure]]
    ) -> Model:
        u, v = unknowns(self.domain)
        state = (u, u.in_time(1), u.in_time(2))
        if np.ndim(self.diffusion):
            principal = dot(self.conduction(u), grad(v))
        else:
            principal = self.diffusion * dot(grad(u), grad(v))
        form: Form = (principal + (self._lower_terms(*state) - self.source) * v) * dx
        form -= sum(inflow * v * measure for inflow, measure in inflows)
        notes = []
        if (delay := self._streamline_delay(mesh)) is not None:
            residual = self.left_side(*state) - self.source
            form += delay * dot(self.velocity, grad(v)) * residual * dx
            notes.append("Convection is stabilised (SUPG) where it outruns diffusion in a cell.")
        return Model(form, list(fixed), list(inflows), self.conduction(u), notes=notes)

    def _streamline_delay(self, mesh: Mesh) -> Expression | None:
        """The weight of streamline upwinding, or None if the grid resolves the convection.

        With f the speed in cells per unit time and Pe = |b|^4 / (2 f b.Kb), linear elements take
        (coth Pe - 1/Pe) / (2 f), which is exact at the nodes in 1D. Degree k resolves Pe up to
        about k, and takes (1 - k/Pe) / (2 f) past that: any less lets a layer ring far upstream.
        It weighs the whole residual, so the order of convergence is kept.
        """
        if self.velocity is None or self.inertia is not ZERO:
            return None
        along_axes = dot(self.domain.map.inverse, self.velocity)
        steps = [speed / mesh.width(index) for index, speed in enumerate(along_axes)]
        frequency = call("sqrt", dot(steps, steps))
        speed_squared = dot(self.velocity, self.velocity)
        if np.ndim(self.diffusion):
            streamwise = dot(self.velocity, dot(self.diffusion, self.velocity)) / speed_squared
        else:
            streamwise = self.diffusion
        peclet, degree = speed_squared / (2 * frequency * streamwise), mesh.space.degree
        is_known = peclet.names <= set(mesh.space.names)
        outrun = mesh.inside * peclet > degree
        if is_known and not mesh.anywhere(evaluate(outrun, mesh.survey()).any()):
            return None
        if is_known and degree == 1:
            upwinding = where(peclet > 1e-2, 1 / call("tanh", peclet) - 1 / peclet, peclet / 3)
            return where(frequency > 0, upwinding / (2 * frequency), 0)
        return where(peclet > degree, (1 - degree / peclet) / (2 * frequency), 0)
