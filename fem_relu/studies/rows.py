"""The rows of a study, and the orders and limits that a series of them shows."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import log
from typing import Any

import numpy as np

from fem_relu.problem.result import Result
from fem_relu.studies.extrapolation import Limit, extrapolate
from fem_relu.studies.rounding import Rounding, quantities_of
from fem_relu.studies.smoothness import Smoothness
from fem_relu.studies.sweep import Run

FIXED_STEP_ORDER = 2
"""Of the schemes that take equal steps, for heat and for waves."""


@dataclass
class Row:
    """One solve. An order is None in a series' first row, and next to a row at round-off."""

    parameters: dict[str, Any]
    degree: int
    cells: list[int]
    steps: int | None
    unknowns: int
    seconds: float
    report: dict[str, float]
    estimate: float | None
    """The relative L2 error, if a tolerance chose the grid."""
    width: float | None = None
    """The mean width of a cell, or the time step if only that is refined."""
    errors: dict[str, float] = field(default_factory=dict)
    orders: dict[str, float | None] = field(default_factory=dict)
    expected: dict[str, float] = field(default_factory=dict)
    round_off: list[str] = field(default_factory=list)
    """The errors that are no more than rounding."""


class Series:
    """The runs of one variant at one degree, from coarse to fine, and the rows found so far."""

    def __init__(self, runs: Sequence[Run]) -> None:
        self.runs, self.variant = runs, runs[0].variant
        self.in_time = runs[0].steps != runs[-1].steps
        self.in_space = runs[0].cells is not runs[-1].cells
        self.rows: list[Row] = []
        self.tried = 0
        self._floors: list[dict[str, float]] = []
        self._noise: dict[str, float] = {}
        self._time_order = FIXED_STEP_ORDER if self.in_time else np.inf

    def add(self, run: Run, result: Result, seconds: float, errors: dict[str, float]) -> Row:
        space, rounding, details = result.mesh.space, Rounding(result), result.answer.details
        row = Row(
            self.variant.values,
            space.degree,
            list(space.cells),
            run.steps,
            result.unknowns,
            seconds,
            quantities_of(result),
            details.get("accuracy", {}).get("estimate"),
            errors=errors,
        )
        self._noise = rounding.of_quantities()
        self._floors.append(rounding.of_errors())
        self.rows.append(row)
        self._update()
        return row

    def blur(self, floors: dict[str, float]) -> None:
        """Allow for the rounding of the reference that the errors were measured against."""
        self._floors = [{kind: own[kind] + floors[kind] for kind in own} for own in self._floors]
        self._update()

    def _update(self) -> None:
        """Work out the widths and the orders from the errors."""
        for row, width, floors in zip(self.rows, self._widths(), self._floors, strict=True):
            row.width = width
            row.round_off = [kind for kind, error in row.errors.items() if error <= floors[kind]]
            row.orders = dict.fromkeys(row.errors)
            row.expected = self.expected() if row.errors else {}
        for coarse, fine in pairwise(self.rows):
            if coarse.width and fine.width and fine.width < coarse.width:
                known = fine.errors.keys() & coarse.errors.keys()
                for kind in known - {*coarse.round_off, *fine.round_off}:
                    gain = log(coarse.errors[kind] / fine.errors[kind])
                    fine.orders[kind] = gain / log(coarse.width / fine.width)

    def _widths(self) -> list[float | None]:
        setup, rows = self.variant.setup, self.rows
        if (time := setup.tables.time) and self.in_time and not self.in_space:
            return [setup.scope.number("time.end", time.end) / (row.steps or 1) for row in rows]
        if not rows:
            return []
        # The axis that is refined most sets the order; among equals, the one with the widest cells.
        lengths = np.ptp(list(setup.domain.bounds.values()), axis=1)
        first, last = np.array(rows[0].cells), np.array(rows[-1].cells)
        axis = np.lexsort([lengths / last, last / first])[-1]
        return [float(lengths[axis] / row.cells[axis]) for row in rows]

    def expected(self) -> dict[str, float]:
        """The orders that theory gives where the solution has no corner singularity."""
        degree, smoothness = self.rows[0].degree, self.variant.smoothness
        order = float(smoothness.order(degree))
        if self.variant.setup.equation.continuity:
            order = min(order, 2 * degree - 2)
        slope = {Smoothness.STAIRCASE: 0.5, Smoothness.FRONT: 1.5}.get(smoothness, np.inf)
        orders = {"l2": order, "h1": min(slope, degree), "max": order}
        if not self.in_space:
            return dict.fromkeys(orders, float(self._time_order)) if self.in_time else {}
        in_time = self._time_order * self._steps_per_cell()
        return {kind: float(min(own, in_time)) for kind, own in orders.items()}

    def _steps_per_cell(self) -> float:
        """The s of steps ~ cells^s, where both are refined together."""
        first, last = self.rows[0], self.rows[-1]
        growth = max(np.divide(last.cells, first.cells))
        if not (self.in_time and first.steps and last.steps and growth > 1):
            return 1.0
        return log(last.steps / first.steps) / log(growth)

    @property
    def is_slow(self) -> bool:
        """Whether the last order in L2 is clearly below the expected one."""
        order = self.rows[-1].orders.get("l2") if self.rows else None
        return order is not None and order < self.rows[-1].expected["l2"] - 0.5

    def limits(self) -> dict[str, Limit]:
        """The extrapolated value of each quantity, other than the errors themselves."""
        rows = list({row.width: row for row in self.rows}.values())
        if not rows or not (self.in_time or self.in_space):
            return {}
        errors = [own.name for own in self.variant.setup.report if own.entry.error]
        is_erratic = self.in_space and self.variant.smoothness is Smoothness.STAIRCASE
        # Integrals, fluxes and eigenvalues converge at up to twice the order of the energy.
        fastest = 2 * self.expected()["h1"] if self.in_space else self._time_order
        widths = [row.width or 0.0 for row in rows]
        return {
            name: extrapolate(
                widths, [row.report[name] for row in rows], noise, fastest, is_erratic
            )
            for name, noise in self._noise.items()
            if name not in errors
        }
