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
from fem_relu.errors import SolveError


def command(
    problem: ProblemArgument,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve a problem, and write files for ParaView."""
    from fem_relu.problem.loading import read_settings
    from fem_relu.studies.solving import solve

    changes = read_settings(settings)
    result = solve(problem, changes)
    files: list[Path] = []
    if as_json:
        show_json({**result.summary(), "files": list(map(str, files))})
    else:
        show_result(result, files)
    # An expectation was written for the problem as it stood, not for another grid or datum.
    if result.misses and all(key.startswith(("report", "solver")) for key in changes):
        raise SolveError("; ".join(result.misses))
