"""The arguments that `approximate` and `integrate` share, and how they are read."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fem_relu.errors import InputError

if TYPE_CHECKING:
    from fem_relu.approximation import Function, Samples


def _basis_names() -> list[str]:
    from fem_relu.approximation import BASES

    return list(BASES)


SourceArgument = Annotated[
    str,
    typer.Argument(
        metavar="SOURCE",
        help="A formula, a table of samples (.csv, .tsv, .txt, .dat) or an array (.npy). "
        "Put brackets round a formula that starts with a minus sign.",
    ),
]
BoxOption = Annotated[
    list[str] | None,
    typer.Option("--box", metavar="x=A:B", help="An axis and its ends, once an axis. [0:1]"),
]
CellsOption = Annotated[
    str | None, typer.Option("--cells", metavar="N[,N...]", help="Cells along each axis. [20]")
]
PointsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--points",
        metavar="KIND",
        help="equispaced, chebyshev, or positions as in x=0,0.1,1, once an axis. [equispaced]",
    ),
]
BasisOption = Annotated[
    str,
    typer.Option(
        "--basis",
        metavar="NAME",
        help="relu, hinge, heaviside, sigmoid, softplus, swish, softswish, softswish-operator, "
        "or a smooth one as Bessi builds it: paper-sigmoid and so on.",
        autocompletion=_basis_names,
    ),
]
DegreeOption = Annotated[int, typer.Option("--degree", metavar="K", help="The power of ReLU.")]
ColumnsOption = Annotated[
    str | None,
    typer.Option(
        "--columns", metavar="X,...,F", help="A table's axes and values, by heading or number."
    ),
]
DecimalOption = Annotated[
    str | None,
    typer.Option("--decimal", metavar="MARK", help="A table's decimal mark, if it is in doubt."),
]


def read_source(
    source: str,
    box: list[str] | None,
    cells: str | None,
    points: list[str] | None,
    columns: str | None,
    decimal: str | None,
) -> tuple[Samples, Function | None]:
    from fem_relu.approximation import read_samples
    from fem_relu.approximation.sources import is_table, resolve

    data: str | Samples = source
    if is_table(source):
        picked = None if columns is None else [name.strip() for name in columns.split(",")]
        data = read_samples(source, picked, decimal)
    elif columns is not None or decimal is not None:
        raise InputError("--columns and --decimal have no effect, since the source is not a table")
    counts = None
    if cells is not None:
        if not re.fullmatch(r"\d{1,15}( *, *\d{1,15})*", cells):
            raise InputError(f"--cells: expected whole numbers, as in 20 or 20,40, not {cells!r}")
        counts = [int(count) for count in cells.split(",")]
    if points and len(points) == 1 and "=" not in points[0]:
        return resolve(data, _axes(box, "--box"), counts, points[0])
    return resolve(data, _axes(box, "--box"), counts, _axes(points, "--points"))


def read_numbers(text: str, option: str) -> list[float]:
    """Numbers, or formulas such as 2*pi, between commas or colons."""
    from fem_relu.expressions import evaluate, parse

    try:
        return [float(evaluate(parse(part), {})) for part in re.split("[,:]", text)]
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def _axes(entries: list[str] | None, option: str) -> dict[str, list[float]] | None:
    from fem_relu.expressions.parser import NAME, RESERVED

    axes: dict[str, list[float]] = {}
    for entry in entries or ():
        name, _, numbers = (part.strip() for part in entry.partition("="))
        if not numbers or not NAME.fullmatch(name) or name in RESERVED:
            raise InputError(f"{option}: expected an axis and numbers, as in x=0:1, not {entry!r}")
        if name in axes:
            raise InputError(f"{option}: the axis {name} is given twice")
        axes[name] = read_numbers(numbers, option)
    return axes or None


def outline(samples: Samples) -> dict[str, Any]:
    """What was taken for the values and for the axes, with the number of points on each."""
    return {"of": samples.name, "points": {name: len(x) for name, x in samples.positions.items()}}


def describe(samples: Samples, basis: str, degree: int) -> str:
    """As in "f(x, y) by relu^3 on 21 x 21 points"."""
    power = f"^{degree}" if degree > 1 else ""
    shape = " x ".join(map(str, samples.values.shape))
    return f"{samples.name}({', '.join(samples.positions)}) by {basis}{power} on {shape} points"
