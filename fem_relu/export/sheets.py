"""What a picture shows, as plain numbers and text, so that another process can draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from fem_relu.arrays import Array


@dataclass
class Curves:
    """Named curves over `x`, which is called `label`, drawn over their `exact` counterparts.

    `dots` are the x and the values of points to mark, if there are any.
    """

    title: str
    label: str
    x: Array
    lines: dict[str, Array]
    exact: Sequence[Array] = ()
    dots: Sequence[Array] = ()


@dataclass
class Pixels:
    """Values, or NaN outside the domain, on pixels whose corners are at `x` and `y`.

    Those are lines if the pixels are rectangles, and else grids. `arrows` has two components.
    """

    title: str
    labels: Sequence[str]
    x: Array
    y: Array
    values: Array
    arrows: Sequence[Array] = ()
    are_lengths: bool = True
    """Whether x and y have one unit, so that the drawing can be to scale."""


@dataclass
class Row:
    """The sections of one field, which share a colour bar.

    The colours of a "mode" are always centred on zero, and those of an "error" if it is anywhere
    negative. "voxels" are not sorted into bands.
    """

    kind: Literal["field", "mode", "error", "voxels"]
    panels: Sequence[Pixels]


@dataclass
class Sheet:
    """Either curves or rows of pixels."""

    title: str
    curves: Sequence[Curves] = field(default_factory=list)
    rows: Sequence[Row] = field(default_factory=list)
