"""Kirchhoff plates: density u_tt - div div M = source, M = -D ((1 - nu) H + nu trace(H) I).

H is the Hessian of the deflection u, and D the rigidity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import Form, Measure, ds, dx, unknowns
from fem_relu.assembly.mesh import CUT, Mesh
from fem_relu.assembly.notation import div, dot, dt, hessian, inner, trace
from fem_relu.expressions import ZERO, Expression, call
from fem_relu.physics.model import Model
from fem_relu.solvers.rigid import rigid_kernel

UNBALANCED = (
    "boundary: {place} is free to move or tilt, and the forces or moments on it do not balance: "
    "they leave {share} of their size over; give it a support, or balance the loads"
)
SPRING = 1e6
"""How many times stiffer than one cell the springs under a simply supported cut edge are."""


@dataclass
class Plate:
    domain: Domain
    rigidity: Expression
    poisson: Expression
    source: Expression = ZERO
    density: Expression = ZERO

    def moments(self, curvature: Array) -> Array:
        isotropic = self.poisson * trace(curvature) * np.eye(len(curvature))
        return (curvature * (1 - self.poisson) + isotropic) * -self.rigidity

    def shear_force(self, u: Expression) -> Array:
        return div(self.moments(hessian(u, self.domain)), self.domain)

    def left_side(self, u: Expression, acceleration: Expression) -> Expression:
        """The strong form, from which a source is manufactured."""
        return self.density * acceleration - div(self.shear_force(u), self.domain)

    def model(
        self, mesh: Mesh, fixed: Sequence[Fixed], loads: Sequence[tuple[Expression, Measure]]
    ) -> Model:
        """Each of `fixed` names one side."""
        u, v = unknowns(self.domain)
        bending = -inner(self.moments(hessian(u)), hessian(v))
        form: Form = (bending + (self.density * dt(u, 2) - self.source) * v) * dx
        form -= sum(load * v * measure for load, measure in loads)
        # Two functions are alive on a cut, so no one coefficient holds the deflection alone.
        resting = [own for own in fixed if own.on == CUT and not own.clamped]
        for own in resting:
            form += self._spring(mesh) * (u - own.value) * v * ds(CUT, own.where)
        held = [own for own in fixed if own not in resting]
        return Model(form, held, find_kernel=partial(rigid_kernel, message=UNBALANCED))

    def _spring(self, mesh: Mesh) -> Expression:
        rows = zip(self.domain.map.inverse, mesh.space, strict=True)
        fineness = sum(dot(row, row) / axis.widths.min() ** 2 for row, axis in rows)
        return SPRING * self.rigidity * call("^", fineness, 1.5)
