"""A Matplotlib figure that needs no display, and keeps names as text."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from fem_relu.export.files import written_whole

DPI = 110


@contextmanager
def style() -> Iterator[None]:
    settings = {
        "text.parse_math": False,
        "text.usetex": False,
        "axes.formatter.use_mathtext": False,
        # A ripple on 300 reads better as 300.001 than as 0.001 with +3e2 in a corner.
        # Only labels too long for the margins get an offset.
        "axes.formatter.useoffset": True,
        "axes.formatter.offset_threshold": 7,
        "axes.formatter.limits": (-3, 5),
        "axes.titlesize": "medium",
        "figure.autolayout": False,
        "figure.constrained_layout.use": False,
        "font.size": 9,
    }
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        # A letter that the font lacks is drawn as a box, which says enough.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def write(self, target: Path) -> None:
        """Save it whole or not at all, in the format of the suffix."""
        with style(), written_whole(target) as draft:
            self.savefig(draft, format=target.suffix[1:], dpi=DPI)

    def png(self) -> bytes:
        with style():
            self.savefig(buffer := BytesIO(), format="png", dpi=DPI)
        return buffer.getvalue()

    _repr_png_ = png
