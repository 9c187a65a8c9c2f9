from pathlib import Path

from fem_relu.cli.options import (
    DEFAULT_OUT,
    JsonOption,
    NoFilesOption,
    OutOption,
    ProblemArgument,
    SetOption,
)
from fem_relu.cli.summary import show_result
from fem_relu.cli.terminal import show_json
from fem_relu.errors import ShortfallError, SolveError


def command(
    problem: ProblemArgument,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve a problem, and write files for ParaView."""
    from fem_relu.cli.progress import progress_on_terminal
    from fem_relu.export.dataset import Dataset
    from fem_relu.export.files import prepare_folder, written_whole
    from fem_relu.export.unstructured import write_vtu
    from fem_relu.problem.loading import load, read_settings
    from fem_relu.studies.solving import solve

    changes = read_settings(settings)
    loaded = load(problem, changes)
    if not no_files:
        prepare_folder(out)
    files: list[Path] = []
    shortfall = None
    with progress_on_terminal() as observer:
        try:
            result = solve(loaded, observer=observer)
        except ShortfallError as error:
            result, shortfall = error.result, error
        if not no_files:
            observer.progress("writing files")
            files.append(out / f"{loaded.name}.vtu")
            with written_whole(files[0]) as draft:
                write_vtu(Dataset.of(result), draft)
    if as_json:
        show_json({**result.summary(), "files": list(map(str, files))})
    else:
        show_result(result, files)
    if shortfall:
        raise shortfall
    # An expectation was written for the problem as it stood, not for another grid or datum.
    if result.misses and all(key.startswith(("report", "solver")) for key in changes):
        raise SolveError("; ".join(result.misses))
