"""What the constraints did: where they touch, how hard they push, and how exactly they hold."""

from dataclasses import dataclass, field
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.forms import Measure, ds, dx
from fem_relu.assembly.loads import basis_integrals
from fem_relu.assembly.system import System
from fem_relu.basis import Spline
from fem_relu.expressions import Expression
from fem_relu.problem.bounds import Constraint
from fem_relu.solvers.constrained.constraints import Constraints, Forces

if TYPE_CHECKING:
    from fem_relu.problem.setup import Setup

TOUCH = 1e-10
"""A gap below this share of the solution's range is closed."""
POINT_GRIP = (
    "{key} acts at a point, whose grip weakens without end as the cells shrink; "
    "hold a small region for an answer that converges."
)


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
    gap = TOUCH * np.ptp(coefficients[system.free]) if system.unknowns else 0
    touching = (coefficients - gap <= constraints.lower) | (coefficients + gap >= constraints.upper)
    touching &= mesh.active
    shared = touching & system.held & (setup.equation.continuity == 0)
    touching &= system.free
    names, pushes = np.array(constraints.row_names, str), forces.bounds
    multipliers, spread = {}, []
    for constraint in setup.constraints:
        if constraint.is_bound:
            spread.append(constraint)
            continue
        own = forces.multipliers * (names == constraint.name)
        added = (constraints.rows.T @ own).reshape(system.shape)
        if not constraint.is_one_row:
            spread.append(constraint)
            pushes, touching = pushes + added, touching | (added != 0)
            continue
        multipliers[constraint.key] = float(own.sum())
        if constraint.measure.on:
            density = _density(added[0], basis_integrals(mesh, constraint.measure))
            contact.inflows.append((Spline(mesh.space, density), constraint.measure))
        elif constraint.measure.at is not None and _slips(setup, system, added):
            contact.notes.append(POINT_GRIP.format(key=constraint.key))
    if spread:
        limited = system.free & ((constraints.lower > -np.inf) | (constraints.upper < np.inf))
        _add_contact(contact, system, spread, touching, pushes, shared, limited)
        misfit = Spline(mesh.space, forces.misfits.max(axis=0))
        contact.fields["kkt_residual"] = Field(mesh, misfit, "kkt_residual")
    if multipliers:
        contact.details["multipliers"] = multipliers
    contact.details["kkt"] = forces.residuals
    return contact


def _slips(setup: Setup, system: System, force: Array) -> bool:
    """Whether a point carries a load, in an equation for which a point has no capacity."""
    if system.space.dimension <= 1 + 2 * setup.equation.continuity or not force.any():
        return False
    return bool(np.abs(force).sum() > 1e-6 * np.abs(system.load(time=0)).sum())


def _add_contact(
    contact: Contact,
    system: System,
    spread: list[Constraint],
    touching: Array,
    pushes: Array,
    shared: Array,
    limited: Array,
) -> None:
    """`shared` marks held functions that lie at a bound, and `limited` free ones with a bound."""
    mesh, totals = system.mesh, {}
    sides = [side for constraint in spread for side in constraint.measure.on or []]
    weights = volumes = basis_integrals(mesh, dx)
    areas = basis_integrals(mesh, ds(sides)) if sides else np.zeros(volumes.shape)
    if sides:
        weights = np.where(areas > 0, areas, volumes)
    values = _density(pushes, weights)
    # The reaction of a shared function is partly the bound's. Left to the boundary, that part
    # would put an error of order h into its flux.
    if shared.any():
        values[shared] = _continued(values, shared, limited, areas > 0)
        touching, moved = touching | (shared & (values != 0)), values * shared * weights
        pushes = pushes + moved
        held = ds([trace.face.name for trace in system.traces])
        contact.inflows.append(
            (Spline(mesh.space, -_density(moved[0], basis_integrals(mesh, held))), held)
        )
    densities, touching = system.splines(values), np.logical_or.reduce(touching)
    if not all(constraint.measure.on for constraint in spread):
        totals["size"] = volumes[touching].sum()
    if sides:
        totals["size_on_sides"] = areas[touching].sum()
        contact.inflows.append((densities[0], ds(sides)))
    labels = [f"_{name}" for name in mesh.domain.physical] if system.components > 1 else [""]
    parts = []
    for label, density, push in zip(labels, densities, pushes, strict=True):
        totals[f"force{label}"] = push.sum()
        parts.append(Field(mesh, density, f"contact_force{label}"))
    contact.details["contact"] = {key: float(value) for key, value in totals.items()}
    contact.fields = {
        "contact": Field(mesh, Spline(system.space, touching), "contact"),
        "contact_force": parts if system.components > 1 else parts[0],
    }


def _continued(values: Array, targets: Array, known: Array, kinds: Array) -> Array:
    """For each target, the smallest known value of its own kind within two steps, or else 0.

    The smallest, so that a force concentrated on the edge of the contact set is not copied.
    """
    component, *index = np.nonzero(targets)
    found = np.full(len(component), np.inf)
    for reach, *steps in product((1, 2), *[(-1, 0, 1)] * kinds.ndim):
        moves = zip(index, steps, kinds.shape, strict=True)
        near = tuple((own + reach * step).clip(0, size - 1) for own, step, size in moves)
        value = values[component, *near]
        usable = known[component, *near] & (kinds[near] == kinds[*index])
        found = np.where(usable & (np.abs(value) < np.abs(found)), value, found)
    return np.where(np.isfinite(found), found, 0)


def _density(pushes: Array, weights: Array) -> Array:
    return np.divide(pushes, weights, out=np.zeros(pushes.shape), where=weights > 0)
