"""The ways in which work can fail: bad input, and no trustworthy answer."""

from collections.abc import Sequence
from typing import Any


class InputError(ValueError):
    """The input is wrong or past a limit. The message names the key and the cause."""


class SolveError(RuntimeError):
    """The input was accepted, but no trustworthy answer was reached."""


class ShortfallError(SolveError):
    """A tolerance was out of reach. `result` is the best solution that was found."""

    def __init__(self, message: str, result: Any) -> None:
        super().__init__(message)
        self.result = result


class TooLargeError(InputError):
    """The work would not fit in memory."""


class NotFiniteError(InputError):
    """A coefficient is NaN or infinite at `point`, given in the box's coordinates."""

    def __init__(self, point: dict[str, float]) -> None:
        super().__init__(f"a coefficient is not a finite number at {describe_point(point)}")
        self.point = point


def describe_point(point: dict[str, float]) -> str:
    return ", ".join(f"{name} = {value:.6g}" for name, value in point.items())


def suggestion(word: str, choices: Sequence[str]) -> str:
    """The end of a message about an unknown word: the nearest choice, or else all of them."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in choices}
    if close := get_close_matches(word.lower(), by_lower_case, n=1):
        return f"did you mean {by_lower_case[close[0]]!r}?"
    return f"choose from {', '.join(choices)}"
