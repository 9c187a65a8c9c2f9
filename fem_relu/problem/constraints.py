"""Read the [[constraint]] tables, and lay them on a mesh."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.forms import TRIAL, Argument, Measure, point
from fem_relu.assembly.loads import assemble_load, integrate
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term, arguments, at_state, is_linear
from fem_relu.basis.tensor import kronecker
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression, derivative, evaluate
from fem_relu.problem.bounds import Constraint, marked_functions, sampled, with_bounds
from fem_relu.problem.checks import require_inside
from fem_relu.problem.contact import describe
from fem_relu.problem.equations import Equation
from fem_relu.problem.scope import Scope, under
from fem_relu.solvers.constrained.constraints import Constraints

if TYPE_CHECKING:
    from fem_relu.problem.setup import Setup

__all__ = ["describe", "discretise", "on_coefficients", "read_constraints", "varies_in_time"]

LIMITS = ("lower", "upper", "value")
CLASHES = (
    ("value", ("lower", "upper")),
    ("matrix", ("of", "at", "integral", "where", "on")),
    ("at", ("integral", "where", "on")),
    ("integral", ("of",)),
)


def read_constraints(scope: Scope, equation: Equation) -> list[Constraint]:
    return [_read(scope, equation, i) for i in range(len(scope.problem.tables.constraint))]


def _read(scope: Scope, equation: Equation, index: int) -> Constraint:
    entry, key = scope.problem.tables.constraint[index], f"constraint[{index}]"
    if not (kinds := entry.given(*LIMITS)):
        raise InputError(f"{key}: needs lower, upper or value")
    for one, others in CLASHES:
        if entry.given(one) and (found := entry.given(*others)):
            raise InputError(f"{key}: cannot have both {one} and {found[0]}")
    if entry.matrix is not None:
        return Constraint(key, ZERO, {}, Measure(), own_rows=entry)
    named = "of" if entry.integral is None else "integral"
    if getattr(entry, named) is None and np.ndim(equation.unknown):
        raise InputError(f"{key}.of: u is a vector, so say which number, as in of = 'uy'")
    quantity = equation.unknown
    if getattr(entry, named) is not None:
        quantity = scope.formula(f"{key}.{named}", getattr(entry, named))
    if TRIAL not in quantity.names or not is_linear([quantity]):
        raise InputError(f"{key}.{named}: must be linear in the solution, as 'u' or 'x*u' is")
    limits = {
        kind: scope.formula(f"{key}.{kind}", getattr(entry, kind), unknown=False) for kind in kinds
    }
    where = scope.condition(f"{key}.where", entry.where)
    constraint = Constraint(key, quantity, limits, Measure(entry.on, where), named == "integral")
    if entry.at is not None:
        place = scope.point(f"{key}.at", entry.at)
        constraint = replace(constraint, measure=point(*place))
        if len(place) == 1:
            # On a line the solution only kinks there, which a break captures exactly.
            scope.data.append(abs(scope.domain.position[0] - place[0]))
    for kind, limit in limits.items():
        if constraint.is_integral and limit.names & set(scope.domain.names):
            raise InputError(f"{key}.{kind}: an integral is one number, so it cannot vary in space")
    return constraint


def varies_in_time(setup: Setup) -> bool:
    """Whether `discretise` depends on its `time`."""
    return any(
        setup.scope.varies_in_time(formula)
        for constraint in setup.constraints
        for formula in (constraint.quantity, *constraint.limits.values())
    )


def discretise(setup: Setup, system: System, time: float | None = None) -> Constraints:
    """The problem's constraints, on the system's coefficients. Contradictions are refused."""
    return on_coefficients(setup.constraints, system, time, partial(_holder, setup, system.mesh))


def _holder(setup: Setup, mesh: Mesh, side: str) -> str:
    """The [[boundary]] entries that hold a value on a side."""
    entries = {
        f"boundary[{index}].{entry.kind}": entry
        for index, entry in enumerate(setup.tables.boundary)
        if entry.kind in ("value", "support") and side in mesh.side_names(entry.on)
    }
    return " or ".join([key for key, entry in entries.items() if side in entry.on] or entries)


def on_coefficients(
    constraints: Sequence[Constraint],
    system: System,
    time: float | None,
    holder: Callable[[str], str],
) -> Constraints:
    """`discretise` for constraints from any source. `holder` names what holds a side's value."""
    bounds = [constraint for constraint in constraints if constraint.is_bound]
    found = with_bounds(system, bounds, time, holder)
    for constraint in constraints:
        if (entry := constraint.own_rows) is not None:
            matrix = entry.matrix(system.space) if callable(entry.matrix) else entry.matrix
            found = found.with_rows(matrix, entry.lower, entry.upper, entry.value, constraint.name)
        elif not constraint.is_bound:
            build = _one_row if constraint.is_one_row else _collocated
            rows, limits = build(system, constraint, time)
            if not rows.count_nonzero():
                raise InputError(f"{constraint.key}: does not depend on the solution on this grid")
            found = found.with_rows(rows, name=constraint.name, **limits)
    return found


def _parts(
    quantity: Expression, time: float | None
) -> tuple[dict[Argument, Expression], Expression]:
    """The factor of each derivative of u in an affine quantity, and the part without u."""
    trials = arguments([quantity], TRIAL)
    factors = {trial: at_state(derivative(quantity, trial), [], time) for trial in trials}
    return factors, at_state(quantity, [], time)


def _one_row(
    system: System, constraint: Constraint, time: float | None
) -> tuple[Sparse, dict[str, Array]]:
    mesh, measure = system.mesh, constraint.measure
    if measure.at is not None:
        require_inside(mesh, f"{constraint.key}.at", measure.at)
    with under(f"{constraint.key}.on"):
        mesh.side_names(measure.on or [])
    factors, offset = _parts(constraint.quantity, time)
    terms = [
        Term(coefficient, region, trial.slot)
        for trial, factor in factors.items()
        for region, coefficient in measure.pieces(mesh, factor)
        if coefficient is not ZERO
    ]
    # One extra Gauss point, as in the report, which then repeats the limit to rounding.
    row = assemble_load(system.space, terms, system.components, extra=1).reshape(1, -1)
    known = 0.0 if offset is ZERO else integrate(mesh, [offset], measure)[0]
    place = mesh.locate(measure.at)[0] if measure.at is not None else {}
    limits = {
        kind: evaluate(at_state(limit, [], time), place) - known
        for kind, limit in constraint.limits.items()
    }
    return scipy.sparse.csr_array(row), limits


def _collocated(
    system: System, constraint: Constraint, time: float | None
) -> tuple[Sparse, dict[str, Array]]:
    """A limit on a slope, or on a mix of components, at each Greville point of its region."""
    space, marked = system.space, marked_functions(system.mesh, constraint)
    factors, offset = _parts(constraint.quantity, time)

    def at_points(formula: Expression, side: int = 0) -> Array:
        return sampled(system.mesh, constraint, formula, marked, side)[marked]

    rows = scipy.sparse.csr_array((np.count_nonzero(marked), np.prod(system.shape)))
    for trial, factor in factors.items():
        component, orders = trial.slot
        if max(orders) > space.degree:
            raise InputError(f"{constraint.key}.of: needs grid.degree {max(orders)} or more")
        lines = [axis.matrix(axis.greville, k) for axis, k in zip(space, orders, strict=True)]
        whole = kronecker([np.eye(system.components)[[component]], *lines])
        rows += scipy.sparse.diags_array(at_points(factor)) @ whole[marked.ravel()]
    limits = {
        kind: at_points(at_state(limit, [], time) - offset)
        for kind, limit in constraint.limits.items()
    }
    return rows, limits
