"""Bessi's ten figures, each with its error beside it, and three that the papers lack."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from fem_relu.approximation import Function, Samples
from fem_relu.approximation.methods import fit
from fem_relu.approximation.sources import resolve
from fem_relu.export.approximant import approximant_sheet
from fem_relu.export.canvas import style
from fem_relu.export.drawing import draw
from fem_relu.export.files import written_whole
from fem_relu.export.sheets import Sheet
from fem_relu.studies.papers import bessi, conditioning, softswish
from fem_relu.studies.papers.bessi import RUNGE

WIDTH, DOTS_PER_INCH = 9.6, 90
CENTRED = {"x": (-1, 1)}
SHIFTED_RUNGE = "1/(1 + 25*(2*x - 1)^2)"
RUNGE_2D = f"{SHIFTED_RUNGE}/(1 + 25*(2*y - 1)^2)"


def _fitted(formula: str, box: Any, cells: int, basis: str, points: str = "equispaced") -> Sheet:
    samples, function = resolve(formula, box, cells, points)
    approximant = fit(samples, function, basis, 1)
    return approximant_sheet(approximant, samples, function, f"{basis}, n = {cells}")


def _solved(name: str, cells: int, formula: str, label: str = "") -> Sheet:
    u = bessi.solution(name, cells)
    nodal = Samples({axis.name: axis.knots for axis in u.space}, u.coefficients, "u")
    return approximant_sheet(u, nodal, Function(formula), f"{label}n = {cells}")


def _rows(title: str, *sheets: Sheet) -> Figure:
    """Each sheet's approximant, under that sheet's title, with its error beside it."""
    for sheet in sheets:
        (sheet.curves or sheet.rows[0].panels)[0].title = sheet.title
    curves = [panel for sheet in sheets for panel in sheet.curves]
    return draw(Sheet(title, curves, [row for sheet in sheets for row in sheet.rows]))


def _panels(title: str, rows: int, height: float) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height * rows + 0.3), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(rows, 2, squeeze=False)


def _smooth_bases() -> Figure:
    figure, ((steps, ramps),) = _panels("Smooth activations on Runge's function", 1, 4)
    cells = bessi.SMOOTH_CELLS
    for panel, names in [(steps, ["sigmoid", "softswish"]), (ramps, ["softplus", "swish"])]:
        panel.loglog(cells, [bessi.runge_error("relu", n) for n in cells], "k:", label="relu")
        for index, name in enumerate(names):
            for basis, line in [(f"paper-{name}", "x--"), (name, "o-")]:
                errors = [bessi.runge_error(basis, n) for n in cells]
                panel.loglog(cells, errors, f"C{index}{line}", markersize=4, label=basis)
        panel.set(xlabel="cells n", ylabel="maximum error", ylim=(1e-12, 1))
        panel.legend(frameon=False, loc="lower left")
    return figure


def _softswish() -> Figure:
    figure, ((errors, moduli),) = _panels("The SoftSwish operator on Runge's function", 1, 4)
    steps = softswish.STEPS_PER_UNIT
    for p in softswish.EXPONENTS:
        values = [softswish.operator_error(n, p) for n in steps]
        errors.loglog(steps, values, "o-", markersize=4, label=f"p = {p:g}")
    errors.loglog(steps[-3:], [400 / n**2 for n in steps[-3:]], "k:", label="slope -2")
    printed, classical = zip(*map(softswish.moduli, steps), strict=True)
    moduli.loglog(steps, list(map(softswish.operator_error, steps)), "o-", label="maximum error")
    moduli.loglog(steps, printed, "C4--", label="Zuo-Cui modulus at 1/n, as printed")
    moduli.loglog(steps, classical, "C5-.", label="modulus of continuity at 1/n")
    for panel, label in [(errors, "Lp error"), (moduli, "size")]:
        panel.set(xlabel="n", ylabel=label)
        panel.legend(frameon=False, loc="lower left")
    return figure


def _conditioning() -> Figure:
    title = "One space in two bases: powers k of ReLU, and B-splines"
    figure, rows = _panels(title, len(conditioning.CELLS), 3.4)
    for panels, (dimension, cells) in zip(rows, conditioning.CELLS.items(), strict=True):
        for index, degree in enumerate(conditioning.DEGREES):
            outcomes = [conditioning.compare_bases(n, degree, dimension) for n in cells]
            for basis, line in [("ReLU units", "x--"), ("B-splines", ".-")]:
                columns = np.transpose([outcome[basis] for outcome in outcomes])
                for panel, values in zip(panels, columns, strict=True):
                    panel.loglog(cells, values, f"C{index}{line}", label=f"{basis}, k = {degree}")
        panels[0].axhline(1 / np.finfo(float).eps, color="k", linestyle=":", label="1 / round-off")
        for panel, label in zip(panels, ["condition number", "L2 error"], strict=True):
            panel.set(xlabel="cells n", title=f"{label}, {dimension}D")
            panel.set_xticks(cells, map(str, cells))
            panel.minorticks_off()
    figure.legend(
        *rows[0, 0].get_legend_handles_labels(), frameon=False, loc="outside right center"
    )
    return figure


def _bessi() -> Iterator[Figure]:
    yield _rows(
        "Figure 1. ReLU interpolation of Runge's function on equispaced points",
        *(_fitted(RUNGE, CENTRED, n, "relu") for n in (10, 20)),
    )
    yield _rows(
        "Figure 2. ReLU interpolation of Runge's function on Chebyshev points",
        *(_fitted(RUNGE, CENTRED, n, "relu", "chebyshev") for n in (10, 20)),
    )
    yield _rows(
        "Figure 3. Heaviside interpolation of Runge's function",
        *(_fitted(RUNGE, CENTRED, n, "heaviside") for n in (10, 20)),
    )
    yield _rows(
        "Figure 4. ReLU finite elements for -u'' = 1, against (x - x^2)/2",
        *(_solved("paper-1d", n, bessi.PARABOLA) for n in (10, 50)),
    )
    yield _rows(
        "Figure 5. ReLU-Hinge approximation of Runge's function on [0, 1]",
        _fitted(SHIFTED_RUNGE, None, 20, "hinge"),
    )
    yield _rows(
        "Figure 6. ReLU interpolation of (x - 0.5)^2 + (y - 0.5)^2",
        _fitted("(x - 0.5)^2 + (y - 0.5)^2", None, 20, "relu"),
    )
    yield _rows(
        "Figure 7. ReLU interpolation of Runge's function in two dimensions",
        _fitted(RUNGE_2D, None, 20, "relu"),
    )
    yield _rows(
        "Figure 8. ReLU finite elements on the square, against x(1 - x)y(1 - y)/4",
        _solved("paper-2d-polynomial", 20, bessi.BUBBLE, "matching source, "),
        _solved("paper-2d", 20, bessi.BUBBLE, "source 1, "),
    )
    yield _rows(
        "Figure 9. Softplus interpolation of Runge's function",
        *(_fitted(RUNGE, CENTRED, 10, basis) for basis in ("paper-softplus", "softplus")),
    )
    yield _rows(
        "Figure 10. Sigmoid interpolation of Runge's function in two dimensions",
        *(_fitted(RUNGE_2D, None, 20, basis) for basis in ("paper-sigmoid", "sigmoid")),
    )


def write_figures(folder: Path) -> list[Path]:
    paths = [
        _write(figure, folder / f"figure-{number:02}.png", style())
        for number, figure in enumerate(_bessi(), 1)
    ]
    ours = {"smooth-bases": _smooth_bases, "softswish": _softswish, "conditioning": _conditioning}
    return paths + [
        _write(build(), folder / f"{name}.png", nullcontext()) for name, build in ours.items()
    ]


def _write(figure: Figure, path: Path, manner: AbstractContextManager) -> Path:
    with manner:
        figure.savefig(drawn := BytesIO(), format="png", dpi=DOTS_PER_INCH)
    # A palette makes the files a third of the size, and they are kept in the repository.
    with written_whole(path) as draft:
        Image.open(drawn).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(draft)
    return path
