"""Read the default equation: diffusion, convection and reaction."""

from functools import reduce
from operator import and_
from typing import Any

import numpy as np

from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import tensor
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression, Steps, call
from fem_relu.physics.diffusion import Diffusion
from fem_relu.physics.model import Model
from fem_relu.problem.boundaries import read_condition, resolve
from fem_relu.problem.checks import require_definite
from fem_relu.problem.equations import rate, read_exact, read_source, refuse_idle_keys
from fem_relu.problem.equations.points import read_point_loads, require_loads_inside
from fem_relu.problem.equations.robin import Transfer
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
        self.exact = read_exact(scope)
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
        self.physics.source = read_source(scope, self.exact, self._left_side)
        self.outputs = {"u": u, "flux": -self.physics.conduction(u)}

        self.conditions = [
            read_condition(scope, index, [0] * (entry.kind == "value"))
            for index, entry in enumerate(tables.boundary)
        ]
        self.boundary_data = [self._boundary_datum(index) for index in range(len(tables.boundary))]
        self.point_sources = read_point_loads(scope, scope.formula)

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

    def _left_side(self, u: Expression) -> Expression:
        return self.physics.left_side(u, rate(self.scope, u, 1), rate(self.scope, u, 2))

    def _boundary_datum(self, index: int) -> Expression | Transfer:
        """The held value, or else what flows in."""
        scope, key = self.scope, f"boundary[{index}]"
        entry = scope.problem.tables.boundary[index]
        if entry.robin is not None:
            ambient = scope.formula(f"{key}.robin.ambient", entry.robin.ambient)
            return Transfer(scope.formula(f"{key}.robin.h", entry.robin.h), ambient)
        kind = entry.kind
        return scope.formula(f"{key}.{kind}", getattr(entry, kind), unknown=kind == "flux")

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
        require_loads_inside(mesh, self.point_sources)
        in_time = self.scope.problem.tables.time is not None
        fixed, inflows = [], list(self.point_sources)
        pieces = resolve(mesh, self.conditions)
        for condition, datum, measures in zip(
            self.conditions, self.boundary_data, pieces, strict=True
        ):
            for measure in measures:
                if isinstance(datum, Transfer):
                    held, natural = datum.split(mesh, physics, self.unknown, measure, in_time)
                    fixed += held
                    inflows += natural
                elif condition.held:
                    fixed.append(Fixed(self.unknown, datum, measure.on or (), measure.where))
                else:
                    inflows.append((datum, measure))
        model = physics.model(mesh, fixed, inflows)
        model.notes += notes
        return model


def read(scope: Scope) -> DiffusionEquation:
    return DiffusionEquation(scope)
