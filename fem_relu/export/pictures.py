"""Pictures of fields: curves on a line, filled contours on a plane, and slices of a solid."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.ticker import MaxNLocator

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.export.canvas import Picture, style
from fem_relu.export.sections import Section, curve, sections
from fem_relu.export.subjects import chosen_fields, fields_of, images_of, mesh_of, parts_of
from fem_relu.export.text import plain
from fem_relu.expressions import Expression, Steps, call, lift
from fem_relu.problem.result import Result

MOST_PANELS = 12
BANDS = 20
ARROWS = 14
MOST_STRETCH = 25
"""A domain that is more slender than this is stretched, and marked as such."""
PANEL = 3.4
LEFT, RIGHT, ABOVE, BELOW, HEADING = 0.8, 1.05, 0.42, 0.55, 0.3
"""In inches: the side of a square panel, the margins round it, and the band for the title."""

Place = Mapping[str, float] | None


def plot_field(field: Field | Sequence[Field], *, at: Place = None) -> Picture:
    """A figure of a field or a vector of them. `at`, such as {"z": 0.5}, slices axes of the box."""
    return plot_fields(fields_of(field), at=at)


def plot_result(result: Result, names: Sequence[str] | None = None, *, at: Place = None) -> Picture:
    """A figure of the fields that `names` gives, as keys of `result.fields` or as formulas.

    By default: the solution or the modes, the error, what the analysis adds, and any image.
    """
    known = fields_of(result)
    fields = chosen_fields(result, _worth_seeing(result, known) if names is None else names)
    space, modes = result.mesh.space, [name for name in known if name.startswith("mode")]
    title = f"{result.problem.name}: {' x '.join(map(str, space.cells))} cells of degree "
    title += str(space.degree) + ("" if result.time is None else f", at t = {result.time:g}")
    values = dict(zip(modes, result.eigenvalues, strict=False))
    labelled = {
        f"{name}, eigenvalue {values[name]:.6g}" if name in values else name: own
        for name, own in fields.items()
    }
    return plot_fields(labelled, title, at=at, exact=known.get("exact") if "u" in fields else None)


def _worth_seeing(result: Result, known: Mapping[str, Any]) -> list[str]:
    added = list(fields_of(result.answer.fields))
    # An image of pores and solid is already plain from the holes.
    images = [
        name
        for name, image in images_of(result).items()
        if result.mesh.kept is None or not np.isin(image.array, [0, image.array.max()]).all()
    ]
    if result.eigenvalues and added:
        return added[:MOST_PANELS]
    usual = [name for name in (next(iter(known)), "von_mises", "error") if name in known]
    return [*usual, *added, *images][:MOST_PANELS]


def plot_fields(
    fields: Mapping[str, Any], title: str = "", *, at: Place = None, exact: Any = None
) -> Picture:
    """A panel for each named field, or a row of slices. A curve of u is drawn over `exact`."""
    mesh, at = mesh_of(fields), at or {}
    with style():
        if mesh.space.dimension - len(at) <= 1:
            figure = _curves(fields, at, exact)
        else:
            figure = _maps(fields, at)
        figure.suptitle(plain(title), y=1 - 0.1 / figure.get_figheight(), fontsize="large")
    return figure


def plot_history(result: Result) -> Picture:
    """A panel for each of the report's quantities over time."""
    (_, times), *columns = result.history.items()
    columns = columns[:MOST_PANELS]
    with style():
        figure, panels = _sheet(max(1, len(columns)), 1.3 * PANEL, 0.75 * PANEL, right=0.25)
        for panel, (name, values) in zip(panels, columns, strict=False):
            panel.plot(times, values, marker="." if len(times) <= 50 else "")
            _finish_curve(panel, "t", name)
        title = plain(result.problem.name)
        figure.suptitle(title, y=1 - 0.1 / figure.get_figheight(), fontsize="large")
    return figure


def _sheet(
    count: int, width: float, height: float, columns: int | None = None, right: float = RIGHT
) -> tuple[Picture, list[Axes]]:
    """Panels of a size in inches. Fixed margins spare the trial drawings of a layout engine."""
    step_x, step_y = LEFT + width + right, ABOVE + height + BELOW
    if columns is None:
        most = max(1, int(16.5 / step_x)) if width < 2.5 * height else 1 + (count > 4)
        columns = ceil(count / ceil(count / most))
    rows = ceil(count / columns)
    size = np.array([max(5.0, columns * step_x), rows * step_y + HEADING])
    figure, spare = Picture(tuple(size)), (size[0] - columns * step_x) / 2
    panels = []
    for row, column in (divmod(index, columns) for index in range(count)):
        corner = [spare + LEFT + column * step_x, BELOW + (rows - 1 - row) * step_y]
        panels.append(figure.add_axes((*corner / size, *[width, height] / size)))
    return figure, panels


def _curves(fields: Mapping[str, Any], at: Mapping[str, float], exact: Any) -> Picture:
    mesh = mesh_of(fields)
    figure, panels = _sheet(len(fields), 1.3 * PANEL, 0.85 * PANEL, right=0.25)
    for panel, (name, field) in zip(panels, fields.items(), strict=True):
        parts = parts_of(field)
        behind = parts_of(exact) if exact is not None and name == "u" else []
        label, x, curves = curve(mesh, at, [part.expression for part in [*behind, *parts]])
        for index, values in enumerate(curves[: len(behind)]):
            panel.plot(x, values, color="0.8", linewidth=4, label="" if index else "exact")
        for axis, values in zip(mesh.domain.physical, curves[len(behind) :], strict=False):
            panel.plot(x, values, linewidth=1.3, label=plain(name + axis * (len(parts) > 1)))
        if len(curves) > 1:
            panel.legend(frameon=False, loc="best" if len(x) < 10**4 else "upper right")
        _finish_curve(panel, label, ", ".join([name, *(f"{n} = {v:g}" for n, v in at.items())]))
    return figure


def _finish_curve(panel: Axes, label: str, title: str) -> None:
    panel.set_xlabel(plain(label))
    panel.set_title(plain(title), y=1)
    panel.margins(x=0)
    panel.grid(color="0.92")


@dataclass
class _Layer:
    """What is drawn of one field: a number in colour and, for a vector, arrows."""

    name: str
    colour: Expression
    arrows: dict[str, Expression]

    @classmethod
    def of(cls, name: str, field: Any) -> "_Layer":
        if isinstance(field, Field):
            return cls(name, field.expression, {})
        parts = dict(zip(field[0].mesh.domain.physical, map(lift, field), strict=True))
        size = call("sqrt", sum(part**2 for part in parts.values()))
        return cls(name, size, {} if name == "error" else parts)


def _maps(fields: Mapping[str, Any], at: Mapping[str, float]) -> Picture:
    mesh = mesh_of(fields)
    layers = [_Layer.of(name, field) for name, field in fields.items()]
    rows = [sections(mesh, at, layers[0].colour)]
    if len(rows[0]) > 1:
        del layers[MOST_PANELS // 3 :]
    # Each mode has nodal planes of its own to avoid.
    rows += [
        sections(mesh, at, own.colour)
        if own.name.startswith("mode") and len(rows[0]) > 1
        else rows[0]
        for own in layers[1:]
    ]
    ratios = [_ratio(section) for section in rows[0]]
    sizes = np.array([[ratio**0.5, ratio**-0.5] for ratio in ratios])
    sizes *= np.minimum(PANEL, (7.5 if len(ratios) == 1 else PANEL) / sizes.max(axis=1))[:, None]
    columns = len(ratios) if len(ratios) > 1 else None
    figure, panels = _sheet(
        len(layers) * len(ratios), sizes[:, 0].max(), sizes[:, 1].max(), columns
    )
    for layer, row in zip(layers, rows, strict=True):
        own, panels = panels[: len(row)], panels[len(row) :]
        values = [section.values(layer.colour) for section in row]
        colours = _colours(layer, np.concatenate([part.ravel() for part in values]))
        for panel, section, part in zip(own, row, values, strict=True):
            image = _draw(panel, section, part, layer, colours)
        x, y, width, height = own[-1].get_position(original=True).bounds
        inch_x, inch_y = 1 / figure.get_size_inches()
        extra = max(0, 0.9 * inch_y - height)
        bar = figure.add_axes(
            (x + width + 0.12 * inch_x, y - extra / 2, 0.14 * inch_x, height + extra)
        )
        norm = colours["norm"]
        ticks = MaxNLocator(max(2, min(8, int(3 * height / inch_y))), steps=[1, 2, 5, 10])
        figure.colorbar(image, cax=bar, ticks=ticks.tick_values(norm.vmin, norm.vmax))
        bar.minorticks_off()
        bar.yaxis.set_offset_position("left")
        bar.yaxis.OFFSETTEXTPAD = 7
    return figure


def _ratio(section: Section) -> float:
    """The width of the drawing over its height: the true one, unless that would be a sliver."""
    ratio = float(np.ptp(section.x) / np.ptp(section.y))
    return ratio if 1 / MOST_STRETCH <= ratio <= MOST_STRETCH else 4.0 ** np.sign(ratio - 1)


def _colours(layer: _Layer, values: Array) -> dict[str, Any]:
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    size = max(-low, high)
    is_mode = layer.name.startswith("mode") and not layer.arrows
    diverging = is_mode or min(-low, high) > size / 4 or (layer.name == "error" and low < 0)
    if diverging:
        low, high = -size, size
    if high - low <= 1e-11 * size:
        # Bands of round-off on a constant would look like a solution.
        half = 0.1 * size or 1.0
        return {"cmap": "viridis", "norm": Normalize(low - half, high + half)}
    if isinstance(layer.colour, Steps):
        return {"cmap": "cividis", "norm": Normalize(low, high)}
    # Rounding keeps a ripple past a round limit from adding a band of its own.
    slack = 1e-3 * (high - low)
    levels = MaxNLocator(BANDS, steps=[1, 2, 2.5, 5, 10]).tick_values(low + slack, high - slack)
    palette = colormaps["RdBu_r" if diverging else "viridis"]
    return {"cmap": palette, "norm": BoundaryNorm(levels, palette.N, clip=True)}


def _draw(panel: Axes, section: Section, values: Array, layer: _Layer, colours: dict) -> Any:
    x, y = section.x, section.y
    if x.ndim == 1:
        image: Any = panel.pcolorfast(x, y, np.ma.masked_invalid(values.T), **colours)
    else:
        image = panel.pcolormesh(x, y, values, rasterized=True, **colours)
    if layer.arrows.keys() >= set(section.labels):
        parts = [section.values(layer.arrows[label]) for label in section.labels]
        _draw_arrows(panel, section, parts, image.norm.vmax)
    ratio, true = _ratio(section), np.ptp(x) / np.ptp(y)
    name = f"size of {layer.name}" if layer.arrows else layer.name
    remarks = [name, section.title, "not to scale" * (not np.isclose(ratio, true))]
    panel.set_title(plain(", ".join(filter(None, remarks))), y=1)
    panel.set(xlabel=plain(section.labels[0]), ylabel=plain(section.labels[1]))
    panel.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), aspect=true / ratio)
    inches = panel.get_position().size * panel.figure.get_size_inches()  # type: ignore[union-attr]
    for axis, count in zip((panel.xaxis, panel.yaxis), inches * [1.6, 2.2], strict=True):
        # Far from the origin, labels are long.
        count /= 1 + (np.abs(ends := axis.get_view_interval()).max() > 300 * np.ptp(ends))
        axis.set_major_locator(MaxNLocator(max(1, min(8, int(count))), steps=[1, 2, 5, 10]))
    # White is the middle of the diverging colours, so it cannot stand for a hole.
    panel.set_facecolor("0.8" if image.get_cmap().name == "RdBu_r" else "white")
    return image


def _draw_arrows(panel: Axes, section: Section, parts: list[Array], longest: float) -> None:
    x, y = section.x, section.y
    x, y = np.meshgrid(x, y, indexing="ij") if x.ndim == 1 else (x, y)
    x, y = (own[:-1, :-1][section.inside] for own in (x, y))
    u, v = (part[section.inside] for part in parts)
    if not (np.hypot(u, v) > 0.01 * longest).any():
        return
    # One arrow in each square of the drawing, from the pixel nearest to the square's middle.
    gap = max(np.ptp(section.x), np.ptp(section.y)) / ARROWS
    gaps = [np.ptp(own) / max(2, round(np.ptp(own) / gap)) for own in (section.x, section.y)]
    i, j = (x - section.x.min()) / gaps[0], (y - section.y.min()) / gaps[1]
    distances = np.hypot(i % 1 - 0.5, j % 1 - 0.5)
    order = np.argsort(distances)[: np.count_nonzero(distances < 0.25)]
    squares = i.astype(int) * (ARROWS + 1) + j.astype(int)
    picks = order[np.unique(squares[order], return_index=True)[1]]
    panel.quiver(
        *(x[picks], y[picks], u[picks] / longest, v[picks] / longest),
        scale=1 / (0.9 * min(gap, *gaps)),
        scale_units="x",
        units="inches",
        width=0.016,
        pivot="middle",
        facecolor="white",
        edgecolor="0.15",
        linewidth=0.3,
    )
