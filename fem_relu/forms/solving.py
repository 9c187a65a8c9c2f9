"""Solve a form: in the steady state, in time, or for its modes."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import Form
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import at_state
from fem_relu.errors import InputError
from fem_relu.forms.statement import Statement
from fem_relu.solvers.constrained.solver import solve_constrained
from fem_relu.solvers.eigen.modes import solve_modes
from fem_relu.solvers.kernel import Kernel, constant_kernel
from fem_relu.solvers.nonlinear import solve_nonlinear
from fem_relu.solvers.rigid import rigid_kernel
from fem_relu.solvers.settings import Settings
from fem_relu.solvers.steady import solve_steady
from fem_relu.solvers.transient.moments import Moment
from fem_relu.solvers.transient.run import FRAMES, Schedule, solve_in_time

UNBALANCED = (
    "fixed: the unknown is free to shift or turn for lack of a hold on {place}, and the loads do "
    "not balance: they leave {share} of their size over; add a Fixed condition, or balance them"
)


def solve(
    form: Form,
    mesh: Mesh,
    fixed: Any = (),
    *,
    limits: Any = (),
    guess: Any = None,
    method: str = "auto",
    tolerance: float | None = None,
) -> Any:
    """The field that makes the form vanish, or a tuple of them if it couples several unknowns.

    `fixed` and `limits` take one condition or a list. A nonlinear form is solved by Newton's
    method, from a `guess` shaped like the result.
    """
    settings, statement = _settings(method, tolerance), Statement(form, mesh, fixed, limits)
    system, layout = statement.system, statement.layout
    if system.time_order or statement.varies_in_time:
        raise InputError("form: depends on time, through t or dt; use evolve, or modes")
    constraints = statement.constraints() if statement.limits else None
    found: Any
    if not system.is_linear:
        start = layout.formulas("guess", guess, statement.mesh)
        found = solve_nonlinear(system, settings, start, constraints)
    elif constraints is not None:
        found = solve_constrained(system, constraints, settings, _find_kernel)
    else:
        found = solve_steady(system, settings, _find_kernel)
    return layout.fields(statement.mesh, found.coefficients, found.statistics)


def evolve(
    form: Form,
    mesh: Mesh,
    fixed: Any = (),
    *,
    end: float,
    initial: Any = None,
    initial_rate: Any = None,
    steps: int | None = None,
    limits: Any = (),
    watch: Callable[[float, Any], None] | None = None,
    frames: int = FRAMES,
    method: str = "auto",
    tolerance: float | None = None,
) -> Any:
    """The solution at time `end` of a form in `dt(u)` or `dt(u, 2)`, from zero by default.

    It takes equal `steps`, or else steps that each meet the `tolerance`. `watch(time, solution)`
    is called at the start, and at `frames` evenly spread times after it.
    """
    settings = replace(_settings(method, tolerance), tolerance=None)
    if steps is not None and tolerance is not None:
        raise InputError("tolerance: lets the solver choose the steps, so leave out steps")
    _require_count("frames", frames)
    _require_count("steps", 1 if steps is None else steps)
    statement = Statement(form, mesh, fixed, limits)
    system, layout, mesh = statement.system, statement.layout, statement.mesh
    if not system.time_order or "t" in mesh.domain.names:
        raise InputError("form: evolve needs dt(u) or dt(u, 2), and no axis that is named t")
    if initial_rate is not None and system.time_order < 2:
        raise InputError("initial_rate: has no effect unless the form holds dt(u, 2)")
    start, rate = (
        formulas and [at_state(own, [], 0.0) for own in formulas]
        for formulas in (
            layout.formulas("initial", initial, mesh),
            layout.formulas("initial_rate", initial_rate, mesh),
        )
    )

    def visit(moment: Moment) -> None:
        if watch is not None and moment.is_frame:
            watch(moment.time, layout.fields(mesh, moment.state[0].copy()))

    formulas = [f for own in statement.limits for f in (own.quantity, *own.limits.values())]
    moves, remembered = any("t" in f.names for f in formulas), lru_cache(2)(statement.constraints)
    course = solve_in_time(
        system,
        Schedule(end, steps, tolerance, frames if watch else 0),
        start,
        rate,
        settings,
        visit,
        (lambda time: remembered(time if moves else 0.0)) if formulas else None,
        formulas,
    )
    return layout.fields(mesh, course.final.state[0], course.statistics)


def modes(
    form: Form,
    mesh: Mesh,
    fixed: Any = (),
    *,
    count: int,
    method: str = "auto",
    tolerance: float | None = None,
) -> tuple[Array, list[Any]]:
    """The `count` lowest eigenvalues of K u = lambda M u, and their modes, with u . M u = 1.

    The form is M dt(u) + K u, whose modes decay as exp(-lambda t), or M dt(u, 2) + K u, whose
    modes swing at the angular frequency sqrt(lambda).
    """
    _require_count("count", count)
    settings, statement = _settings(method, tolerance), Statement(form, mesh, fixed)
    if not statement.system.time_order:
        raise InputError("form: has no mass; write it with a derivative in time, as dt(u) * v * dx")
    if statement.varies_in_time:
        raise InputError("form: modes need coefficients that do not depend on t")
    found = solve_modes(statement.system, count, settings)
    fields = statement.layout.fields
    return found.eigenvalues, [fields(statement.mesh, s, found.statistics) for s in found.shapes]


def _find_kernel(system: System, operator: Operator) -> Kernel | None:
    """Only a symmetric form is sure to balance its loads against the motions themselves."""
    bends = any(sum(term.test.orders) > 1 for term in operator.terms)
    if (system.components > 1 or bends) and operator.is_symmetric:
        return rigid_kernel(system, operator, UNBALANCED)
    kernel = constant_kernel(system, operator)
    return kernel and replace(kernel, message=UNBALANCED)


def _settings(method: str, tolerance: float | None) -> Settings:
    if tolerance is not None and not 1e-15 <= tolerance < 1:
        raise InputError(f"tolerance: must lie between 1e-15 and 1, not {tolerance}")
    return Settings(method, tolerance)


def _require_count(key: str, value: Any) -> None:
    if not isinstance(value, int | np.integer) or value < 1:
        raise InputError(f"{key}: must be a whole number, 1 or more, not {value!r}")
