from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fem_relu.cli import sampling
from fem_relu.cli.options import DEFAULT_OUT, JsonOption, NoFilesOption, OutOption
from fem_relu.cli.terminal import say, show, show_json, show_table
from fem_relu.errors import InputError, describe_point
from fem_relu.export.painter import painting

if TYPE_CHECKING:
    from fem_relu.approximation import Approximant, Function

AtOption = Annotated[
    list[str] | None, typer.Option("--at", metavar="X[,Y...]", help="Print the value at a point.")
]
NormOption = Annotated[
    list[float] | None,
    typer.Option("--norm", metavar="P", help="Also print a formula's Lp error, for any p > 0."),
]
ModulusOption = Annotated[
    float | None,
    typer.Option("--modulus", metavar="T", help="Print the moduli of the source at step T."),
]
OnnxOption = Annotated[bool, typer.Option("--onnx", help="Also write a ReLU network as ONNX.")]


def command(
    source: sampling.SourceArgument,
    box: sampling.BoxOption = None,
    cells: sampling.CellsOption = None,
    points: sampling.PointsOption = None,
    basis: sampling.BasisOption = "relu",
    degree: sampling.DegreeOption = 1,
    columns: sampling.ColumnsOption = None,
    decimal: sampling.DecimalOption = None,
    at: AtOption = None,
    norm: NormOption = None,
    modulus: ModulusOption = None,
    onnx: OnnxOption = False,
    out: OutOption = DEFAULT_OUT,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Interpolate a formula or a file of samples with an activation basis."""
    if onnx and (no_files or basis not in ("relu", "hinge")):
        raise InputError("--onnx needs the basis relu or hinge, and cannot go with --no-files")
    with painting(not no_files) as paint:
        from fem_relu.approximation.methods import fit
        from fem_relu.approximation.sources import is_file
        from fem_relu.export.approximant import approximant_sheet, write_approximant
        from fem_relu.export.files import prepare_folder

        samples, function = sampling.read_source(source, box, cells, points, columns, decimal)
        if norm and function is None:
            raise InputError("--norm: samples do not tell the error between them; give a formula")
        if not no_files:
            prepare_folder(out)
        approximant = fit(samples, function, basis, degree)
        summary: dict[str, Any] = {
            **sampling.outline(samples),
            "integral": approximant.integral(),
            "values": [_value(approximant, text) for text in at or ()],
            "errors": {} if function is None else _errors(function, approximant, norm or []),
            "moduli": {} if modulus is None else _moduli(function or approximant, modulus),
            "files": [],
        }
        title = sampling.describe(samples, basis, degree)
        if not no_files:
            stem = out / f"{Path(source).stem if is_file(source) else 'formula'}-{basis}"
            sheet = approximant_sheet(approximant, samples, function, title)
            files = write_approximant(approximant, sheet, stem, paint, onnx)
            summary["files"] = list(map(str, files))
    if as_json:
        show_json(summary)
        return
    rows = [[f"at {describe_point(row['at'])}", repr(row["value"])] for row in summary["values"]]
    rows += [["integral", repr(summary["integral"])]]
    rows += [[f"{name} error", f"{error:.6e}"] for name, error in summary["errors"].items()]
    rows += [[f"modulus {name}", f"{size:.6g}"] for name, size in summary["moduli"].items()]
    show(title)
    show_table(rows + [["wrote", path] for path in summary["files"]], "  ")


def _value(approximant: Approximant, text: str) -> dict[str, Any]:
    point, names = sampling.read_numbers(text, "--at"), approximant.space.names
    if len(point) != len(names):
        raise InputError(f"--at: expected one number for each of {', '.join(names)}, not {text!r}")
    return {"at": dict(zip(names, point, strict=True)), "value": float(approximant(*point))}


def _errors(function: Function, approximant: Approximant, more: list[float]) -> dict:
    from fem_relu.approximation import lp_error

    exponents = {"max" if p == float("inf") else f"l{p:g}": p for p in [float("inf"), 2, *more]}
    try:
        return {name: lp_error(function, approximant, p) for name, p in exponents.items()}
    except InputError as error:
        if more:
            raise
        say(f"the error is not measured: {error}")
        return {}


def _moduli(function: Function | Approximant, t: float) -> dict[str, float]:
    from fem_relu.approximation import modulus_of_smoothness, zuo_cui_modulus

    moduli = {f"omega_{r}": modulus_of_smoothness(function, t, order=r) for r in (1, 2)}
    return moduli | ({"zuo_cui": zuo_cui_modulus(function, t)} if t < 1 else {})
