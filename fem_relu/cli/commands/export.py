from pathlib import Path
from typing import Annotated

import typer

from fem_relu.cli.options import JsonOption
from fem_relu.cli.terminal import say, show, show_json
from fem_relu.cli.viewing import SamplesOption, SliceOption, read_slices
from fem_relu.errors import InputError


def command(
    solution: Annotated[
        Path, typer.Argument(metavar="SOLUTION.npz", help="A file that `solve` wrote.")
    ],
    target: Annotated[
        Path,
        typer.Argument(
            metavar="TARGET", help="Ends in .vtu .xdmf .vtr .vts .csv .png .pdf .svg or .onnx."
        ),
    ],
    fields: Annotated[
        list[str] | None,
        typer.Option(
            "--field", metavar="NAME", help="Only this field, or a formula such as u^2. Repeatable."
        ),
    ] = None,
    samples: SamplesOption = None,
    slices: SliceOption = None,
    mesh: Annotated[bool, typer.Option("--mesh", help="Write the bare mesh.")] = False,
    history: Annotated[bool, typer.Option("--history", help="Write the report over time.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Convert a saved solution to the format that the target's suffix names."""
    from fem_relu.export.formats import suffix_of, with_companions, write, write_history
    from fem_relu.export.inputs import refuse_inputs
    from fem_relu.export.saved import STAND_IN_NOTE, load_solution
    from fem_relu.export.subjects import Subject, chosen_fields

    if history and (mesh or fields or slices or samples is not None):
        raise InputError("--history goes with no other option")
    if mesh and fields:
        raise InputError("--field has no effect with --mesh")
    suffix_of(target)
    at = read_slices(slices)
    result = load_solution(solution)
    refuse_inputs(result, target)
    if history:
        write_history(result, target)
    else:
        subject: Subject = chosen_fields(result, fields) if fields else result
        write(result.mesh if mesh else subject, target, samples=samples, at=at)
    if STAND_IN_NOTE in result.notes:
        say(f"note: {STAND_IN_NOTE}")
    files = list(map(str, with_companions(target)))
    if as_json:
        show_json({"files": files})
    else:
        show(f"wrote {', '.join(files)}")
