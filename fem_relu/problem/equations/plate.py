"""Read the equation of a Kirchhoff plate or, on one axis, of an Euler-Bernoulli beam."""

from typing import Any

from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import unknowns
from fem_relu.assembly.mesh import CUT, Mesh
from fem_relu.assembly.notation import angles, hessian, inner, regular_on_axis
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression
from fem_relu.expressions.jumps import may_jump
from fem_relu.physics.model import Model
from fem_relu.physics.plate import Plate
from fem_relu.problem.boundaries import read_condition, resolve
from fem_relu.problem.equations import rate, read_exact, read_source, refuse_idle_keys
from fem_relu.problem.equations.points import read_point_loads, require_loads_inside
from fem_relu.problem.equations.solid import (
    Material,
    entries_by_name,
)
from fem_relu.problem.scope import Scope

KEYS = ("rigidity", "poisson", "source", "density")


class PlateEquation:
    continuity = 1

    def __init__(self, scope: Scope) -> None:
        refuse_idle_keys(scope, KEYS, ("support", "value", "traction"))
        self.scope, self.domain, tables = scope, scope.domain, scope.problem.tables
        self._require_fit_domain()
        self.unknown = unknowns(self.domain)[0]
        scope.provide({"u": self.unknown})
        self.exact = read_exact(scope)
        self.material = material = Material(scope, "rigidity")
        self.physics = Plate(
            self.domain, material.stiffness, material.poisson, density=material.inertia
        )
        self.physics.source = read_source(
            scope, self.exact, lambda u: self.physics.left_side(u, rate(scope, u, 2))
        )
        self.point_loads = read_point_loads(scope, scope.formula)
        self.conditions = [
            read_condition(scope, index, [0] * (entry.kind != "traction"))
            for index, entry in enumerate(tables.boundary)
        ]
        self.boundary_data = [self._boundary_datum(index) for index in range(len(tables.boundary))]
        self.outputs = self._provide_results()

    def _require_fit_domain(self) -> None:
        if self.domain.dimension + angles(self.domain) > 2:
            key = "coordinates" if angles(self.domain) else "box"
            raise InputError(
                f"domain.{key}: a plate has two axes, or r alone in cylindrical coordinates; "
                "a beam has one"
            )
        if may_jump(*self.domain.map.jacobian.flat):
            raise InputError("domain.map: a plate needs continuous slopes, so the map cannot kink")

    def _boundary_datum(self, index: int) -> Expression:
        """The held deflection, or else the force on each unit of the edge's length."""
        entry = self.scope.problem.tables.boundary[index]
        if (kind := entry.kind) == "support":
            return ZERO
        key = f"boundary[{index}].{kind}"
        return self.scope.formula(key, getattr(entry, kind), unknown=kind == "traction")

    def _provide_results(self) -> dict[str, Any]:
        """Name the moments and shear forces for formulas, and return what is worth looking at."""
        u = self.unknown
        curvature = regular_on_axis(hessian(u), self.domain)
        moments = self.physics.moments(curvature)
        named = list(entries_by_name("m", moments, self.domain))
        forces = zip(self.domain.physical, self.physics.shear_force(u), strict=True)
        self.scope.provide(
            {
                **{name: moment for name, moment, _ in named},
                **{f"q{name}": force for name, force in forces},
                "energy": -inner(moments, curvature) / 2,
            }
        )
        return {"u": u} | {name: moment for name, moment, show in named if show}

    def model(self, mesh: Mesh) -> Model:
        self.material.check(mesh, may_keep_volume=True)
        require_loads_inside(mesh, self.point_loads)
        fixed, loads = [], list(self.point_loads)
        entries, pieces = self.scope.problem.tables.boundary, resolve(mesh, self.conditions)
        for entry, datum, measures in zip(entries, self.boundary_data, pieces, strict=True):
            for measure in measures:
                if entry.kind == "traction":
                    loads.append((datum, measure))
                elif measure.on == CUT and mesh.is_staircase and entry.support != "clamped":
                    raise InputError(
                        "boundary: domain.keep cuts a staircase out of this grid, and a simple "
                        "support on its steps would act as a clamp; shape the plate with domain.map"
                    )
                else:
                    place, clamped = (measure.on or (), measure.where), entry.support == "clamped"
                    fixed.append(Fixed(self.unknown, datum, *place, clamped))
        model = self.physics.model(mesh, fixed, loads)
        model.notes += self.material.notes
        return model


def read(scope: Scope) -> PlateEquation:
    return PlateEquation(scope)
