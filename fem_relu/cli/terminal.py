"""Plain text for the terminal. Results go to standard output, and messages to standard error."""

import json
import math
import sys
from collections.abc import Sequence
from typing import Any

from fem_relu.export.text import plain


def printable(text: str) -> str:
    """The text with control characters spelt out, so that a file cannot drive the terminal."""
    return "\n".join(map(plain, text.split("\n")))


def show(text: str = "") -> None:
    print(printable(text))


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """Left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        show(indent + "  ".join(cells).rstrip())


def show_json(value: Any) -> None:
    print(json.dumps(_without_nan(value), allow_nan=False))


def _without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity, so they become null."""
    if isinstance(value, dict):
        return {key: _without_nan(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_without_nan(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
