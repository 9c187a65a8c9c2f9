"""Read the default equation: diffusion, convection and reaction."""

from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import Measure, point, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import tensor
from fem_relu.assembly.terms import with_solution
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression, Steps, call, derivative, symbol
from fem_relu.physics.diffusion import Diffusion
from fem_relu.physics.model import Model
from fem_relu.problem.boundaries import read_condition, resolve
from fem_relu.problem.checks import require_definite, require_inside
from fem_relu.problem.equations import refuse_idle_keys
from fem_relu.problem.scope import Scope

KEYS = ("diffusion", "velocity", "reaction", "source", "capacity", "inertia")


class DiffusionEquation:
    continuity = 0

    def __init__(self, scope: Scope) -> None:
        refuse_idle_keys(scope, KEYS, ("value", "flux", "robin"))
        self.scope, tables = scope, scope.problem.tables
        table = tables.equation
        self.unknown = u = unknowns(scope.domain)[0]
        scope.provide({"u": u})
        self.exact = None
        if table.exact is not None:
            manufactured = _is_manufactured(table.source)
            self.exact = scope.formula(
                "equation.exact", table.exact, unknown=False, data=manufactured
            )
            scope.provide({"exact": self.exact})
        if not (tables.time or tables.eigen) and (idle := table.given("capacity", "inertia")):
            raise InputError(f"equation.{idle[0]}: has no effect without [time] or [eigen]")
        first_order = (tables.time or tables.eigen) is not None and table.inertia is None
        self.physics = Diffusion(
            scope.domain,
            self._diffusion(table.diffusion),
            None if table.velocity is None else scope.vector("equation.velocity", table.velocity),
            scope.formula("equation.reaction", table.reaction),
            capacity=scope.formula("equation.capacity", table.capacity, default=first_order),
            inertia=scope.formula("equation.inertia", table.inertia),
        )
        self.physics.source = self._source(table.source)
        self.outputs = {"u": u, "flux": -self.physics.conduction(u)}

        self.conditions = [
            read_condition(scope, index, [0] * (entry.kind == "value"))
            for index, entry in enumerate(tables.boundary)
        ]
        self.boundary_data = [self._boundary_datum(index) for index in range(len(tables.boundary))]
        self.point_sources = [
            self._point_source(index) for index in range(len(tables.point_source))
        ]

    def _diffusion(self, value: Any) -> Any:
        diffusion = self._read_diffusion(value)
        diagonal = np.atleast_2d(diffusion).diagonal()
        if all(isinstance(entry, Steps) and not entry.array.all() for entry in diagonal):
            self.scope.domain.void = reduce(and_, (call("==", entry, 0) for entry in diagonal))
        return diffusion

    def _read_diffusion(self, value: Any) -> Any:
        key, scope = "equation.diffusion", self.scope
        if not isinstance(value, list | tuple):
            return scope.formula(key, value, default=1)
        if not any(isinstance(row, list | tuple) for row in value):
            return tensor(np.diag(scope.vector(key, value)))
        if len(value) != scope.domain.dimension:
            raise InputError(f"{key}: a matrix needs {scope.domain.dimension} rows")
        return np.stack([scope.vector(f"{key}[{index}]", row) for index, row in enumerate(value)])

    def _source(self, value: Any) -> Expression:
        if not _is_manufactured(value):
            return self.scope.formula("equation.source", value)
        if self.exact is None:
            raise InputError("equation.source: 'manufactured' needs equation.exact")
        state = [self.exact, ZERO, ZERO]
        if self.scope.varies_in_time(self.exact):
            state[1] = derivative(state[0], symbol("t"))
            state[2] = derivative(state[1], symbol("t"))
        source = with_solution(self.physics.left_side(*state), [self.exact])
        return self.scope.formula("equation.source", source, data=False)

    def _boundary_datum(self, index: int) -> Expression:
        """The held value, or else what flows in."""
        scope, key = self.scope, f"boundary[{index}]"
        entry = scope.problem.tables.boundary[index]
        if entry.robin is not None:
            ambient = scope.formula(f"{key}.robin.ambient", entry.robin.ambient)
            return scope.formula(f"{key}.robin.h", entry.robin.h) * (ambient - self.unknown)
        kind = entry.kind
        return scope.formula(f"{key}.{kind}", getattr(entry, kind), unknown=kind == "flux")

    def _point_source(self, index: int) -> tuple[Expression, Measure]:
        scope, key = self.scope, f"point_source[{index}]"
        entry = scope.problem.tables.point_source[index]
        place = scope.point(f"{key}.at", entry.at)
        if len(place) == 1:
            # On a line the solution only kinks there, which a break captures exactly.
            scope.data.append(abs(scope.domain.position[0] - place[0]))
        return scope.formula(f"{key}.strength", entry.strength), point(*place)

    def model(self, mesh: Mesh) -> Model:
        physics = self.physics
        regular = physics.velocity is not None or any(
            term is not ZERO for term in (physics.reaction, physics.capacity, physics.inertia)
        )
        notes = require_definite(
            self.scope, mesh, "equation.diffusion", physics.diffusion, strict=not regular
        )
        for key in ("capacity", "inertia"):
            require_definite(
                self.scope, mesh, f"equation.{key}", getattr(physics, key), strict=False
            )
        for index, (_, measure) in enumerate(self.point_sources):
            require_inside(mesh, f"point_source[{index}].at", measure.at or ())
        fixed, inflows = [], list(self.point_sources)
        pieces = resolve(mesh, self.conditions)
        for condition, datum, measures in zip(
            self.conditions, self.boundary_data, pieces, strict=True
        ):
            for measure in measures:
                if condition.held:
                    fixed.append(Fixed(self.unknown, datum, measure.on or (), measure.where))
                else:
                    inflows.append((datum, measure))
        model = physics.model(mesh, fixed, inflows)
        model.notes += notes
        return model


def _is_manufactured(source: Any) -> bool:
    return isinstance(source, str) and source.strip() == "manufactured"


def read(scope: Scope) -> DiffusionEquation:
    return DiffusionEquation(scope)
