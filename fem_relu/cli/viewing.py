"""The options that say where a solution is sampled for its files."""

from typing import Annotated

import typer

from fem_relu.errors import InputError

SamplesOption = Annotated[
    int | None,
    typer.Option("--samples", metavar="N", help="Intervals along each cell in the ParaView file."),
]
SliceOption = Annotated[
    list[str] | None,
    typer.Option("--slice", metavar="AXIS=PLACE", help="Show a slice, as in z=0.5. Repeatable."),
]


def read_slices(texts: list[str] | None) -> dict[str, float]:
    from fem_relu.expressions import Constant, parse

    places = {}
    for text in texts or []:
        name, _, place = (part.strip() for part in text.partition("="))
        try:
            number = parse(place, ())
        except InputError as error:
            raise InputError(f"--slice {text}: write AXIS=PLACE, as in z=0.5; {error}") from None
        assert isinstance(number, Constant)
        if name in places:
            raise InputError(f"--slice {text}: axis {name!r} is sliced already")
        places[name] = number.value
    return places
