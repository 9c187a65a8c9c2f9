import shutil
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from fem_relu.cli.options import JsonOption, OutOption, registered_names
from fem_relu.cli.terminal import show, show_json
from fem_relu.errors import InputError, suggestion
from fem_relu.export.files import written_whole
from fem_relu.problem.registry import registered

STARTER = "starter"


def _images(entry: Any) -> Iterator[str]:
    if isinstance(entry, dict) and "image" in entry:
        yield entry["image"]
    elif isinstance(entry, dict | list):
        for part in entry.values() if isinstance(entry, dict) else entry:
            yield from _images(part)


def command(
    name: Annotated[
        str,
        typer.Argument(
            help="A registered problem to copy, or a name for yours.",
            autocompletion=registered_names,
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="PROBLEM",
            help="The problem to start from.",
            autocompletion=registered_names,
        ),
    ] = None,
    out: OutOption = Path(),
    as_json: JsonOption = False,
) -> None:
    """Copy a commented problem to start from."""
    known, stem = registered(), name.removesuffix(".toml")
    model = model or (stem if stem in known else STARTER)
    if model not in known:
        raise InputError(f"--from {model}: no such problem; {suggestion(model, list(known))}")
    source, target = known[model], out / f"{stem}.toml"
    images = _images(tomllib.loads(source.read_text(encoding="utf-8")))
    copies = {target.with_name(image): source.with_name(image) for image in images} | {
        target: source
    }
    for copy, original in copies.items():
        if copy.exists() and (copy == target or copy.read_bytes() != original.read_bytes()):
            raise InputError(f"{copy}: exists already, and is left as it is")
    for copy, original in copies.items():
        with written_whole(copy) as draft:
            shutil.copyfile(original, draft)
    if as_json:
        show_json({"files": list(map(str, copies))})
    else:
        show(f"Wrote {target}, a copy of {model}. Edit it, then run: fem-relu solve {target}")
