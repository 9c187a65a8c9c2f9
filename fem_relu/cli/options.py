"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ProblemArgument = Annotated[
    str, typer.Argument(metavar="PROBLEM", help="A TOML file, or a name from `fem-relu list`.")
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in grid.cells=128."),
]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the files go.")]
NoFilesOption = Annotated[bool, typer.Option("--no-files", help="Write no files.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]

DEFAULT_OUT = Path("out")
