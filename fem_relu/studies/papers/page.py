"""The page that sets each printed number beside ours, and the same numbers as CSV."""

import csv
from collections.abc import Iterable, Sequence
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np

from fem_relu.export.files import written_whole
from fem_relu.studies.papers import bessi, conditioning, softswish
from fem_relu.studies.papers.bessi import Comparison, runge_error


def write_page(folder: Path) -> Path:
    template = Template(files(__package__).joinpath("page.md").read_text("utf-8"))
    text = template.substitute(
        interpolation=_interpolation(),
        table_1=_comparisons(bessi.table_1()),
        quadrature_1d=_comparisons(bessi.quadrature_1d()),
        quadrature_2d=_comparisons(bessi.quadrature_2d()),
        elements_1d=_comparisons(bessi.elements_1d()),
        elements_2d=_comparisons(bessi.elements_2d()),
        smooth=_smooth(),
        softswish_properties=_comparisons(softswish.properties()),
        softswish_operator=_softswish_operator(),
        conditioning=_conditioning(),
    )
    with written_whole(folder / "README.md") as draft:
        draft.write_text(text, "utf-8")
    return folder / "README.md"


def write_tables(folder: Path) -> list[Path]:
    tables = {
        folder / "table-1.csv": bessi.table_1(),
        folder / "finite-element-errors.csv": bessi.elements_1d() + bessi.elements_2d(),
    }
    for path, rows in tables.items():
        with written_whole(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows([Comparison._fields, *rows])
    return list(tables)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Markdown, with floats in three digits."""
    lines = [headings, ["---"] * len(headings), *rows]
    cells = [[f"{c:.2e}" if isinstance(c, float) else str(c) for c in line] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _comparisons(rows: list[Comparison]) -> str:
    return _table(
        ["Quantity", "Printed", "Ours", "Difference"],
        (
            [quantity, "", repr(ours), ""]
            if printed is None
            else [quantity, repr(printed), repr(ours), f"{abs(ours - printed):.1e}"]
            for quantity, printed, ours in rows
        ),
    )


def _interpolation() -> str:
    columns = {"Maximum": np.inf, "L2": 2}
    cells = (10, 20, 100)
    methods = [
        ("relu", "equispaced"),
        ("relu", "chebyshev"),
        ("heaviside", "equispaced"),
        ("hinge", "equispaced"),
    ]
    return _table(
        ["Basis", "Points", *(f"{name}, n = {n}" for name in columns for n in cells)],
        (
            [
                basis,
                points,
                *(runge_error(basis, n, p, points) for p in columns.values() for n in cells),
            ]
            for basis, points in methods
        ),
    )


def _smooth() -> str:
    cells = (10, 20, 100, 1000)
    bases = ["relu", "paper-sigmoid", "sigmoid", "paper-softplus", "softplus"]
    rows = ([f"`{basis}`", *(runge_error(basis, n) for n in cells)] for basis in bases)
    return _table(["Basis", *(f"n = {n}" for n in cells)], rows)


def _softswish_operator() -> str:
    errors = [f"Error, p = {p:g}" for p in softswish.EXPONENTS]
    return _table(
        ["n", *errors, "Zuo-Cui modulus at 1/n", "Modulus of continuity at 1/n"],
        (
            [
                n,
                *(softswish.operator_error(n, p) for p in softswish.EXPONENTS),
                *softswish.moduli(n),
            ]
            for n in (10, 100, 1000)
        ),
    )


def _conditioning() -> str:
    rows = []
    for dimension, (*_, cells) in conditioning.CELLS.items():
        for degree in conditioning.DEGREES:
            units, splines = conditioning.compare_bases(cells, degree, dimension).values()
            rows.append([dimension, cells, degree, *np.transpose([units, splines]).ravel()])
    headings = [
        f"{what}, {basis}" for what in ("Condition", "L2 error") for basis in ("ReLU", "B-splines")
    ]
    return _table(["Dimension", "n", "Power", *headings], rows)
