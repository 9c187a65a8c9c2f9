"""What the data do in time: where they jump or kink, and where a long step would miss them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import TRIAL
from fem_relu.assembly.mesh import Mesh
from fem_relu.expressions import Expression, Operation, Points, Program, derivative, symbol, walk
from fem_relu.expressions.jumps import SAME_PLACE, distinct, find_jumps, may_jump

SAMPLES = 4097
PLACES = 48
"""How many random points stand for the domain, where a datum varies in space too."""
RESCANNED = 300
MAX_CENTRES = 400
VISIBLE = 0.02
"""The share of its range by which a datum may stray from a parabola within one step."""
BUMPS = ("exp", "tanh", "erf", "erfc", "atan", "cosh", "hypot", "sqrt", "^", "/")
"""Operations that can make a narrow pulse near a zero or a turning point of an operand."""


class Timeline:
    """The times in (0, end) at which steps must stop, whatever the error control thinks."""

    def __init__(self, mesh: Mesh, data: Sequence[Expression], end: float) -> None:
        self.end, self.gap = end, SAME_PLACE * end
        nodes = list(walk(*data, through=frozenset("t")))
        self.varies = bool(nodes)
        self.breaks = self._times = np.empty(0)
        self._signals, self._jumps = np.empty((0, 0)), self.varies and may_jump(*data)
        if not nodes:
            return
        timed = [node for node in nodes if node.names == {"t"}]
        self.breaks = self._switches(timed, 0, end)
        if 0 < len(self.breaks) <= RESCANNED:
            # A short pulse in each period shows only once the periods are told apart.
            edges = [0, *self.breaks, end]
            more = [self._switches(timed, a + self.gap, b - self.gap) for a, b in pairwise(edges)]
            self.breaks = distinct(np.concatenate([self.breaks, *more]), self.gap)
        self._times = self._sample_times(timed)
        self._signals = _sampled(mesh, data, nodes, self._times)

    def _switches(self, timed: Sequence[Expression], start: float, end: float) -> Array:
        return find_jumps(timed, {"t": (start, end)}).planes["t"] if start < end else np.empty(0)

    def _sample_times(self, timed: Sequence[Expression]) -> Array:
        """Evenly spread times, and ever closer ones round each place where a pulse could hide."""
        bumps = [node for node in timed if isinstance(node, Operation) and node.name in BUMPS]
        operands = [part for node in bumps for part in node.operands if part.names]
        signs = [f < 0 for part in operands for f in (part, derivative(part, symbol("t")))]
        centres = np.concatenate([[0, self.end], self._switches(signs, 0, self.end), self.breaks])
        reaches = self.end * 2.0 ** -np.arange(10, 34, 0.5 if len(centres) < MAX_CENTRES else 6)
        near = (centres[:, None] + np.concatenate([-reaches, reaches])).ravel()
        # An irregular spacing cannot fall in with a period.
        even = np.arange(SAMPLES) + np.random.default_rng(0).uniform(0, 1, SAMPLES)
        times = np.concatenate([even * self.end / SAMPLES, near])
        return np.unique(times[(times > 0) & (times < self.end)])

    def inside(self, time: float, start: float, end: float) -> float:
        """The time, kept clear of the ends of a stretch, where the data may jump."""
        if not self._jumps:
            return time
        margin = min(2 * self.gap, (end - start) / 4)
        return min(max(time, start + margin), end - margin)

    def hides(self, start: float, end: float) -> bool:
        """Whether some datum does between two times what its ends and middle do not show."""
        low, high = np.searchsorted(self._times, [start + self.gap, end - self.gap])
        if high - low < 5:
            return False
        times, values = self._times[low:high], self._signals[low:high]
        picks = [0, int(np.searchsorted(times, (start + end) / 2).clip(1, len(times) - 2)), -1]
        powers = np.vander((times - start) / (end - start), 3)
        parabolas = powers @ np.linalg.lstsq(powers[picks], values[picks])[0]
        return bool(np.abs(values - parabolas).max(initial=0) > VISIBLE)

    def resolved(self, stops: Array) -> Array:
        """The stops, with each stretch between them halved until it hides nothing."""

        def ends(start: float, end: float) -> Iterator[float]:
            if self.hides(start, end):
                yield from ends(start, (start + end) / 2)
                yield from ends((start + end) / 2, end)
            else:
                yield end

        return np.array([stops[0], *(time for pair in pairwise(stops) for time in ends(*pair))])

    def strongest(self) -> list[tuple[float, float]]:
        """Up to three times at which a datum is farthest from its start, and for how long."""
        changes = np.abs(self._signals - self._signals[:1])
        peaks = list(dict.fromkeys(changes.argmax(axis=0))) if changes.size else []
        totals = np.trapezoid(changes, self._times, axis=0)
        # The shortest of the durations, so that a pulse is never taken to last.
        durations = [np.min(totals / changes[peak].clip(1e-200)) for peak in peaks]
        return [
            (float(self._times[peak]), float(np.clip(duration, self.gap, self.end)))
            for peak, duration in zip(peaks[:3], durations, strict=False)
        ]


def _sampled(
    mesh: Mesh, data: Sequence[Expression], nodes: Sequence[Expression], times: Array
) -> Array:
    """One column, of range 1, for each summand of the data at each of some places."""
    parts = [*data]
    for node in nodes:
        if isinstance(node, Operation):
            is_sum = node.name in "+-" or TRIAL in node.names
            parts += [part for part in node.operands if is_sum or part.names == {"t"} < node.names]
    signals = [p for p in dict.fromkeys(parts) if "t" in p.names and TRIAL not in p.names]
    random = np.random.default_rng(0)
    places = {axis.name: random.uniform(axis.start, axis.end, (1, PLACES)) for axis in mesh.space}
    columns = []
    for values in Program(signals)(Points({"t": times[:, None], **places})):
        values = np.broadcast_to(values, (len(times), values.shape[1]))
        values = values[:, np.isfinite(values).all(axis=0)]
        ranges = np.ptp(values, axis=0)
        varying = ranges > max(0.1 * ranges.max(initial=0), 1e-13 * np.abs(values).max(initial=0))
        columns.append((values - values[:1])[:, varying] / ranges.max(initial=1e-300))
    return np.hstack([np.empty((len(times), 0)), *columns])
