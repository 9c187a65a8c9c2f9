"""Pictures of a study."""

from collections.abc import Sequence
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from fem_relu.export.canvas import Picture, style
from fem_relu.export.text import plain
from fem_relu.studies.rows import Row, Series
from fem_relu.studies.tables import NORM_NAMES, quantity_names, value_text

if TYPE_CHECKING:
    from fem_relu.studies.convergence import Study

MARKERS = "os^Dv<>"
MOST_QUANTITIES = 9


def plot_study(study: Study) -> Picture:
    with style():
        is_refined = study.series[0].in_space or study.series[0].in_time
        if is_refined and any(error for row in study.rows for error in row.errors.values()):
            figure = _convergence(study)
        else:
            figure = _sweep(study, is_refined)
        figure.suptitle(plain(study.problem.name))
        lines = {str(line.get_label()): line for panel in figure.axes for line in panel.lines}
        if handles := [line for label, line in lines.items() if not label.startswith("_")]:
            figure.legend(handles=handles, loc="outside lower center", ncols=4, frameon=False)
    return figure


def _panels(count: int) -> tuple[Picture, list[Axes]]:
    columns = min(count, 3)
    rows = ceil(count / columns)
    figure = Picture(figsize=(1 + 3.4 * columns, 0.8 + 3.1 * rows), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for panel in panels:
        panel.grid(color="0.9")
    return figure, panels


def _label(values: dict[str, Any]) -> str:
    # Matplotlib leaves a label that starts with an underscore out of the legend.
    words = [f"{plain(key)} = {value_text(value)}" for key, value in values.items()]
    return " " * bool(words) + ", ".join(words) if words else "_"


def _use_logarithms(axis: Any, values: Sequence[float]) -> None:
    """Label a short range at 1, 2 and 5, in plain numbers."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    is_short = max(values) < 100 * min(values)
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if is_short else (1,)))
    axis.set_major_formatter(lambda value, _: f"{value:g}" if is_short else f"{value:.0e}")
    axis.set_minor_formatter(NullFormatter())


def _convergence(study: Study) -> Picture:
    """Each norm against the width, with the expected slopes, and below it against the time."""
    figure, panels = _panels(2 * len(NORM_NAMES))
    width = "cell width" if study.series[0].in_space else "time step"
    for kind, above, below in zip(NORM_NAMES, panels[:3], panels[3:], strict=True):
        shown = [row for row in study.rows if row.errors.get(kind)]
        for number, series in enumerate(study.series):
            rows = [row for row in series.rows if row.errors.get(kind)]
            if rows:
                _curve(above, series, rows, kind, "width", number)
                _curve(below, series, rows, kind, "seconds", number)
                _slope(above, rows, kind, number)
        for panel, key, label in ((above, "width", width), (below, "seconds", "seconds to solve")):
            panel.set(xlabel=label, ylabel=NORM_NAMES[kind])
            if shown:
                _use_logarithms(panel.xaxis, [getattr(row, key) for row in shown])
                _use_logarithms(panel.yaxis, [row.errors[kind] for row in shown])
    panels[-1].plot([], [], ":", color="0.4", label="expected order")
    if any(row.round_off for row in study.rows):
        panels[-1].plot([], [], "o", color="0.4", markerfacecolor="w", label="at round-off")
    return figure


def _curve(
    panel: Axes, series: Series, rows: Sequence[Row], kind: str, key: str, number: int
) -> None:
    x, y = np.array([(getattr(row, key), row.errors[kind]) for row in rows]).T
    look: dict[str, Any] = {"color": f"C{number}", "marker": MARKERS[number % len(MARKERS)]}
    label = _label(series.variant.values | {"degree": rows[0].degree})
    panel.plot(x, y, markersize=4.5, label=label, **look)
    hollow = [kind in row.round_off for row in rows]
    panel.plot(x[hollow], y[hollow], linestyle="", markersize=4.5, markerfacecolor="w", **look)


def _slope(panel: Axes, rows: Sequence[Row], kind: str, number: int) -> None:
    """A dotted line of the expected order, a little under the last two points that count."""
    rows = [row for row in rows if kind not in row.round_off][-2:]
    if len(rows) == 2:
        widths, order = np.array([row.width for row in rows]), rows[0].expected[kind]
        errors = 0.5 * rows[0].errors[kind] * (widths / widths[0]) ** order
        panel.plot(widths, errors, ":", color=f"C{number}")
        panel.annotate(
            f"{order:.3g}",
            (widths.prod() ** 0.5, errors.prod() ** 0.5),
            (3, -9),
            textcoords="offset points",
            color=f"C{number}",
        )


def _sweep(study: Study, is_refined: bool) -> Picture:
    """Each quantity against what was swept: the width, the first varied key, or the degree."""
    varied = list(study.series[0].variant.values)
    width = "cell width" if study.series[0].in_space else "time step"
    swept = width if is_refined else varied[0] if varied else "degree"
    has_degrees = len({series.runs[0].degree for series in study.series}) > 1
    curves: dict[str, list[tuple[Any, Row]]] = {}
    for row in study.rows:
        place = row.parameters | ({"degree": row.degree} if has_degrees or not varied else {})
        position = row.width if is_refined else place.pop(swept)
        curves.setdefault(_label(place), []).append((position, row))
    measures = [("report", name, plain(name)) for name in quantity_names(study)[:MOST_QUANTITIES]]
    if study.rows and all(row.errors.get("l2") for row in study.rows):
        measures.append(("errors", "l2", NORM_NAMES["l2"]))
    measures.append(("", "unknowns", "unknowns"))
    positions = [position for points in curves.values() for position, _ in points]
    are_numbers = all(isinstance(position, int | float) for position in positions)
    figure, panels = _panels(len(measures))
    for panel, (part, name, title) in zip(panels, measures, strict=True):
        heights = []
        for label, points in curves.items():
            points = sorted(points, key=lambda point: point[0]) if are_numbers else points
            own = [getattr(row, part)[name] if part else row.unknowns for _, row in points]
            x = [position if are_numbers else value_text(position) for position, _ in points]
            panel.plot(x, own, "o-", markersize=4.5, label=label)
            heights += own
        panel.set(xlabel=plain(swept), ylabel=title)
        for axis, values in (
            (panel.xaxis, positions if are_numbers else []),
            (panel.yaxis, heights),
        ):
            if values and max(values) > 50 * min(values) > 0:
                _use_logarithms(axis, values)
    return figure
