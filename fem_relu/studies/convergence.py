"""Convergence studies: solve a problem on ever finer grids, and see how the errors fall."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError, ShortfallError, SolveError, TooLargeError
from fem_relu.problem.driver import solve_on
from fem_relu.problem.loading import ProblemSource, load
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.studies import tables
from fem_relu.studies.reference import distances, solve_reference
from fem_relu.studies.rounding import Rounding
from fem_relu.studies.rows import Row, Series
from fem_relu.studies.smoothness import Smoothness
from fem_relu.studies.solving import solve_setup
from fem_relu.studies.stage import Stage
from fem_relu.studies.sweep import Run, Variant, plan

if TYPE_CHECKING:
    from fem_relu.export.canvas import Picture

type Counts = int | Sequence[int] | None

GRID_KEYS = {"grid.cells", "grid.tolerance", "grid.max_unknowns"}
QUICK = 3.0
"""A solve of up to so many seconds may be repeated, to time it fairly."""


class Study:
    """A planned study. `run` fills in its rows, and goes on from there if it was interrupted.

    Each entry of `cells` is one number, or one for each axis. `steps` refines in time. `vary` maps
    parameters, or keys such as "grid.tolerance", to their values.
    """

    def __init__(
        self,
        problem: ProblemSource,
        cells: int | Sequence[Any] | None = None,
        degrees: Counts = None,
        steps: Counts = None,
        vary: Mapping[str, Sequence[Any]] | None = None,
        changes: Mapping[str, Any] | None = None,
    ) -> None:
        self.problem, changes = load(problem, changes), changes or {}
        degrees = changes.get("grid.degree") if degrees is None else degrees
        idle = sorted(GRID_KEYS & {*changes, *(vary or {})})
        if idle and (cells is not None or not (steps or vary)):
            raise InputError(
                f"{idle[0]}: has no effect in a sweep over cells; list them as `cells`"
            )
        self.series = [Series(own) for own in plan(self.problem, cells, degrees, steps, vary or {})]
        self.references: list[str] = []
        self.failures: list[str] = []
        """What could not be solved, and why. The other rows stand."""
        self._waiting: dict[Variant, list[tuple[Run, Result, Row]]] = {}
        self._chosen: dict[Series, Mesh] = {}

    @property
    def rows(self) -> list[Row]:
        return [row for series in self.series for row in series.rows]

    @property
    def is_finished(self) -> bool:
        return not self._waiting and all(own.tried == len(own.runs) for own in self.series)

    def run(self, observer: Observer | None = None) -> Study:
        for _ in self.stages(observer or Observer()):
            pass
        return self

    def stages(self, observer: Observer) -> Iterator[None]:
        """Do the work, and pause each time that a row is added or completed."""
        total = sum(len(series.runs) for series in self.series)
        for variant, group in groupby(self.series, key=lambda series: series.variant):
            for series in group:
                for run in series.runs[series.tried :]:
                    done = sum(other.tried for other in self.series)
                    stage = Stage(observer, f"row {done + 1} of {total}", done / total)
                    self._add_row(series, run, stage)
                    series.tried += 1
                    yield
            if variant in self._waiting:
                self._measure_by_reference(variant, Stage(observer, "the finer reference"))
                del self._waiting[variant]
                yield

    def _add_row(self, series: Series, run: Run, observer: Observer) -> None:
        modules, start = len(sys.modules), perf_counter()
        result = self._solved(series, run, observer)
        if result is None:
            return
        if len(sys.modules) > modules and perf_counter() - start < QUICK and not self.failures:
            # Most of that time went on loading libraries.
            start = perf_counter()
            result = self._solved(series, run, observer) or result
        seconds = perf_counter() - start
        self._chosen[series] = result.mesh
        is_known = run.setup.equation.exact is not None and not result.eigenvalues
        row = series.add(run, result, seconds, dict(result.errors) if is_known else {})
        if not is_known and (series.in_space or series.in_time or self._sweeps_degrees(run)):
            # It would keep the operator alive.
            result.answer.reactions = None
            self._waiting.setdefault(run.variant, []).append((run, result, row))

    def _solved(self, series: Series, run: Run, observer: Observer) -> Result | None:
        """A grid that a tolerance has chosen stays for the rest of a series in time."""
        try:
            mesh = run.mesh() or self._chosen.get(series)
            return solve_on(run.setup, mesh, observer) if mesh else solve_setup(run.setup, observer)
        except (SolveError, TooLargeError) as error:
            self.failures.append(f"{tables.describe(run)}: {error}")
            return error.result if isinstance(error, ShortfallError) else None

    def _sweeps_degrees(self, run: Run) -> bool:
        is_fixed = run.cells is not None or not run.setup.is_adaptive
        return is_fixed and sum(series.variant is run.variant for series in self.series) > 1

    def _measure_by_reference(self, variant: Variant, observer: Observer) -> None:
        runs, results, rows = zip(*self._waiting[variant], strict=True)
        try:
            reference = solve_reference(runs, results, observer)
        except (SolveError, TooLargeError) as error:
            self.failures.append(f"the finer reference, without which there are no errors: {error}")
            return
        for index, (result, row) in enumerate(zip(results, rows, strict=True)):
            observer.progress("measuring errors", index / len(rows))
            row.errors = distances(result, reference)
        for series in self.series:
            if series.variant is variant:
                series.blur(Rounding(reference).of_errors())
        space, time = reference.mesh.space, reference.setup.tables.time
        steps = f" and {time.steps} steps" if time and time.steps else ""
        self.references.append(
            f"{' x '.join(map(str, space.cells))} cells of degree {space.degree}{steps}"
        )

    @property
    def extrapolated(self) -> list[dict[str, Any]]:
        """For each series and quantity: its `value`, `error` bar, `order` and `status`."""
        return [
            {"name": name, "parameters": series.variant.values, "degree": series.rows[0].degree}
            | asdict(limit)
            for series in self.series
            for name, limit in series.limits().items()
        ]

    @property
    def notes(self) -> list[str]:
        first, notes = self.series[0], []
        if self.references:
            grids = "; ".join(dict.fromkeys(self.references))
            notes.append(f"Errors are distances to a finer solution, on {grids}.")
        if any(own.variant.smoothness is Smoothness.STAIRCASE for own in self.series):
            notes.append("A curved edge is a staircase: errors fall at order 1, and unevenly.")
        if first.variant.setup.tables.time and first.in_space != first.in_time:
            other = "the time steps" if first.in_space else "the grid"
            notes.append(
                f"Errors and limits leave out the error of {other}."
                if self.references
                else f"Errors level off at that of {other}, which the limits leave out."
            )
        if any(series.is_slow for series in self.series) and not first.variant.setup.tables.time:
            notes.append(
                "Orders below the expected ones point to a singularity or an unresolved layer; "
                "grid.tolerance grades the knots towards those."
            )
        if any(row.round_off for row in self.rows):
            notes.append("An error marked * is at round-off, and gives no order.")
        if not self.is_finished:
            notes.append("The study was stopped before its end.")
        return notes

    def summary(self) -> dict[str, Any]:
        """The study in plain numbers and text, as `--json` prints it."""
        return {
            "problem": self.problem.name,
            "rows": [asdict(row) for row in self.rows],
            "extrapolated": self.extrapolated,
            "notes": self.notes,
            "failures": self.failures,
        }

    def plot(self) -> "Picture":  # noqa: UP037 - inspect.signature would evaluate it
        """Errors against cell width and against time, or quantities against a parameter."""
        from fem_relu.studies.plots import plot_study

        return plot_study(self)

    def save(self, target: str | os.PathLike[str]) -> None:
        """Write .csv, .json, .md or .tex, or the plot as .png, .pdf or .svg."""
        from fem_relu.studies.saving import save_study

        save_study(self, Path(target))

    def __repr__(self) -> str:
        return tables.as_text(self)

    def _repr_html_(self) -> str:
        return tables.as_html(self)


def study(
    problem: ProblemSource,
    cells: int | Sequence[Any] | None = None,
    degrees: Counts = None,
    steps: Counts = None,
    vary: Mapping[str, Sequence[Any]] | None = None,
    changes: Mapping[str, Any] | None = None,
    observer: Observer | None = None,
) -> Study:
    """Run a `Study`. If some row fails, a `ShortfallError` carries the others as its `result`.

    >>> found = study("paper-2d", cells=[8, 16], degrees=[2])
    >>> round(found.rows[-1].orders["l2"])
    3
    """
    found = Study(problem, cells, degrees, steps, vary, changes).run(observer)
    if found.failures:
        raise ShortfallError("; ".join(found.failures), found)
    return found
