"""Keep outputs off the files that a solution was made from."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from fem_relu.errors import InputError
from fem_relu.problem.result import Result


class SavedResult(Result):
    """A result read from a file. It knows its inputs by content, as they may have moved."""

    fingerprints: dict[str, int]


def fingerprints(result: Result) -> dict[str, int]:
    """The size of each input, by its SHA-256."""
    if isinstance(result, SavedResult):
        return result.fingerprints
    paths = result.setup.scope.inputs
    return {_digest(path): path.stat().st_size for path in paths if path.is_file()}


def is_among(path: Path, inputs: Iterable[Path]) -> bool:
    return path.is_file() and any(own.exists() and path.samefile(own) for own in inputs)


def is_input(result: Result, path: Path) -> bool:
    if not path.is_file():
        return False
    if is_among(path, result.setup.scope.inputs):
        return True
    known = result.fingerprints if isinstance(result, SavedResult) else {}
    return path.stat().st_size in known.values() and _digest(path) in known


def refuse_inputs(result: Result, target: Path) -> None:
    if is_input(result, target):
        raise InputError(f"{target}: is an input of this solution; choose another name")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
