"""A problem in time."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import lru_cache, partial

import numpy as np

from fem_relu.assembly.system import System
from fem_relu.errors import InputError
from fem_relu.physics.model import Model
from fem_relu.problem.constraints import describe, discretise, varies_in_time
from fem_relu.problem.history import History
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Answer, Result
from fem_relu.problem.setup import Setup
from fem_relu.solvers.constrained.constraints import Constraints
from fem_relu.solvers.settings import Statistics
from fem_relu.solvers.transient.moments import Moment
from fem_relu.solvers.transient.run import FRAMES, Schedule, solve_in_time

UNDER_WAY = Statistics("steps in time", "the run is under way", 0, 0.0)
MOST_SAMPLES = 200
SAMPLED_UNKNOWNS = 1_000_000
"""The rows of the history, times the size of the grid, stay below this where they can."""


def run(setup: Setup, model: Model, system: System, observer: Observer) -> Answer:
    table, timing = setup.tables.time, setup.timing
    assert table is not None
    if table.initial_rate is not None and system.time_order < 2:
        raise InputError("time.initial_rate: has no effect without an inertia or a density")
    frames = FRAMES if table.frames is None else table.frames
    samples = int(np.clip(SAMPLED_UNKNOWNS // system.space.size, FRAMES, MOST_SAMPLES))
    history = History(setup, 8 * (system.time_order + 1) * system.components * system.space.size)
    constraints, inflows = _constraints(setup, system), model.inflows

    def answer_at(moment: Moment) -> tuple[Model, Answer]:
        answer = Answer(moment.state, UNDER_WAY, moment.reactions, moment.time)
        if constraints is None:
            return model, answer
        limits = constraints(moment.time)
        contact = describe(setup, system, limits, moment.state[0], moment.forces_under(limits))
        answer.fields, answer.details, answer.notes = contact.fields, contact.details, contact.notes
        return replace(model, inflows=inflows + contact.inflows), answer

    def result_at(moment: Moment) -> Result:
        own, answer = answer_at(moment)
        return Result(setup, own, system, answer)

    def visit(moment: Moment) -> None:
        observer.progress("Steps in time", moment.time / timing.end)
        if moment.is_frame and observer.wants_frames:
            observer.frame(result_at(moment))
        history.add(moment.time, partial(result_at, moment))

    course = solve_in_time(
        system,
        Schedule(timing.end, table.steps, table.tolerance, frames, samples),
        timing.initial,
        timing.initial_rate,
        setup.settings,
        visit,
        constraints,
        [formula for own in setup.constraints for formula in (own.quantity, *own.limits.values())],
    )
    final, answer = answer_at(course.final)
    model.inflows = final.inflows
    details = {"scheme": course.scheme.name, "end": timing.end, **asdict(course.tally)}
    if course.tolerance:
        details["tolerance"] = course.tolerance
    return replace(
        answer,
        statistics=course.statistics,
        history=history,
        details={"stepping": details, **answer.details},
        notes=course.notes + answer.notes,
    )


def _constraints(setup: Setup, system: System) -> Callable[[float], Constraints] | None:
    if not setup.constraints:
        return None
    if varies_in_time(setup):
        return lru_cache(2)(partial(discretise, setup, system))
    fixed = discretise(setup, system, 0.0)
    return lambda time: fixed
