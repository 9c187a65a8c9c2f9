from typing import Annotated

import typer

from fem_relu.cli.options import JsonOption, SetOption, problems_at_hand
from fem_relu.cli.terminal import show, show_json
from fem_relu.errors import InputError, SolveError
from fem_relu.problem.registry import registered


def command(
    problems: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PROBLEM]...",
            help="By default, the whole registry.",
            autocompletion=problems_at_hand,
        ),
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check every `expect` in some problems."""
    from fem_relu.problem.loading import load, read_settings
    from fem_relu.studies.solving import solve

    loaded = [load(p, read_settings(settings)) for p in problems or registered().values()]
    for problem in loaded:
        if all(entry.expect is None for entry in problem.tables.report.values()):
            raise InputError(f"report: {problem.name} has no `expect` to verify")
    verdicts, width = [], max(len(problem.name) for problem in loaded)
    for problem in loaded:
        try:
            result = solve(problem)
            report, misses = result.report, result.misses
        except SolveError as error:
            report, misses = {}, [str(error)]
        verdicts.append(
            {"name": problem.name, "ok": not misses, "report": report, "misses": misses}
        )
        if not as_json:
            show(f"{problem.name:{width}}  {'FAILS  ' + '; '.join(misses) if misses else 'ok'}")
    failed = [str(verdict["name"]) for verdict in verdicts if not verdict["ok"]]
    if as_json:
        show_json({"problems": verdicts})
    else:
        show(f"{len(loaded) - len(failed)} of {len(loaded)} problems hold")
    if failed:
        raise SolveError(f"expectations were missed in {', '.join(failed)}")
