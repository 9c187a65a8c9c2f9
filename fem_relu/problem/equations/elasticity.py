"""Read the equations of linear elasticity."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import normal, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import angles, dot, inner, trace
from fem_relu.assembly.terms import with_solution
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions import ZERO, Expression, Points, Program, call, lift
from fem_relu.physics.elasticity import Elasticity, principal_stresses, von_mises
from fem_relu.physics.model import Model
from fem_relu.problem.boundaries import read_condition, resolve
from fem_relu.problem.equations import is_manufactured, rate, refuse_idle_keys
from fem_relu.problem.equations.points import read_point_loads, require_loads_inside
from fem_relu.problem.equations.solid import (
    Material,
    entries_by_name,
    read_vector,
    sides_on_axis,
)
from fem_relu.problem.scope import Scope

KEYS = ("young", "poisson", "plane", "force", "density", "source")


class ElasticityEquation:
    continuity = 0

    def __init__(self, scope: Scope) -> None:
        refuse_idle_keys(scope, KEYS, ("value", "traction", "pressure"))
        self.scope, self.domain, tables = scope, scope.domain, scope.problem.tables
        table, self.names = tables.equation, list(scope.domain.physical)
        self._require_fit_domain()
        self.unknown = unknowns(self.domain, len(self.names))[0]
        scope.provide(self._by_axis("u", self.unknown))
        self.exact = None
        if table.exact is not None:
            follow = is_manufactured(table.force) or is_manufactured(table.source)
            self.exact = read_vector(
                scope, "equation.exact", table.exact, unknown=False, data=follow
            )
            scope.provide(self._by_axis("exact_", self.exact))
        self.material = material = Material(scope, "young")
        self.physics = Elasticity(
            self.domain,
            material.stiffness,
            material.poisson,
            self._is_plane_stress(table.plane),
            density=material.inertia,
        )
        self.physics.force = self._force(table.force, table.source)
        self.point_loads = read_point_loads(scope, partial(read_vector, scope))
        scope.provide(self._by_axis("n", normal(self.domain)))
        self.boundary_data = [self._boundary_datum(index) for index in range(len(tables.boundary))]
        self.conditions = [
            read_condition(scope, index, list(datum) if isinstance(datum, dict) else [])
            for index, datum in enumerate(self.boundary_data)
        ]
        self.outputs = self._provide_results()

    def _by_axis(self, prefix: str, vector: Array) -> dict[str, Expression]:
        return {f"{prefix}{name}": part for name, part in zip(self.names, vector, strict=True)}

    def _require_fit_domain(self) -> None:
        domain = self.domain
        if domain.dimension > 3:
            raise InputError(f"domain.box: elasticity takes 1 to 3 axes, not {domain.dimension}")
        jacobian, points = Program(list(domain.map.jacobian.flat)), domain.map.survey()
        for name in domain.periodic:
            start, end = (
                np.array([np.broadcast_to(own, points.shape) for own in jacobian(ends)])
                for ends in (Points({**points, name: np.array(x)}) for x in domain.bounds[name])
            )
            along_seam = np.arange(len(start)) % domain.dimension != domain.names.index(name)
            if np.abs(end - start)[along_seam].max(initial=0) > 1e-8 * np.abs(start).max():
                raise InputError(
                    f"domain.periodic: the map turns one end of {name!r} against the other, and "
                    "elasticity on a repeating sector is not supported; model the whole ring"
                )

    def _is_plane_stress(self, plane: str | None) -> bool:
        directions = self.domain.dimension + angles(self.domain)
        if directions == 3 and plane is not None:
            body = "an axisymmetric body" if angles(self.domain) else "a body with three axes"
            raise InputError(f"equation.plane: has no effect on {body}")
        if directions == 2 and plane is None and self.material.poisson is not ZERO:
            self.material.notes.append("No equation.plane is given, so this is plane strain.")
        return plane == "stress" or (directions == 1 and plane is None)

    def _force(self, force: Any, source: Any) -> Array:
        if source is not None and (force is not None or not is_manufactured(source)):
            raise InputError("equation.source: in elasticity the load is equation.force, a vector")
        if force is None and source is None:
            return 0 * self.unknown
        if not is_manufactured(force or source):
            return read_vector(self.scope, "equation.force", force)
        if self.exact is None:
            key = "force" if source is None else "source"
            raise InputError(f"equation.{key}: 'manufactured' needs equation.exact")
        derived = self.physics.left_side(self.exact, rate(self.scope, self.exact, 2))
        return self.scope.vector("equation.force", self._at_exact(derived), data=False)

    def _at_exact(self, vector: Array) -> list[Expression]:
        assert self.exact is not None
        return [with_solution(lift(part), list(self.exact)) for part in vector]

    def _boundary_datum(self, index: int) -> Array | dict[int, Expression]:
        """The held value of each component that has one, or else the traction."""
        entry, outward = self.scope.problem.tables.boundary[index], normal(self.domain)
        key, value = f"boundary[{index}].{entry.kind}", getattr(entry, entry.kind)
        if entry.kind == "value":
            return self._held_values(key, value)
        if entry.kind == "pressure":
            return outward * -self.scope.formula(key, value)
        if self.exact is not None and isinstance(value, str) and value.strip() == "exact":
            size = len(outward)
            stress = self.physics.stress(self.physics.strain(self.exact))[:size, :size]
            return np.array(self._at_exact(dot(stress, outward)))
        if isinstance(value, Mapping):
            named = self._by_component(key, value)
            value = [named.get(component, 0) for component in range(len(outward))]
        return read_vector(self.scope, key, value)

    def _by_component(self, key: str, table: Mapping[str, Any]) -> dict[int, Any]:
        if not table:
            raise InputError(f"{key}: names no component; choose from {', '.join(self.names)}")
        for name in table:
            if name not in self.names:
                raise InputError(f"{key}.{name}: is no component; {suggestion(name, self.names)}")
        return {self.names.index(name): value for name, value in table.items()}

    def _held_values(self, key: str, value: Any) -> dict[int, Expression]:
        """From a list, a table of some components, or one formula for them all."""
        count, scope = len(self.names), self.scope
        if isinstance(value, Mapping):
            entries = {
                c: (f"{key}.{self.names[c]}", own)
                for c, own in self._by_component(key, value).items()
            }
        elif not isinstance(value, list | tuple):
            entries = dict.fromkeys(range(count), (key, value))
        elif len(value) == count:
            entries = {c: (f"{key}[{c}]", own) for c, own in enumerate(value)}
        else:
            raise InputError(
                f"{key}: needs {count} entries, one for each of {', '.join(self.names)}, "
                f"or a table of some, as in {{ {self.names[0]} = 0 }}"
            )
        names, values = scope.names, {}
        for component, (label, own) in entries.items():
            if self.exact is not None:
                scope.provide({"exact": self.exact[component]})
            values[component] = scope.formula(label, own, unknown=False)
            scope.names = names
        return values

    def _provide_results(self) -> dict[str, Any]:
        """Name the strains and stresses for formulas, and return those worth looking at."""
        u = self.unknown
        strain, stress = self.physics.in_space(u)
        stresses = list(entries_by_name("s", stress, self.domain))
        shown = {"von_mises": von_mises(stress)} | {n: s for n, s, show in stresses if show}
        self.scope.provide(
            {
                **shown,
                **{n: e for n, e, _ in [*stresses, *entries_by_name("e", strain, self.domain)]},
                **dict(zip(("s1", "s2", "s3"), principal_stresses(stress), strict=True)),
                "mean_stress": trace(stress) / 3,
                "energy": inner(stress, strain) / 2,
                "magnitude": call("sqrt", dot(u, u)),
            }
        )
        return {"u": u, **shown}

    def model(self, mesh: Mesh) -> Model:
        self.material.check(mesh, may_keep_volume=self.physics.plane_stress)
        require_loads_inside(mesh, self.point_loads)
        fixed, loads = [], list(self.point_loads)
        if axis := sides_on_axis(self.domain):
            fixed.append(Fixed(self.unknown[self.names.index("r")], 0, axis))
        pieces = resolve(mesh, self.conditions, len(self.names))
        entries = self.scope.problem.tables.boundary
        for entry, datum, measures in zip(entries, self.boundary_data, pieces, strict=True):
            for measure in measures:
                if isinstance(datum, dict):
                    held, values = self.unknown[list(datum)], list(datum.values())
                    fixed.append(Fixed(held, values, measure.on or (), measure.where))
                else:
                    loads.append((datum, replace(measure, stepped=entry.kind == "pressure")))
        model = self.physics.model(mesh, fixed, loads)
        model.notes += self.material.notes
        return model


def read(scope: Scope) -> ElasticityEquation:
    return ElasticityEquation(scope)
