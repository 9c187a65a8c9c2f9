from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from fem_relu.cli.mpi import solve_on_all_ranks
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
from fem_relu.export.painter import Painter, painting

if TYPE_CHECKING:
    from fem_relu.export.dataset import Sampling
    from fem_relu.problem.loading import Problem
    from fem_relu.problem.result import Result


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
    context: typer.Context,
    problem: ProblemArgument,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    grid_format: FormatOption = None,
    samples: SamplesOption = None,
    slices: SliceOption = None,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve a problem. Write a file for ParaView, a picture and the solution itself.

    Under mpiexec, PETSc's options such as -ksp_monitor may follow.
    """
    if no_files and (grid_format or slices or samples is not None):
        raise InputError("--format, --samples and --slice have no effect with --no-files")
    is_serial = context.obj is None
    if grid_format and not is_serial:
        raise InputError("--format: under mpiexec the file for ParaView is always a .pvtu")
    # The painter starts first, so that its imports run alongside those of the solver.
    with painting(is_serial and not no_files) as paint:
        from fem_relu.problem.loading import load, read_settings

        changes = read_settings(settings)

        def read() -> tuple[Problem, Sampling | None]:
            if no_files:
                return load(problem, changes), None
            from fem_relu.export.dataset import Sampling

            return load(problem, changes), Sampling(samples, read_slices(slices))

        if is_serial:
            result, files, failure = _solve_here(*read(), out, grid_format, paint)
        else:
            result, files, failure = solve_on_all_ranks(context.obj, read, out)
    # The numbers are worth having, whatever else went wrong.
    if as_json:
        show_json({**result.summary(), "files": list(map(str, files))})
    else:
        show_result(result, files)
    if failure:
        raise failure
    require_expectations(result, changes)


def _solve_here(
    problem: Problem,
    sampling: Sampling | None,
    out: Path,
    grid_format: Format | None,
    paint: Painter,
) -> tuple[Result, list[Path], Exception | None]:
    """The result, its files if there is a `sampling`, and what fell short."""
    from fem_relu.cli.progress import progress_on_terminal
    from fem_relu.studies.solving import solve

    outputs = None
    failure: Exception | None = None
    if sampling:
        from fem_relu.export.outputs import Outputs

        outputs = Outputs(problem, out, sampling, grid_format and f".{grid_format}")
    with (
        progress_on_terminal() as display,
        outputs.recording(display) if outputs else nullcontext(display) as observer,
    ):
        try:
            result = solve(problem, observer=observer)
        except ShortfallError as error:
            result, failure = error.result, error
        observer.progress("measuring the solution")
        result.summary()
        if outputs:
            start = perf_counter()
            try:
                outputs.write(result, paint)
            except (OSError, InputError) as error:
                failure = error if failure is None else SolveError(f"{failure}; {error}")
            result.seconds["files"] = perf_counter() - start
    return result, outputs.files if outputs else [], failure
