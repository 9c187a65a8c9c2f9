"""What the constraints did: where they touch, how hard they push, and how exactly they hold."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.forms import Measure, Slot, ds, dx
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term
from fem_relu.basis import Spline
from fem_relu.expressions import ONE, Expression
from fem_relu.solvers.constraints import Constraints, Forces

if TYPE_CHECKING:
    from fem_relu.problem.setup import Setup


@dataclass
class Contact:
    """The parts of an `Answer` that tell of the constraints."""

    fields: dict[str, Any] = field(default_factory=dict)
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    inflows: list[tuple[Expression, Measure]] = field(default_factory=list)
    """What constraints on sides let in, to be counted with the model's own inflows."""


def describe(
    setup: Setup, system: System, constraints: Constraints, coefficients: Array, forces: Forces
) -> Contact:
    """The contact set, the force on each unit of volume (on a side, of area) and the residuals."""
    mesh, contact = system.mesh, Contact()
    names, pushes = np.array(constraints.row_names, str), forces.bounds
    touching = (coefficients <= constraints.lower) | (coefficients >= constraints.upper)
    touching &= system.free
    multipliers, spread = {}, []
    for constraint in setup.constraints:
        own = (names == constraint.name) * forces.multipliers
        if constraint.is_integral or constraint.measure.at is not None:
            multipliers[constraint.key] = float(own.sum())
            if constraint.is_integral and constraint.measure.on and system.components == 1:
                contact.inflows += _row_inflow(mesh, constraints.rows.T @ own, constraint.measure)
        else:
            spread.append(constraint)
            if not constraint.is_bound:
                extra = (constraints.rows.T @ own).reshape(system.shape)
                pushes, touching = pushes + extra, touching | (extra != 0)
    if spread:
        sides = [side for constraint in spread for side in constraint.measure.on or []]
        weights = volumes = _weights(mesh, dx)
        areas = _weights(mesh, ds(sides)) if sides else np.zeros(1)
        if sides:
            weights = np.where(areas > 0, areas, volumes)
        densities = np.divide(pushes, weights, out=np.zeros(pushes.shape), where=weights > 0)
        touches = np.logical_or.reduce(touching)
        contact.fields = _fields(system, touches, densities)
        sizes = {"size": volumes[touches].sum()} if not all(c.measure.on for c in spread) else {}
        if sides:
            sizes["size_on_sides"] = areas[touches].sum()
            contact.inflows.append((Spline(system.space, densities[0]), ds(sides)))
        labels = [f"force_{name}" for name in mesh.domain.physical]
        totals = pushes.reshape(system.components, -1).sum(axis=1)
        sizes |= dict(zip(labels if system.components > 1 else ["force"], totals, strict=False))
        contact.details["contact"] = {key: float(value) for key, value in sizes.items()}
    if multipliers:
        contact.details["multipliers"] = multipliers
    contact.details["kkt"] = forces.residuals
    if setup.equation.continuity == 0 and mesh.space.dimension > 1:
        contact.notes = [
            f"{constraint.key} acts at a point, whose grip weakens without end as the cells "
            "shrink; hold a small region for an answer that converges."
            for constraint in setup.constraints
            if constraint.measure.at is not None
            and multipliers[constraint.key]
            and abs(multipliers[constraint.key]) > 1e-6 * np.abs(system.load()).sum()
        ]
    return contact


def _weights(mesh: Mesh, measure: Measure) -> Array:
    """The integral of each function."""
    slot = Slot(0, (0,) * mesh.space.dimension)
    terms = [Term(coefficient, region, slot) for region, coefficient in measure.pieces(mesh, ONE)]
    return assemble_load(mesh.space, terms)[0]


def _row_inflow(mesh: Mesh, pushes: Array, measure: Measure) -> list[tuple[Expression, Measure]]:
    areas = _weights(mesh, measure)
    density = np.divide(pushes.reshape(areas.shape), areas, out=areas * 0, where=areas > 0)
    return [(Spline(mesh.space, density), measure)]


def _fields(system: System, touches: Array, densities: Array) -> dict[str, Any]:
    mesh = system.mesh
    labels = ["", *mesh.domain.physical][system.components > 1 :]
    parts = [
        Field(mesh, spline, f"contact_force{label and '_'}{label}")
        for spline, label in zip(system.splines(densities), labels, strict=False)
    ]
    return {
        "contact": Field(mesh, Spline(system.space, touches), "contact"),
        "contact_force": parts if system.components > 1 else parts[0],
    }
