"""Follow a system in time, from its initial state."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.system import System
from fem_relu.errors import InputError, NotFiniteError, TooLargeError
from fem_relu.expressions import ZERO, Expression
from fem_relu.expressions.jumps import distinct
from fem_relu.parallel import serial_blas
from fem_relu.solvers.constrained.constraints import Constraints
from fem_relu.solvers.modal import ModalBasis
from fem_relu.solvers.settings import Settings, Statistics, UnsuitableError
from fem_relu.solvers.transient.evolution import Data, FullEvolution
from fem_relu.solvers.transient.modal_evolution import Drive, ModalEvolution
from fem_relu.solvers.transient.moments import Inertia, Moment
from fem_relu.solvers.transient.reduction import reduced_evolution
from fem_relu.solvers.transient.schemes import ESDIRK4, MIDPOINT, MIDPOINT4, TR_BDF2, Scheme
from fem_relu.solvers.transient.stepping import Stepper, Tally
from fem_relu.solvers.transient.timeline import Timeline

FRAMES = 20
REDUCED_ENTRIES = 72_000
"""With fewer entries than this in the matrix, the steps are quicker than a reduced basis."""


@dataclass(frozen=True)
class Schedule:
    """From 0 to `end` in equal `steps`, or else in steps that each meet the `tolerance`.

    After the initial state come `frames` moments that are evenly spread, and between them others,
    so that there are up to `samples` in all.
    """

    end: float
    steps: int | None = None
    tolerance: float | None = None
    frames: int = FRAMES
    samples: int = 0


@dataclass
class Course:
    """The last moment, and how it was reached."""

    final: Moment
    statistics: Statistics
    scheme: Scheme
    tolerance: float | None
    tally: Tally
    notes: list[str] = field(default_factory=list)


def solve_in_time(
    system: System,
    schedule: Schedule,
    initial: Sequence[Expression] | None = None,
    initial_rate: Sequence[Expression] | None = None,
    settings: Settings | None = None,
    visit: Callable[[Moment], None] = lambda moment: None,
    constraints: Callable[[float], Constraints] | None = None,
    constraint_data: Sequence[Expression] = (),
) -> Course:
    """Solve from one `initial` formula for each component, by default zero, and `visit` moments.

    `constraints` gives those that hold at a time, and `constraint_data` are their formulas.
    """
    if not 0 < schedule.end < np.inf:
        raise InputError("time.end: must be positive, since time starts at 0")
    if system.time_order > 2:
        raise InputError("time: derivatives in time past the second are not supported")
    if constraints is not None and system.time_order > 1:
        raise InputError(
            "constraint: cannot be combined with inertia, since impact is not modelled"
        )
    formulas = [term.coefficient for term in system.terms] + [t.value for t in system.traces]
    timeline = Timeline(system.mesh, [*formulas, *constraint_data], schedule.end)
    run = _Run(Data(system, settings or Settings()), schedule, timeline, constraints)
    given = [own or [ZERO] * system.components for own in (initial, initial_rate)]
    with serial_blas():
        return run.follow(given[: run.data.order], visit)


@dataclass
class _Run:
    data: Data
    schedule: Schedule
    timeline: Timeline
    constraints: Callable[[float], Constraints] | None

    def follow(
        self, initial: Sequence[Sequence[Expression]], visit: Callable[[Moment], None]
    ) -> Course:
        schedule, first = self.schedule, self._first_time()
        inertia = Inertia(self.data, initial, first)
        scheme, start = self._scheme(inertia), inertia.start()
        tolerance = None if schedule.steps else schedule.tolerance or self._tolerance()
        evolution = self._evolution(start, first, tolerance)
        moment = Moment(0.0, schedule.frames > 0, inertia.stated, inertia.reactions, None)
        visit(moment)
        stepper = Stepper(evolution, scheme, self.timeline, tolerance, *self._wave_steps(inertia))
        stops = self._stops(schedule.steps, resolved=not schedule.steps)
        for time, rows, is_frame in self._moments(stepper, stops, schedule.samples):
            at = self.timeline.inside(time, 0, time)

            def state(rows: Array = rows, at: float = at) -> Array:
                found = evolution.coefficients(rows).reshape(-1, *self.data.system.shape)
                return inertia.aligned(found, at) if scheme.conserving else found

            def reactions(rows: Array, _: float, at: float = at) -> Array:
                return inertia.reactions(rows, at)

            forces = evolution.forces if isinstance(evolution, FullEvolution) else None
            visit(moment := Moment(time, is_frame, state, reactions, forces))
        statistics = evolution.statistics
        statistics = replace(statistics, method=f"{scheme.name}+{statistics.method}")
        notes = list(self._notes(stops, stepper.tally, inertia))
        return Course(moment, statistics, scheme, tolerance, stepper.tally, notes)

    def _first_time(self) -> float:
        """Zero, or a hair later if the data jump or, like erfc(x / sqrt(t)), have no value then."""
        timeline, system = self.timeline, self.data.system
        if timeline.varies:
            try:
                system.held_values(0.0)
                system.require_finite_data(0.0)
            except NotFiniteError:
                return timeline.gap
        return timeline.inside(0, 0, timeline.end)

    def _scheme(self, inertia: Inertia) -> Scheme:
        fixed, system = bool(self.schedule.steps), self.data.system
        if system.time_order > 1 and inertia.is_definite:
            if fixed:
                return MIDPOINT
            # The composition steps back in time, which damping forbids.
            if not system.jacobian_terms([np.ones(system.shape)] * 3, weights={1: 1.0}):
                return MIDPOINT4
        # Contact makes the solution kink in time, so a high order would gain nothing.
        return TR_BDF2 if fixed or self.constraints else ESDIRK4

    def _tolerance(self) -> float:
        """Below the error that the grid can reach, within what is affordable."""
        space = self.data.system.space
        return min(max(max(space.cells) ** -(space.degree + 1.0), 1e-6), 1e-5)

    def _wave_steps(self, inertia: Inertia) -> tuple[float, float]:
        """The floor and the opening step of a wave, from the highest frequency on the grid.

        By default the steps need not outdo the grid. They open short, because the estimate of
        the error is blind to an oscillation that one step passes over by thousands of periods.
        """
        data, free = self.data, self.data.system.free
        if self.schedule.steps or data.order < 2 or not inertia.is_definite:
            return 0.0, np.inf
        stiffness = data.system.operator(inertia.first_state, inertia.time)
        squares = np.abs(stiffness.diagonal()[free]) / inertia.diagonal[free]
        if not squares.any():
            return 0.0, np.inf
        radian = float(squares.max() ** -0.5)
        has_floor = not self.schedule.tolerance and data.system.unknowns >= 16
        return 0.2 * radian * has_floor, 100 * radian

    def _evolution(
        self, start: Array, first: float, tolerance: float | None
    ) -> FullEvolution | ModalEvolution:
        data, system = self.data, self.data.system
        is_plain = data.is_invariant and not self.constraints and data.settings.method == "auto"
        if is_plain and data.held is not None and system.unknowns and system.time_order:
            drive = Drive(data, start[0], first)
            with suppress(UnsuitableError):
                return self._separated(drive, start)
            with suppress(UnsuitableError, TooLargeError):
                return self._reduced(drive, data.settings.tolerance or min(tolerance or 1, 1e-8))
        accuracy = data.settings.tolerance or (1e-3 * tolerance if tolerance else 1e-10)
        return FullEvolution(data, start, accuracy, self.constraints)

    def _separated(self, drive: Drive, start: Array) -> ModalEvolution:
        (stiffness, *masses), system = self.data.operators, self.data.system
        basis = ModalBasis(stiffness, masses, system.free)
        if basis.masses[-1] <= 0:
            raise UnsuitableError("there is no mass")
        basis.require_accuracy(stiffness)
        forces = np.stack([basis.analyse(own.reshape(system.shape)) for own in drive.vectors])
        rates = [basis.amplitudes(own.reshape(system.shape)) for own in start[1:]]
        statistics = Statistics(basis.name, "each mode of the axes moves on its own", 0, 0.0)
        return ModalEvolution(drive, basis, forces, rates, statistics)

    def _reduced(self, drive: Drive, tolerance: float) -> ModalEvolution:
        data, system, schedule = self.data, self.data.system, self.schedule
        space = system.space
        if (
            data.order > 1
            or data.load is None
            or space.dimension == 1
            or system.unknowns * (2 * space.degree + 1) ** space.dimension < REDUCED_ENTRIES
            or not all(operator.is_symmetric for operator in data.operators)
            or data.operators[1].diagonal()[system.free].min() <= 0
        ):
            raise UnsuitableError("a reduced basis would not pay")
        count = min(max(schedule.frames, schedule.samples, FRAMES), schedule.steps or 10**9)
        stops = self._stops(min(3 * count, schedule.steps or 10**9), resolved=True)

        def course(evolution: ModalEvolution) -> Array:
            stepper = Stepper(evolution, TR_BDF2, self.timeline, None)
            return np.array([rows[0] for _, rows, _ in self._moments(stepper, stops, count)])

        shift, budget = 10 * count**0.5 / schedule.end, 3 * (schedule.steps or 1000)
        return reduced_evolution(drive, shift, tolerance, course, budget)

    @cached_property
    def _frames(self) -> Array:
        schedule = self.schedule
        shares = np.arange(1, schedule.frames + 1) / max(schedule.frames, 1)
        if schedule.steps:
            shares = np.unique(np.round(shares * schedule.steps).clip(1)) / schedule.steps
        return shares * schedule.end

    def _stops(self, steps: int | None, resolved: bool) -> Array:
        timeline, end = self.timeline, self.schedule.end
        stops = np.linspace(0, end, (steps or self.schedule.frames or 1) + 1)
        if len(timeline.breaks):
            stops = distinct(np.concatenate([stops, timeline.breaks]), timeline.gap)
        return timeline.resolved(stops) if resolved else stops

    def _moments(
        self, stepper: Stepper, stops: Array, samples: int
    ) -> Iterator[tuple[float, Array, bool]]:
        """The steps that end on a frame, or first pass a sample's time, and the last one."""
        end, gap, breaks = self.schedule.end, self.timeline.gap, self.timeline.breaks
        restarts = np.arange(len(stops)) == 0
        restarts[np.searchsorted(stops, breaks - gap)] = True
        frames, passed = iter(self._frames.tolist()), 0
        due = next(frames, np.inf)
        for time, rows in stepper.march(stops, restarts):
            is_frame = time >= due - gap
            while time >= due - gap:
                due = next(frames, np.inf)
            if (reached := int((time + gap) / end * samples)) > passed or is_frame or time == end:
                passed = reached
                yield time, rows, is_frame

    def _notes(self, stops: Array, tally: Tally, inertia: Inertia) -> Iterator[str]:
        steps, timeline = self.schedule.steps, self.timeline
        if self.data.order > 1 and not inertia.is_definite:
            yield "The inertia vanishes somewhere, so the scheme damps what it cannot resolve."
        if not steps:
            return
        if len(stops) > steps + 1:
            yield "Steps were split where the data jump or kink in time."
        if tally.rejected:
            yield "Steps were split where Newton's method needed shorter ones."
        if timeline.varies and steps < 10**4 and len(timeline.resolved(stops)) > len(stops):
            yield "The data change within a step; take more steps, or leave time.steps out."
