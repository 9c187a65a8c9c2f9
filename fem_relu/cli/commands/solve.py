from contextlib import nullcontext
from enum import StrEnum
from time import perf_counter
from typing import Annotated

import typer

from fem_relu.cli.options import (
    DEFAULT_OUT,
    JsonOption,
    NoFilesOption,
    OutOption,
    ProblemArgument,
    SetOption,
)
from fem_relu.cli.summary import require_expectations, show_result
from fem_relu.cli.terminal import show_json
from fem_relu.cli.viewing import SamplesOption, SliceOption, read_slices
from fem_relu.errors import InputError, ShortfallError, SolveError


class Format(StrEnum):
    VTU = "vtu"
    XDMF = "xdmf"
    VTR = "vtr"
    VTS = "vts"


FormatOption = Annotated[
    Format | None,
    typer.Option("--format", help="For ParaView. By default vtu, or vtr or vts if large."),
]


def command(
    problem: ProblemArgument,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    grid_format: FormatOption = None,
    samples: SamplesOption = None,
    slices: SliceOption = None,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve a problem. Write a file for ParaView, a picture and the solution itself."""
    from fem_relu.cli.progress import progress_on_terminal
    from fem_relu.problem.loading import load, read_settings
    from fem_relu.studies.solving import solve

    if no_files and (grid_format or slices or samples is not None):
        raise InputError("--format, --samples and --slice have no effect with --no-files")
    changes = read_settings(settings)
    loaded = load(problem, changes)
    outputs = None
    failure: Exception | None = None
    if not no_files:
        from fem_relu.export.dataset import Sampling
        from fem_relu.export.outputs import Outputs

        sampling = Sampling(samples, read_slices(slices))
        outputs = Outputs(loaded, out, sampling, grid_format and f".{grid_format}")
    with (
        progress_on_terminal() as display,
        outputs.recording(display) if outputs else nullcontext(display) as observer,
    ):
        try:
            result = solve(loaded, observer=observer)
        except ShortfallError as error:
            result, failure = error.result, error
        observer.progress("measuring the solution")
        summary = result.summary()
        if outputs:
            start = perf_counter()
            try:
                outputs.write(result)
            except (OSError, InputError) as error:
                # The numbers are still good, so show them before the error.
                failure = error if failure is None else SolveError(f"{failure}; {error}")
            result.seconds["files"] = perf_counter() - start
    files = outputs.files if outputs else []
    if as_json:
        show_json({**summary, "seconds": result.seconds, "files": list(map(str, files))})
    else:
        show_result(result, files)
    if failure:
        raise failure
    require_expectations(result, changes)
