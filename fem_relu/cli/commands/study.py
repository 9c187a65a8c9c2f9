import re
from pathlib import Path
from typing import Annotated, Any

import typer

from fem_relu.cli.options import (
    DEFAULT_OUT,
    JsonOption,
    NoFilesOption,
    OutOption,
    ProblemArgument,
    SetOption,
)
from fem_relu.cli.terminal import say, show, show_json
from fem_relu.errors import InputError, SolveError

SUFFIXES = (".csv", ".json", ".md", ".tex", ".png")
INTERRUPTED = 130


def _list_option(name: str, text: str) -> Any:
    return typer.Option(name, metavar="N,N,...", help=text)


def command(
    problem: ProblemArgument,
    cells: Annotated[
        str | None, _list_option("--cells", "As in 8,16,32, or 8x4,16x8 for unequal axes.")
    ] = None,
    degrees: Annotated[str | None, _list_option("--degrees", "By default 1,2,3.")] = None,
    steps: Annotated[str | None, _list_option("--steps", "Numbers of time steps.")] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=A,B,...", help="Sweep a parameter, or any other key."),
    ] = None,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve on ever finer grids, and show the errors, their orders and the report's limits."""
    from fem_relu.cli.progress import progress_on_terminal
    from fem_relu.export.files import prepare_folder
    from fem_relu.problem.loading import read_settings
    from fem_relu.studies.convergence import Study

    varied = dict(map(_varied, vary or []))
    if len(varied) < len(vary or []):
        raise InputError("--vary: give each key once, with commas between its values")
    study = Study(
        problem,
        _numbers("--cells", cells, by_axis=True),
        _numbers("--degrees", degrees),
        _numbers("--steps", steps),
        varied,
        read_settings(settings),
    )
    files = [] if no_files else [out / f"{study.problem.name}-study{own}" for own in SUFFIXES]
    if files:
        prepare_folder(out)
    stop: BaseException | None = None
    try:
        with progress_on_terminal() as observer:
            for _ in study.stages(observer):
                # So that even a study that is killed leaves its finished rows.
                if files and study.rows:
                    study.save(files[0])
    except (KeyboardInterrupt, InputError, MemoryError) as error:
        stop = error
    if study.rows:
        _present(study, files, as_json)
    if isinstance(stop, KeyboardInterrupt):
        say(f"interrupted after {len(study.rows)} rows")
        raise typer.Exit(INTERRUPTED)
    if stop:
        raise stop
    if study.failures:
        raise SolveError("\n       ".join(study.failures))


def _present(study: Any, files: list[Path], as_json: bool) -> None:
    if not as_json:
        show(repr(study))
    for path in files:
        study.save(path)
    if as_json:
        show_json({**study.summary(), "files": list(map(str, files))})
    elif files:
        show(f"\nfiles  {', '.join(map(str, files))}")


def _numbers(option: str, text: str | None, by_axis: bool = False) -> list[Any] | None:
    if text is None:
        return None
    entry = r"\d{1,9}(x\d{1,9})*" if by_axis else r"\d{1,9}"
    entries = [own.strip() for own in text.split(",")]
    if not all(re.fullmatch(entry, own, re.ASCII) for own in entries):
        raise InputError(f"{option} {text}: write whole numbers with commas between, as in 2,4,8")
    return [list(map(int, own.split("x"))) if by_axis else int(own) for own in entries]


def _varied(text: str) -> tuple[str, list[Any]]:
    """A key and its values, which are split at the commas outside brackets."""
    from fem_relu.problem.loading import read_settings

    key, _, rest = (part.strip() for part in text.partition("="))
    values, depth = [""], 0
    for letter in rest:
        depth += (letter in "([{") - (letter in ")]}")
        if letter == "," and not depth:
            values.append("")
        else:
            values[-1] += letter
    if not key or not all(map(str.strip, values)):
        raise InputError(f"--vary {text}: write KEY=A,B,..., as in eps=0.1,0.01")
    return key, [read_settings([f"value={value}"])["value"] for value in values]
