"""The knots of one axis through the rounds of an adaptive solve."""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis import Axis, Spline, along
from fem_relu.problem.setup import Setup
from fem_relu.studies.features import Feature
from fem_relu.studies.spacing import FIRST_CELL, denser, graded, sides_of, spaced

FEWEST_PARTS, MOST_PARTS = 0.6, 4.0
"""What a cell may become in one round, since its error says little about a very different width."""
MOST_PARTS_AT_MARK = 100.0
SUSPECT_RATE, SLOWEST_RATE, SINGULAR_RATE = 1.5, 0.25, 3.0
REFERENCE_GAIN = 6
"""How much smaller the error of a reference should be, if twice the cells can give that."""
SAME_MARK = 1e-7
ROUNDING = 1e-13
NARROWEST = 2e-9
"""The share of an axis below which a cell is not cut, so that its knots stay distinct."""


def poles_of(setup: Setup, features: Sequence[Feature] = ()) -> dict[str, list[float]]:
    """By axis, the positions of point sources, of values held at points, and of poles in data."""
    domain, tables = setup.domain, setup.tables
    poles = {n: [f.position for f in features if f.axis == n and not f.width] for n in domain.names}
    places = {f"point_source[{i}].at": entry.at for i, entry in enumerate(tables.point_source)}
    places |= {f"constraint[{i}].at": own.at for i, own in enumerate(tables.constraint) if own.at}
    for key, given in places.items():
        place = [np.array(x) for x in setup.scope.point(key, given)]
        in_box = place if domain.map.is_identity else domain.map.to_box(place)[0]
        for name, position in zip(domain.names, in_box, strict=True):
            poles[name].append(float(position))
    return poles


def marks_of(setup: Setup, name: str, poles: Sequence[float]) -> Array:
    """The places on one axis where the solution may be singular, which must be knots."""
    start, end = setup.domain.bounds[name]
    marks = np.union1d([start, end], setup.breaks[name])
    for pole in poles:
        if start < pole < end and np.abs(marks - pole).min() > SAME_MARK * (end - start):
            marks = np.union1d(marks, pole)
    return marks


def looks_singular(solution: Sequence[Spline], index: int, sides: Array) -> Array:
    """Whether the highest derivative along an axis leaps in the cell on each side of a mark."""
    space = solution[0].space
    axis, coefficients = space.axes[index], np.stack([part.coefficients for part in solution])
    highest = along(axis.matrix(axis.knots[:-1], axis.degree), coefficients, index + 1)
    sizes = np.abs(np.moveaxis(highest, index + 1, 0)).reshape(axis.cells, -1).max(axis=1)
    ways = sides[:, 1].astype(int)
    first = axis.nearest_knots(sides[:, 0]) - (ways < 0)
    further = (first + ways * np.arange(1, 4)[:, None]).clip(0, axis.cells - 1)
    noise = ROUNDING * np.abs(coefficients).max() * (2 / axis.widths[first]) ** axis.degree
    # Beside a corner or a crack the leap is about twice the degree, or more.
    leap = 1.3 * axis.degree
    return sizes[first] > noise + leap * np.where(further == first, 0, sizes[further]).max(axis=0)


class Grading:
    """Knots that include the `marks`, and the rate at which the error falls in each cell.

    The L2 error in a cell of width h goes as h^rate. Where the solution is smooth the rate is
    the order plus 1/2. Beside a mark it may be far lower, and there it is measured.
    """

    def __init__(self, marks: Array, knots: Array, order: float, poles: Sequence[float]) -> None:
        self.marks, self.knots, self.smooth_rate = marks, knots, order + 0.5
        self.sides = sides_of(marks)
        gaps = np.abs(self.sides[:, :1] - np.array(poles)).min(axis=1, initial=np.inf)
        self._at_pole = gaps <= SAME_MARK * np.ptp(marks)
        self.rates = np.where(self._at_pole, SUSPECT_RATE, self.smooth_rate)
        self.narrowest = max(NARROWEST * np.ptp(marks), 1e4 * np.spacing(np.abs(marks).max()))
        self.witnesses = marks
        """Knots that each reference has: those that show a feature for which there is no room."""
        self._last: tuple[Array, Array] | None = None

    @property
    def beside_marks(self) -> Array:
        """The cell on each side of each mark."""
        return np.searchsorted(self.knots, self.sides[:, 0]) - (self.sides[:, 1] < 0)

    def piled_up(self, differences: Array, unresolved: Array) -> Array:
        """The error beside each mark, where much of it lies there although the cells show all.

        Stabilised convection does that: it smears a layer that is too thin over a few cells.
        """
        ways = self.sides[:, 1].astype(int)
        near = (self.beside_marks + ways * np.arange(3)[:, None]).clip(0, len(differences) - 1)
        seen, explained = (np.linalg.norm(own[near], axis=0) for own in (differences, unresolved))
        share = np.diff(self.knots)[near].sum(axis=0) / np.ptp(self.marks)
        is_piled = seen**2 > np.maximum(0.2, 2 * share) * np.sum(differences**2)
        return np.where(is_piled & (seen > 5 * explained), seen, 0)

    def learn(self, errors: Array, is_singular: Array) -> None:
        """Update the rates from the error in each cell, on the sides that look or were singular."""
        widths, errors = np.diff(self.knots)[self.beside_marks], errors[self.beside_marks]
        errors = errors.clip(np.finfo(float).tiny ** 0.5)
        rates = np.where(self.rates < self.smooth_rate, self.rates, SUSPECT_RATE)
        if self._last is not None:
            shrinking = np.log(self._last[0] / widths)
            seen = np.log(self._last[1] / errors) / shrinking.clip(0.5)
            rates = np.where(shrinking > 0.5, seen, rates)
        rates = np.where(is_singular | self._at_pole | self.is_slow, rates, np.inf)
        self.rates = rates.clip(SLOWEST_RATE, self.smooth_rate)
        self._last = widths, errors

    @property
    def is_slow(self) -> Array:
        """The sides where a few more cells would hardly lower the error."""
        return self.rates < min(SINGULAR_RATE, self.smooth_rate)

    def reference(self, depth: float) -> Array:
        """Knots on which the error is much smaller: beside a singularity, by about 2^depth."""
        factor = min(2, REFERENCE_GAIN ** (1 / (self.smooth_rate - 0.5)))
        widths = np.diff(self.knots)[self.beside_marks]
        levels = np.minimum(depth / self.rates.clip(0.7), np.log2(32 * widths / self.narrowest))
        knots = denser(self.knots, self.marks, factor)
        knots = graded(knots, self.sides, np.where(self.is_slow, levels, 0))
        gaps = np.abs(knots[Axis(knots).nearest_knots(self.witnesses)] - self.witnesses)
        return np.union1d(knots, self.witnesses[gaps > self.narrowest])

    def parts(self, errors: Array, allowed: float) -> Array:
        """Into how many parts to cut each cell, if smooth, for each to have the `allowed` error."""
        return ((errors / allowed) ** (1 / self.smooth_rate)).clip(FEWEST_PARTS, MOST_PARTS)

    def proposal(self, errors: Array, allowed: float, coarsen: bool) -> Array:
        """Knots on which each cell should have about the `allowed` error."""
        widths, fewest = np.diff(self.knots), FEWEST_PARTS if coarsen else 1
        wishes = widths / self.parts(errors, allowed).clip(fewest)
        is_slow = self.rates < self.smooth_rate
        cells = self.beside_marks[is_slow]
        parts = (errors[cells] / allowed) ** (1 / self.rates[is_slow])
        at_marks = widths[cells] / parts.clip(fewest, MOST_PARTS_AT_MARK) / FIRST_CELL
        return spaced(
            self.marks,
            np.append(self.knots[:-1] + widths / 2, self.sides[is_slow, 0]),
            np.append(wishes, at_marks).clip(self.narrowest),
        )
