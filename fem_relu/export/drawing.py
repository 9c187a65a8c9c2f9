"""Draw a sheet with Matplotlib."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import BoundaryNorm, Normalize
from matplotlib.ticker import MaxNLocator

from fem_relu.export.canvas import Picture, style
from fem_relu.export.sheets import Curves, Pixels, Row, Sheet
from fem_relu.export.text import plain

BANDS = 20
ARROWS = 14
MOST_DOTS = 101
MOST_STRETCH = 25
"""A domain that is more slender than this is stretched, and marked as such."""
PANEL = 3.4
LEFT, RIGHT, ABOVE, BELOW, HEADING = 0.8, 1.05, 0.42, 0.55, 0.3
"""In inches: the side of a square panel, the margins round it, and the band for the title."""


def draw(sheet: Sheet) -> Picture:
    with style():
        figure = _curves(sheet.curves) if sheet.curves else _maps(sheet.rows)
        figure.suptitle(plain(sheet.title), y=1 - 0.1 / figure.get_figheight(), fontsize="large")
    return figure


def _panels(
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


def _curves(contents: Sequence[Curves]) -> Picture:
    figure, panels = _panels(len(contents), 1.3 * PANEL, 0.8 * PANEL, right=0.25)
    for panel, own in zip(panels, contents, strict=True):
        for index, values in enumerate(own.exact):
            panel.plot(own.x, values, color="0.8", linewidth=4, label="" if index else "exact")
        for name, values in own.lines.items():
            panel.plot(own.x, values, linewidth=1.3, label=plain(name))
        if own.dots and len(own.dots[0]) <= MOST_DOTS:
            panel.plot(*own.dots, "o", color="C0", markersize=3, clip_on=False)
        if len(own.lines) + len(own.exact) > 1:
            panel.legend(frameon=False, loc="best" if len(own.x) < 10**4 else "upper right")
        panel.set_xlabel(plain(own.label))
        panel.set_title(plain(own.title), y=1)
        panel.margins(x=0)
        panel.grid(color="0.92")
    return figure


def _maps(rows: Sequence[Row]) -> Picture:
    ratios = list(map(_ratio, rows[0].panels))
    sizes = np.array([[ratio**0.5, ratio**-0.5] for ratio in ratios])
    sizes *= np.minimum(PANEL, (7.5 if len(ratios) == 1 else PANEL) / sizes.max(axis=1))[:, None]
    columns = len(ratios) if len(ratios) > 1 else None
    figure, panels = _panels(len(rows) * len(ratios), sizes[:, 0].max(), sizes[:, 1].max(), columns)
    for row in rows:
        own, panels = panels[: len(ratios)], panels[len(ratios) :]
        colours = _colours(row)
        for panel, pixels in zip(own, row.panels, strict=True):
            image = _draw_pixels(panel, pixels, colours)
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


def _ratio(pixels: Pixels) -> float:
    """The width of the drawing over its height: the true one, unless that would be a sliver."""
    if not pixels.are_lengths:
        return 1.0
    ratio = float(np.ptp(pixels.x) / np.ptp(pixels.y))
    return ratio if 1 / MOST_STRETCH <= ratio <= MOST_STRETCH else 4.0 ** np.sign(ratio - 1)


def _colours(row: Row) -> dict[str, Any]:
    values = np.concatenate([pixels.values.ravel() for pixels in row.panels])
    values = values[np.isfinite(values)]
    low, high = (float(values.min()), float(values.max())) if values.size else (0, 0)
    size = max(-low, high)
    is_signed = row.kind == "mode" or (row.kind == "error" and low < 0)
    diverging = is_signed or min(-low, high) > size / 4
    if diverging:
        low, high = -size, size
    if high - low <= 1e-11 * size:
        # Bands of round-off on a constant would look like a solution.
        half = 0.1 * size or 1.0
        return {"cmap": "viridis", "norm": Normalize(low - half, high + half)}
    if row.kind == "voxels":
        return {"cmap": "cividis", "norm": Normalize(low, high)}
    # Rounding keeps a ripple past a round limit from adding a band of its own.
    slack = 1e-3 * (high - low)
    levels = MaxNLocator(BANDS, steps=[1, 2, 2.5, 5, 10]).tick_values(low + slack, high - slack)
    palette = colormaps["RdBu_r" if diverging else "viridis"]
    return {"cmap": palette, "norm": BoundaryNorm(levels, palette.N, clip=True)}


def _draw_pixels(panel: Axes, pixels: Pixels, colours: dict) -> Any:
    x, y = pixels.x, pixels.y
    if x.ndim == 1:
        image: Any = panel.pcolorfast(x, y, np.ma.masked_invalid(pixels.values.T), **colours)
    else:
        image = panel.pcolormesh(x, y, pixels.values, rasterized=True, **colours)
    if pixels.arrows:
        _draw_arrows(panel, pixels, image.norm.vmax)
    ratio, true = _ratio(pixels), np.ptp(x) / np.ptp(y)
    is_stretched = pixels.are_lengths and not np.isclose(ratio, true)
    panel.set_title(plain(pixels.title) + ", not to scale" * is_stretched, y=1)
    panel.set(xlabel=plain(pixels.labels[0]), ylabel=plain(pixels.labels[1]))
    panel.set(xlim=(x.min(), x.max()), ylim=(y.min(), y.max()), aspect=true / ratio)
    inches = panel.get_position().size * panel.figure.get_size_inches()  # type: ignore[union-attr]
    for axis, count in zip((panel.xaxis, panel.yaxis), inches * [1.6, 2.2], strict=True):
        # Far from the origin, labels are long.
        count /= 1 + (np.abs(ends := axis.get_view_interval()).max() > 300 * np.ptp(ends))
        axis.set_major_locator(MaxNLocator(max(1, min(8, int(count))), steps=[1, 2, 5, 10]))
    # White is the middle of the diverging colours, so it cannot stand for a hole.
    panel.set_facecolor("0.8" if image.get_cmap().name == "RdBu_r" else "white")
    return image


def _draw_arrows(panel: Axes, pixels: Pixels, longest: float) -> None:
    x, y, inside = pixels.x, pixels.y, np.isfinite(pixels.values)
    x, y = np.meshgrid(x, y, indexing="ij") if x.ndim == 1 else (x, y)
    x, y = (own[:-1, :-1][inside] for own in (x, y))
    u, v = (part[inside] for part in pixels.arrows)
    if not (np.hypot(u, v) > 0.01 * longest).any():
        return
    # One arrow in each square of the drawing, from the pixel nearest to the square's middle.
    gap = max(np.ptp(pixels.x), np.ptp(pixels.y)) / ARROWS
    gaps = [np.ptp(own) / max(2, round(np.ptp(own) / gap)) for own in (pixels.x, pixels.y)]
    i, j = (x - pixels.x.min()) / gaps[0], (y - pixels.y.min()) / gaps[1]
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
