"""Take the steps of a Runge-Kutta scheme, and choose their lengths."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import frexp
from typing import Protocol

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import SolveError
from fem_relu.solvers.linear import EPSILON
from fem_relu.solvers.newton import StalledError
from fem_relu.solvers.transient.schemes import Scheme, Tableau
from fem_relu.solvers.transient.timeline import Timeline

MAX_ATTEMPTS = 2_000_000
PACE_ATTEMPTS = 5000
"""The pace is judged over so many tries, so that a hopeless run ends early."""
STALLS, ADAPTIVE_STRETCH, EQUAL_STRETCH = 100, 0.05, 1e-3
"""So many failures of Newton's method within such a share of the run mean that it is stuck."""
DECAY = 1e-6
"""A decaying solution keeps its relative accuracy down to this share of its peak."""


class Evolution(Protocol):
    """An equation in time, in some coordinates. A state has a row for u and, for waves, for u_t."""

    start: Array
    is_constrained: bool

    @property
    def origins(self) -> list[Array]:
        """The coordinates of zero and of the initial mean, from which sizes are measured."""
        ...

    def stage(self, time: float, bases: Array, step: float) -> Array:
        """Rows u, u_t, ... that solve the equation, with rows[n] = bases[n] + step rows[n + 1]."""
        ...

    def response(self, time: float, rows: Array, change: Array, step: float) -> Array:
        """How far u moves in that stage if its bases move by `change`."""
        ...

    def norm(self, vector: Array) -> float: ...


@dataclass
class Tally:
    steps: int = 0
    rejected: int = 0
    shortest: float = np.inf
    longest: float = 0.0


class Stepper:
    """Steps from each stop to the next, in one go or, with a `tolerance`, as the error allows.

    A step is always its stretch over a power of two, so few lengths ever need a solver. One that
    is no longer than `floor` is accepted whatever its error. The first one after a restart is no
    longer than `opening`.
    """

    def __init__(
        self,
        evolution: Evolution,
        scheme: Scheme,
        timeline: Timeline,
        tolerance: float | None,
        floor: float = 0.0,
        opening: float = np.inf,
    ) -> None:
        self.evolution, self.scheme, self.timeline = evolution, scheme, timeline
        self.tolerance, self.floor, self.tally = tolerance, floor, Tally()
        self.order, self.opening = len(evolution.start), opening
        self._size = self._peak = self._measure(evolution.start[0]) if tolerance else 0.0
        self._speed = 0.0
        self._stalls: deque[float] = deque(maxlen=STALLS)
        self._paced_tries, self._paced_time = 0, 0.0
        self._coming: float | None = None

    def march(self, stops: Array, restarts: Array) -> Iterator[tuple[float, Array]]:
        """The time and the rows u, u_t, ... after each step. No rate outlives the `restarts`."""
        rows, wanted, timeline = self.evolution.start, np.inf, self.timeline
        self._rates = np.empty((len(self.scheme.then.weights), *rows.shape))
        for (start, end), restart in zip(pairwise(map(float, stops)), restarts, strict=False):
            position, span = 0.0, end - start
            if restart:
                rows = self._restarted(rows, timeline.inside(start, start, end), span)
                wanted = min(wanted, self.opening)
            while position < 1:
                share = 2.0 ** (frexp(min(wanted / span * (1 + 1e-9), 1))[1] - 1)
                while position % share:
                    share /= 2
                time, step = start + position * span, share * span
                self._require_progress(time, step)
                try:
                    new, factor = self._attempt(rows, time, step, (start, end))
                except StalledError:
                    new, factor = None, 0.25
                    self._count_stall(time)
                if new is None:
                    self.tally.rejected += 1
                    wanted = step * factor
                    continue
                rows, position = new, position + share
                wanted = step if factor < 1.5 and wanted < np.inf else max(step * factor, wanted)
                if self.tolerance and wanted == np.inf:
                    wanted = step * factor
                self.tally.steps += 1
                self.tally.shortest = min(self.tally.shortest, step)
                self.tally.longest = max(self.tally.longest, step)
                yield (end if position == 1 else time + step), rows

    def _restarted(self, rows: Array, time: float, span: float) -> Array:
        """The state without its rate. A jump onto a bound is made at once, not extrapolated."""
        state = rows[: self.order]
        if self.evolution.is_constrained:
            return self.evolution.stage(time, state, 1e-10 * span)[: self.order]
        return state

    def _require_progress(self, time: float, step: float) -> None:
        end, tries = (
            self.timeline.end,
            self.tally.rejected + self.tally.steps * bool(self.tolerance),
        )
        if step < max(1e-13 * time, 1e-30 * end):
            raise SolveError(
                f"the steps in time did not converge: they shrank to {step:.2g} at t = {time:.6g}, "
                "where the solution may blow up or leave the range of a formula"
            )
        if tries < self._paced_tries + PACE_ATTEMPTS:
            return
        # While t still doubles, the steps are growing out of a sharp start.
        needed = end * PACE_ATTEMPTS / MAX_ATTEMPTS
        if time - self._paced_time < min(needed, self._paced_time) or tries >= MAX_ATTEMPTS:
            raise SolveError(
                f"the steps in time did not converge: {tries:,} tries reached t = {time:.6g} of "
                f"{end:.6g}, and at their latest pace a run takes over {MAX_ATTEMPTS:,}; shorten "
                "time.end, loosen time.tolerance or give time.steps"
            )
        self._paced_tries, self._paced_time = tries, time

    def _count_stall(self, time: float) -> None:
        self._stalls.append(time)
        stretch = (ADAPTIVE_STRETCH if self.tolerance else EQUAL_STRETCH) * self.timeline.end
        if len(self._stalls) == STALLS and time - self._stalls[0] < stretch:
            raise SolveError(
                f"Newton's method did not converge on {STALLS} steps between t = "
                f"{self._stalls[0]:.6g} and {time:.6g}; the solution may blow up, or a formula may "
                "jump with u and need smoothing, as by tanh"
                + ", or equal steps (time.steps)"
                * bool(self.tolerance)
            )

    def _attempt(
        self, rows: Array, time: float, step: float, stretch: tuple[float, float]
    ) -> tuple[Array | None, float]:
        """The rows after one step, or None if it is too inexact, and a factor for the next one."""
        evolution, state, rates = self.evolution, rows[: self.order], self._rates
        tableau = self.scheme.then if len(rows) > self.order else self.scheme.first
        for index, (row, node) in enumerate(zip(tableau.matrix, tableau.nodes, strict=True)):
            if not row[index]:
                rates[0] = rows[1:]
                continue
            moment, own = self.timeline.inside(time + node * step, *stretch), step * row[index]
            bases = _advanced(state, step * row[:index], rates)
            last = evolution.stage(moment, bases, own)
            rates[index] = last[1:]
        new = _advanced(state, step * tableau.weights, rates) if self.scheme.conserving else last
        if not max(new[0].max(), -new[0].min()) < 1e120:
            raise SolveError(f"the solution did not converge: it overflows near t = {time:.6g}")
        if not self.tolerance:
            return new, 2.0
        change = _advanced(0, step * tableau.errors, rates)
        error = evolution.norm(evolution.response(moment, last, change, own))
        return self._judged(new, error, tableau, step)

    def _judged(
        self, new: Array, error: float, tableau: Tableau, step: float
    ) -> tuple[Array | None, float]:
        assert self.tolerance is not None
        norm, size = self.evolution.norm, self._measure(new[0])
        if self._coming is None:
            self._coming = 0.03 * max([size, *self._pulses()])
        scale = max(size, self._size, self._coming, DECAY * self._peak)
        if self.order > 1:
            # Nothing damps the errors of a wave, so they add up over the periods.
            scale, speed = max(scale, self._peak), max(self._speed, norm(new[1]))
            scale /= np.clip(speed / (scale or 1) * self.timeline.end / 30, 1, 100)
        allowed = self.tolerance * scale + 50 * EPSILON * norm(new[0] - self.evolution.origins[0])
        factor = 0.9 * (allowed / error) ** (1 / tableau.error_order) if error else np.inf
        factor = max(factor, self.floor / step)
        if error > allowed and step > self.floor * (1 + 1e-6):
            return None, max(factor, 1 / 16)
        self._size, self._peak = size, max(self._peak, size)
        self._speed = speed if self.order > 1 else 0.0
        if self._peak > self._coming:
            self._coming = 0.0
        return new, min(factor, 8.0)

    def _measure(self, u: Array) -> float:
        return min(self.evolution.norm(u - origin) for origin in self.evolution.origins)

    def _pulses(self) -> Iterator[float]:
        """Rough sizes of what the data will cause, so that their faint beginnings cost no steps."""
        for time, duration in self.timeline.strongest():
            try:
                yield self._measure(self.evolution.stage(time, self.evolution.start, duration)[0])
            except SolveError:
                continue


def _advanced(state: Array | float, weights: Array, rates: Array) -> Array:
    """state + weights . rates"""
    count = len(weights)
    total = (weights @ rates[:count].reshape(count, rates[0].size)).reshape(rates.shape[1:])
    total += state
    return total
