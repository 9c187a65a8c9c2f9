"""Forms as SciPy matrices, vectors and numbers, for solvers of one's own.

Coefficients are numbered by unknown, then by component, then over `mesh.space.shape` in C order.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.fixed import Fixed, find_traces, held_mask, held_values
from fem_relu.assembly.forms import TEST, TRIAL, Form
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import tensor
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.terms import arguments, frozen, is_linear, linearised, terms_of
from fem_relu.errors import InputError
from fem_relu.expressions.jumps import cut_at_jumps
from fem_relu.forms.families import Layout
from fem_relu.forms.statement import checked_integrands, highest_order, listed, require_places


def assemble(form: Form, mesh: Mesh) -> Any:
    """The CSR matrix of a bilinear form, the vector of a linear one, or the value of an integral.

    Rows belong to the test functions. The basis is the mesh's own, so that arrays fit together.
    """
    integrands = checked_integrands(form, mesh)
    tests, trials = Layout(integrands, TEST), Layout(integrands, TRIAL)
    if any(own.rate for own in arguments(integrands, TRIAL)) or (
        any("t" in own.names for own in integrands) and "t" not in mesh.domain.names
    ):
        raise InputError(
            "form: assemble takes neither t nor dt; use a number for t, and u for dt(u)"
        )
    if not tests.families:
        if trials.families:
            raise InputError("form: has an unknown but no test function; put a solved field in")
        return sum(Field(mesh, own).integral(measure) for own, measure in form.integrals)
    order = highest_order(integrands, mesh)
    if any(len(axis.breaks) and axis.continuity < order - 1 for axis in mesh.space):
        raise InputError(
            f"mesh: the form needs Mesh.over(..., continuity={order - 1}) at its breaks"
        )
    terms = terms_of(tests.numbered_form(trials.numbered_form(form)), mesh)
    terms = [replace(t, coefficient=cut_at_jumps(t.coefficient, mesh.domain.bounds)) for t in terms]
    if not trials.families:
        return assemble_load(mesh.space, terms, tests.components).ravel()
    if not is_linear([term.coefficient for term in terms]) or frozen(terms, []):
        raise InputError(
            "form: a matrix needs every term to be linear in the unknown; assemble the load apart"
        )
    components, size = max(tests.components, trials.components), mesh.space.size
    matrix = Operator(mesh, linearised(terms, {0: 1.0}, mesh), components).to_sparse()
    return matrix[: tests.components * size, : trials.components * size]


def held_coefficients(unknown: Any, mesh: Mesh, fixed: Any) -> tuple[Array, Array]:
    """Which coefficients are known, and their values. Those that a cut leaves out are zero."""
    layout = _layout(unknown)
    fixed = [layout.numbered_condition(own) for own in listed("fixed", fixed, Fixed)]
    require_places(mesh, fixed)
    traces = find_traces(mesh, fixed)
    counts = held_mask(mesh, traces, layout.components)
    return ((counts > 0) | ~mesh.active).ravel(), held_values(mesh, traces, counts, None).ravel()


def from_coefficients(unknown: Any, mesh: Mesh, coefficients: ArrayLike) -> Any:
    """The field of an unknown, or the fields of a list of them, with these coefficients."""
    layout, values = _layout(unknown), np.asarray(coefficients, dtype=float)
    if values.size != (size := layout.components * mesh.space.size):
        raise InputError(f"coefficients: this unknown has {size} on this mesh, not {values.size}")
    return layout.fields(mesh, values.reshape(-1, *mesh.space.shape))


def _layout(unknown: Any) -> Layout:
    listing = unknown if isinstance(unknown, list | tuple) else [unknown]
    layout = Layout([part for own in listing for part in tensor(own).flat], TRIAL)
    if not layout.families:
        raise InputError("unknown: must be the first of the pair that unknowns returns")
    return layout
