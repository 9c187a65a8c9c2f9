from contextlib import suppress

from fem_relu.cli import sampling
from fem_relu.cli.options import JsonOption
from fem_relu.cli.terminal import show, show_json, show_table
from fem_relu.errors import InputError


def command(
    source: sampling.SourceArgument,
    box: sampling.BoxOption = None,
    cells: sampling.CellsOption = None,
    points: sampling.PointsOption = None,
    basis: sampling.BasisOption = "relu",
    degree: sampling.DegreeOption = 1,
    columns: sampling.ColumnsOption = None,
    decimal: sampling.DecimalOption = None,
    as_json: JsonOption = False,
) -> None:
    """Integrate a formula or a file of samples with an activation basis."""
    from fem_relu.approximation.methods import fit
    from fem_relu.approximation.norms import gauss_integral

    samples, function = sampling.read_source(source, box, cells, points, columns, decimal)
    integral, error = fit(samples, function, basis, degree).integral(), None
    if function is not None:
        # The finer rule may be too large, or may land where the formula is 0/0.
        with suppress(InputError):
            finer = gauss_integral(function, list(samples.positions.values()), degree)
            error = abs(integral - finer)
    if as_json:
        show_json({"integral": integral, "estimated_error": error, **sampling.outline(samples)})
        return
    show(sampling.describe(samples, basis, degree))
    rows = [["integral", repr(integral)]]
    show_table(rows if error is None else [*rows, ["estimated error", f"{error:.2e}"]], "  ")
