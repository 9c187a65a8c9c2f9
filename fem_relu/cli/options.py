"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from fem_relu.problem.registry import registered


def registered_names(incomplete: str) -> list[str]:
    """What the shell offers on Tab."""
    return [name for name in registered() if name.startswith(incomplete)]


def problems_at_hand(incomplete: str) -> list[str]:
    """The shell offers files only if it is given nothing, so those here go with the names."""
    if not (names := registered_names(incomplete)):
        return []
    near = [path for path in sorted(Path().glob("[!.]*")) if path.name.startswith(incomplete)]
    folders = [f"{path}/" for path in near if path.is_dir()]
    return [*(path.name for path in near if path.suffix == ".toml"), *folders, *names]


ProblemArgument = Annotated[
    str,
    typer.Argument(
        metavar="PROBLEM",
        help="A TOML file, or a name from `fem-relu list`.",
        autocompletion=problems_at_hand,
    ),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in grid.cells=128."),
]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the files go.")]
NoFilesOption = Annotated[bool, typer.Option("--no-files", help="Write no files.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

DEFAULT_OUT = Path("out")
