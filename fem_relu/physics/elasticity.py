"""Linear elasticity: density u_tt - div(2 mu e + lambda trace(e) I) = force, e = sym grad u."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from math import pi
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import TRIAL, Argument, Form, Measure, dx, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import (
    angles,
    div,
    dot,
    dt,
    grad,
    inner,
    regular_on_axis,
    sym,
    tensor,
    trace,
)
from fem_relu.assembly.terms import at_midpoints
from fem_relu.expressions import (
    ZERO,
    Expression,
    Points,
    call,
    derivative,
    evaluate,
    substitute,
    symbol,
    walk,
    where,
)
from fem_relu.physics.model import Model
from fem_relu.solvers.rigid import rigid_kernel

UNBALANCED = (
    "boundary: {place} is free to move, and the forces or moments on it do not balance: they "
    "leave {share} of their size over; hold it with a value, or balance the loads"
)
LOCK_FREE_POISSON = 0.35
"""Up to this ratio, cells of degree 1 bend freely enough under exact integration."""
STIFF_POISSON = 0.495
"""Past this ratio, higher degrees too need finer grids."""


@dataclass
class Elasticity:
    """An isotropic body. With `plane_stress`, it is free of stress across the missing axes."""

    domain: Domain
    young: Expression
    poisson: Expression
    plane_stress: bool = False
    force: Any = 0
    density: Expression = ZERO

    def __post_init__(self) -> None:
        self.shear = self.young / (2 * (1 + self.poisson))
        self.lame = self._lame(self.poisson)

    def _lame(self, poisson: Expression) -> Expression:
        """Lambda, once the strains across the missing axes are eliminated."""
        stressed = self.domain.dimension + angles(self.domain) if self.plane_stress else 3
        return self.shear * (2 * poisson / (1 - (stressed - 1) * poisson))

    def strain(self, u: Array) -> Array:
        return sym(grad(u, self.domain))

    def stress(self, strain: Array) -> Array:
        return tensor(2 * self.shear * strain + self.lame * trace(strain) * np.eye(len(strain)))

    def left_side(self, u: Array, acceleration: Array) -> Array:
        """The strong form, from which a force is manufactured."""
        return acceleration * self.density - div(self.stress(self.strain(u)), self.domain)

    def in_space(self, u: Array) -> tuple[Array, Array]:
        """The 3 x 3 strain and stress: along the axes, then round them, then across the rest."""
        own = regular_on_axis(self.strain(u), self.domain)
        strain, stress = tensor(np.zeros((2, 3, 3)))
        inside = np.s_[: len(own), : len(own)]
        strain[inside], stress[inside] = own, self.stress(own)
        for index in range(len(own), 3):
            if self.plane_stress:
                strain[index, index] = -self.lame * trace(own) / (2 * self.shear)
            else:
                stress[index, index] = self.lame * trace(own)
        return strain, stress

    def model(
        self, mesh: Mesh, fixed: Sequence[Fixed], loads: Sequence[tuple[Array, Measure]]
    ) -> Model:
        u, v = unknowns(self.domain, self.domain.dimension)
        relieved = mesh.space.degree == 1 and self._exceeds(mesh, LOCK_FREE_POISSON)
        lame = self._lame(call("min", self.poisson, LOCK_FREE_POISSON)) if relieved else self.lame
        energy = 2 * self.shear * inner(self.strain(u), self.strain(v)) + lame * div(u) * div(v)
        form: Form = (energy + dot(self.density * dt(u, 2) - self.force, v)) * dx
        form -= sum(dot(load, v) * measure for load, measure in loads)
        model = Model(form, list(fixed), find_kernel=partial(rigid_kernel, message=UNBALANCED))
        if relieved:
            # Linear cells cannot bend and keep their volume everywhere, but they can on the whole.
            volume = self.domain.volume
            size = _cell_mean(volume, mesh)
            swelling, tested = (_cell_mean(volume * div(w), mesh) / size for w in (u, v))
            excess = (self.lame - lame) * (size / volume)
            model.form += excess * swelling * tested * dx(midpoints=True)
            pressure = self.lame * trace(regular_on_axis(self.strain(u), self.domain))
            model.recovered = {pressure: self.lame * at_midpoints(swelling, mesh)}
            model.notes.append(
                "The material is hard to compress, so its change of volume is averaged over "
                "each cell, which keeps degree 1 from locking."
            )
        elif self._exceeds(mesh, STIFF_POISSON):
            model.notes.append(
                "The material is nearly incompressible, which makes a coarse grid too stiff at "
                "degree 2 and up; compare with a finer grid, or with degree 1, which does not lock."
            )
        return model

    def _exceeds(self, mesh: Mesh, poisson: float) -> bool:
        """Whether the material resists a change of volume more than at this ratio, anywhere."""
        if self.plane_stress:
            return False
        if TRIAL in self.poisson.names:
            return True
        points = Points({"t": np.zeros(()), **mesh.survey()})
        return bool((evaluate(where(mesh.inside, self.poisson, 0), points) > poisson).any())


def _cell_mean(f: Expression, mesh: Mesh) -> Expression:
    """f + sum of h^2 f'' / 24 over the axes, whose value at a cell's middle is the mean of f.

    The middle alone would miss the growth of the radius across a cell, and beside the axis a
    uniform pressure would then be out of balance.
    """
    mean = f
    for index, name in enumerate(mesh.space.names):
        axis = symbol(name)
        mean += mesh.width(index) ** 2 / 24 * derivative(derivative(f, axis), axis)
    # At degree 1 the functions are straight along each axis.
    curved = [a for a in walk(mean) if isinstance(a, Argument) and max(a.slot.orders) > 1]
    return substitute(mean, dict.fromkeys(curved, ZERO))


def von_mises(stress: Array) -> Expression:
    """sqrt(3/2 s : s), where s is the stress less its mean."""
    deviator = stress - trace(stress) / 3 * np.eye(3)
    return call("sqrt", 1.5 * inner(deviator, deviator))


def principal_stresses(stress: Array) -> list[Expression]:
    """The eigenvalues from the largest down, by the trigonometric roots of their cubic."""
    mean, size = trace(stress) / 3, von_mises(stress)
    unit = (stress - mean * np.eye(3)) / where(size > 0, size, 1)
    cosine = call("max", -1, call("min", 1, 4.5 * inner(dot(unit, unit), unit)))
    thirds = [(call("acos", cosine) - 2 * pi * turn) / 3 for turn in range(3)]
    return [mean + 2 / 3 * size * call("cos", third) for third in thirds]
