"""Check a user's form against its mesh and conditions, and lay them out as a system."""

from collections.abc import Sequence
from math import isfinite
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Fixed, find_traces
from fem_relu.assembly.forms import TEST, TRIAL, Form, normal
from fem_relu.assembly.grids import build_space, find_breaks, voxel_counts
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import arguments
from fem_relu.basis import Axis, Spline
from fem_relu.errors import InputError
from fem_relu.expressions import Constant, Expression, walk
from fem_relu.expressions.jumps import SAME_PLACE
from fem_relu.forms.families import Layout
from fem_relu.forms.limits import Limit
from fem_relu.problem.constraints import on_coefficients
from fem_relu.solvers.constrained.constraints import Constraints


class Statement:
    """A form with its conditions, as a `system` on a mesh whose basis breaks where data jump."""

    def __init__(self, form: Form, mesh: Mesh, fixed: Any, limits: Any = ()) -> None:
        integrands = checked_integrands(form, mesh)
        self.layout = layout = Layout(integrands, TRIAL)
        tests = Layout(integrands, TEST)
        _require_pairs(layout, tests, integrands)
        domain = mesh.domain
        fixed = [layout.numbered_condition(own) for own in listed("fixed", fixed, Fixed)]
        self.limits = [
            own.constraint(f"limits[{index}]", domain, layout)
            for index, own in enumerate(listed("limits", limits, Limit))
        ]
        places = [*(m for _, m in form.integrals), *(own.measure for own in self.limits)]
        self.data = [
            *integrands,
            *(domain.formula(own.where) for own in [*places, *fixed]),
            *(domain.formula(value) for own in fixed for _, value in own.components()),
            *(f for own in self.limits for f in (own.quantity, *own.limits.values())),
        ]
        if domain.dimension == 1:
            # On a line the solution only kinks at a point source, which a break captures exactly.
            self.data += [abs(domain.position[0] - own.at[0]) for own in places if own.at]
        self.mesh = _following(mesh, self.data, highest_order(integrands, mesh) - 1)
        require_places(self.mesh, fixed)
        self.system = System(self.mesh, tests.numbered_form(layout.numbered_form(form)), fixed)

    @property
    def varies_in_time(self) -> bool:
        is_axis = "t" in self.mesh.domain.names
        return not is_axis and any("t" in own.names for own in self.data)

    def constraints(self, time: float | None = None) -> Constraints:
        return on_coefficients(self.limits, self.system, time, "the fixed value on {}".format)


def listed[Item](key: str, items: Any, kind: type[Item]) -> list[Item]:
    found = list(items) if isinstance(items, list | tuple) else [items]
    for item in found:
        if not isinstance(item, kind):
            raise InputError(
                f"{key}: takes a {kind.__name__} or a list of them, not {type(item).__name__}"
            )
    return found


def checked_integrands(form: Form, mesh: Mesh) -> list[Expression]:
    """The form's integrands, once it is sure that they live on the mesh's domain."""
    if not isinstance(form, Form):
        raise InputError(
            f"form: must be a sum of integrals, not {type(form).__name__}; "
            "multiply each term by dx or ds"
        )
    if not isinstance(mesh, Mesh):
        raise InputError("mesh: must be a Mesh, as from Mesh.over(domain, cells, degree)")
    integrands, domain = [integrand for integrand, _ in form.integrals], mesh.domain
    for role in (TEST, TRIAL):
        if any(own.domain is not domain for own in arguments(integrands, role)):
            raise InputError("mesh: lies over another Domain than the form's unknowns do")
    if any(isinstance(own, Constant) and not isfinite(own.value) for own in walk(*integrands)):
        raise InputError("form: holds a number that is not finite")
    known = {*domain.names, "t", TEST, TRIAL, *(own.name for own in normal(domain))}
    if foreign := {name for own in integrands for name in own.names} - known:
        raise InputError(
            f"form: a coefficient varies along {min(foreign)!r}, which is no axis of this domain; "
            "bring a field from another domain in as a function, with domain.formula"
        )
    return integrands


def highest_order(integrands: Sequence[Expression], mesh: Mesh) -> int:
    """The most derivatives along one axis, and at least 1. The degree must be no lower."""
    found = [own for role in (TEST, TRIAL) for own in arguments(integrands, role)]
    order = max([1, *(max(own.slot.orders) for own in found)])
    if order > mesh.space.degree:
        raise InputError(
            f"mesh: the form takes derivatives of order {order}, which splines of degree "
            f"{mesh.space.degree} lack; use degree {order} or more, or integrate by parts"
        )
    return order


def require_places(mesh: Mesh, fixed: Sequence[Fixed]) -> None:
    for index, condition in enumerate(fixed):
        if not find_traces(mesh, [condition]):
            raise InputError(f"fixed[{index}]: holds no point of the grid on {condition.on!r}")


def _require_pairs(trials: Layout, tests: Layout, integrands: Sequence[Expression]) -> None:
    """Each component of each unknown must appear, and so must its test function."""
    if not tests.families:
        raise InputError("form: has no test function; for the value of an integral use assemble")
    if not trials.families:
        raise InputError("form: has no unknown; for the vector of a load use assemble")
    for layout, what in ((trials, "its unknown"), (tests, "its test function")):
        seen = {(own.family, own.slot.component) for own in arguments(integrands, layout.role)}
        for family in [*trials.families, *tests.families]:
            if missing := [c for c in range(family.size) if (family, c) not in seen]:
                name = f"{family.name}[{missing[0]}]" if family.components else family.name
                raise InputError(
                    f"form: nothing determines {name}, since {what} is missing; "
                    "use both of the pair that one call of unknowns returns"
                )


def _following(mesh: Mesh, data: Sequence[Expression], continuity: int) -> Mesh:
    """The mesh with a break wherever the data have one. Equal cells are shared out anew."""
    domain, space = mesh.domain, mesh.space
    breaks = find_breaks(domain, data)
    # A field that may kink passes that on to whatever it drives.
    for other in [space, *{node.space for node in walk(*data) if isinstance(node, Spline)}]:
        for axis in other:
            start, end = domain.bounds[axis.name]
            inner = axis.breaks[(axis.breaks > start) & (axis.breaks < end)]
            breaks[axis.name] = np.union1d(breaks[axis.name], inner)
    cells = [
        axis.cells if axis.is_uniform and not _has_knots(axis, breaks[axis.name]) else axis.knots
        for axis in space
    ]
    continuity = max(continuity, *(axis.continuity for axis in space))
    voxels = voxel_counts(domain, data)
    return Mesh(domain, build_space(domain, space.degree, cells, breaks, continuity, voxels))


def _has_knots(axis: Axis, positions: Array) -> bool:
    misses = np.abs(axis.knots[axis.nearest_knots(positions)] - positions)
    return bool((misses <= SAME_PLACE * axis.length).all())
