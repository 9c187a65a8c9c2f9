"""Robin conditions, also those whose h is so large that it stands for a held value."""

from dataclasses import dataclass

import numpy as np

from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import TRIAL, Measure, ds
from fem_relu.assembly.loads import integrate
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.terms import arguments
from fem_relu.expressions import ONE, ZERO, Expression, call, evaluate, substitute, where
from fem_relu.physics.diffusion import Diffusion

PENALTY = 1e8
"""The Biot number h L / k past which h (ambient - u) loses more to rounding than holding u does."""
GAP = 1e-3
"""A part of a side is held only if h is below this share of the limit on the rest."""


@dataclass(frozen=True)
class Transfer:
    """An inflow of h (ambient - u)."""

    h: Expression
    ambient: Expression

    def split(
        self, mesh: Mesh, physics: Diffusion, u: Expression, measure: Measure, in_time: bool
    ) -> tuple[list[Fixed], list[tuple[Expression, Measure]]]:
        """The part of a boundary that is as good as held, and the inflow through the rest."""
        h, on, drop = self.h, measure.on or (), self.ambient - u
        if TRIAL in h.names | self.ambient.names:
            return [], [(h * drop, measure)]
        limit = PENALTY * self._conductance(physics)
        is_large = (h > limit) & (limit > 0)
        # In series with the limit, h still holds u. That serves where holding is not clear-cut.
        capped = where(limit > 0, h / (1 + h / limit), h) * drop
        if in_time and "t" in is_large.names:
            return [], [(capped, measure)]

        def occurs(part: Expression) -> bool:
            return part is not ZERO and mesh.anywhere(integrate(mesh, [ONE], ds(on, part))[0] > 0)

        held, rest = measure.where & is_large, measure.where & ~is_large
        if not occurs(held):
            return [], [(h * drop, measure)]
        if occurs(rest & (h > GAP * limit)):
            return [], [(capped, measure)]
        return [Fixed(u, self.ambient, on, held)], [(h * drop, ds(on, rest))] * (rest is not ZERO)

    def _conductance(self, physics: Diffusion) -> Expression:
        """At least k / L + |velocity|, with L the smallest extent of the body."""
        domain = physics.domain
        points = domain.map.survey()
        length = min(np.ptp(evaluate(x, points)) for x in domain.physical.values())
        total = sum(np.atleast_2d(physics.diffusion).diagonal(), ZERO) / float(length)
        total += sum(map(abs, [] if physics.velocity is None else physics.velocity), ZERO)
        if not (trials := arguments([total], TRIAL)):
            return total
        # With u unknown this is a guess from two values, so it gets a wide margin.
        values = (self.ambient, abs(self.ambient) + 1)
        guesses = [abs(substitute(total, dict.fromkeys(trials, value))) for value in values]
        return 1e3 * call("max", *guesses)
