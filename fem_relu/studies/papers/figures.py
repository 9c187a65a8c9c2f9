"""Bessi's ten figures, each with its error beside it, and three that the papers lack."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from fem_relu.approximation import Approximant, Function, Samples
from fem_relu.approximation.methods import fit
from fem_relu.approximation.sources import Sampling, resolve
from fem_relu.export.approximant import draw
from fem_relu.export.files import written_whole
from fem_relu.studies.papers import bessi, conditioning, softswish
from fem_relu.studies.papers.bessi import RUNGE

WIDTH, ROW_HEIGHT, DOTS_PER_INCH = 9.6, 3.4, 90
CENTRED = {"x": (-1, 1)}
SHIFTED_RUNGE = "1/(1 + 25*(2*x - 1)^2)"
RUNGE_2D = f"{SHIFTED_RUNGE}/(1 + 25*(2*y - 1)^2)"


class Row(NamedTuple):
    """Two panels: an approximant, and its error."""

    label: str
    approximant: Approximant
    samples: Samples
    function: Function


def _fitted(formula: str, box: Any, cells: int, basis: str, points: str = "equispaced") -> Row:
    data = resolve(formula, box, cells, points)
    assert isinstance(data, Sampling)
    return Row(f"{basis}, n = {cells}", fit(data, basis, 1), data.samples, data.function)


def _solved(name: str, cells: int, formula: str, label: str = "") -> Row:
    u = bessi.solution(name, cells)
    nodal = Samples({axis.name: axis.knots for axis in u.space}, u.coefficients, "u")
    return Row(f"{label}n = {cells}", u, nodal, Function(formula))


def _panels(rows: int, height: float = ROW_HEIGHT) -> tuple[Figure, Any]:
    figure = Figure((WIDTH, height * rows + 0.3), DOTS_PER_INCH, layout="constrained")
    return figure, figure.subplots(rows, 2, squeeze=False)


def _rows(build: Callable[[Any], Row], variants: Sequence[Any]) -> Figure:
    figure, panels = _panels(len(variants))
    for (left, right), variant in zip(panels, variants, strict=True):
        label, *content = build(variant)
        draw([left, right], *content)  # type: ignore[arg-type]
        left.set_title(label)
        right.set_title("error")
    return figure


def _smooth_bases() -> Figure:
    figure, ((steps, ramps),) = _panels(1, 4)
    cells = bessi.SMOOTH_CELLS
    for panel, names in [(steps, ["sigmoid", "softswish"]), (ramps, ["softplus", "swish"])]:
        panel.loglog(cells, [bessi.runge_error("relu", n) for n in cells], "k:", label="relu")
        for index, name in enumerate(names):
            for basis, style in [(f"paper-{name}", "x--"), (name, "o-")]:
                errors = [bessi.runge_error(basis, n) for n in cells]
                panel.loglog(cells, errors, f"C{index}{style}", markersize=4, label=basis)
        panel.set(xlabel="cells n", ylabel="maximum error", ylim=(1e-12, 1))
        panel.legend(frameon=False, loc="lower left")
    return figure


def _softswish() -> Figure:
    figure, ((errors, moduli),) = _panels(1, 4)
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
    figure, rows = _panels(len(conditioning.CELLS))
    for panels, (dimension, cells) in zip(rows, conditioning.CELLS.items(), strict=True):
        for index, degree in enumerate(conditioning.DEGREES):
            outcomes = [conditioning.compare_bases(n, degree, dimension) for n in cells]
            for basis, style in [("ReLU units", "x--"), ("B-splines", ".-")]:
                columns = np.transpose([outcome[basis] for outcome in outcomes])
                for panel, values in zip(panels, columns, strict=True):
                    panel.loglog(cells, values, f"C{index}{style}", label=f"{basis}, k = {degree}")
        panels[0].axhline(1 / np.finfo(float).eps, color="k", linestyle=":", label="1 / round-off")
        for panel, label in zip(panels, ["condition number", "L2 error"], strict=True):
            panel.set(xlabel="cells n", title=f"{label}, {dimension}D")
            panel.set_xticks(cells, map(str, cells))
            panel.minorticks_off()
    figure.legend(
        *rows[0, 0].get_legend_handles_labels(), frameon=False, loc="outside right center"
    )
    return figure


_SOURCES_2D = {"paper-2d-polynomial": "matching source, ", "paper-2d": "source 1, "}
FIGURES: dict[str, tuple[str, Callable[[], Figure]]] = {
    "figure-01": (
        "Figure 1. ReLU interpolation of Runge's function on equispaced points",
        partial(_rows, lambda n: _fitted(RUNGE, CENTRED, n, "relu"), [10, 20]),
    ),
    "figure-02": (
        "Figure 2. ReLU interpolation of Runge's function on Chebyshev points",
        partial(_rows, lambda n: _fitted(RUNGE, CENTRED, n, "relu", "chebyshev"), [10, 20]),
    ),
    "figure-03": (
        "Figure 3. Heaviside interpolation of Runge's function",
        partial(_rows, lambda n: _fitted(RUNGE, CENTRED, n, "heaviside"), [10, 20]),
    ),
    "figure-04": (
        "Figure 4. ReLU finite elements for -u'' = 1, against (x - x^2)/2",
        partial(_rows, lambda n: _solved("paper-1d", n, bessi.PARABOLA), [10, 50]),
    ),
    "figure-05": (
        "Figure 5. ReLU-Hinge approximation of Runge's function on [0, 1]",
        partial(_rows, partial(_fitted, SHIFTED_RUNGE, None, 20), ["hinge"]),
    ),
    "figure-06": (
        "Figure 6. ReLU interpolation of (x - 0.5)^2 + (y - 0.5)^2",
        partial(_rows, partial(_fitted, "(x - 0.5)^2 + (y - 0.5)^2", None, 20), ["relu"]),
    ),
    "figure-07": (
        "Figure 7. ReLU interpolation of Runge's function in two dimensions",
        partial(_rows, partial(_fitted, RUNGE_2D, None, 20), ["relu"]),
    ),
    "figure-08": (
        "Figure 8. ReLU finite elements on the square, against x(1 - x)y(1 - y)/4",
        partial(
            _rows, lambda key: _solved(key, 20, bessi.BUBBLE, _SOURCES_2D[key]), [*_SOURCES_2D]
        ),
    ),
    "figure-09": (
        "Figure 9. Softplus interpolation of Runge's function",
        partial(_rows, partial(_fitted, RUNGE, CENTRED, 10), ["paper-softplus", "softplus"]),
    ),
    "figure-10": (
        "Figure 10. Sigmoid interpolation of Runge's function in two dimensions",
        partial(_rows, partial(_fitted, RUNGE_2D, None, 20), ["paper-sigmoid", "sigmoid"]),
    ),
    "smooth-bases": ("Smooth activations on Runge's function", _smooth_bases),
    "softswish": ("The SoftSwish operator on Runge's function", _softswish),
    "conditioning": ("One space in two bases: powers k of ReLU, and B-splines", _conditioning),
}


def write_figures(folder: Path) -> list[Path]:
    paths = []
    for name, (title, build) in FIGURES.items():
        figure = build()
        figure.suptitle(title)
        paths.append(folder / f"{name}.png")
        with written_whole(paths[-1]) as draft:
            # A palette makes the files a third of the size, and they are kept in the repository.
            pixels, size = FigureCanvasAgg(figure).print_to_buffer()
            Image.frombytes("RGBA", size, pixels).convert("RGB").quantize(
                method=Image.Quantize.MAXCOVERAGE
            ).save(draft)
    return paths
