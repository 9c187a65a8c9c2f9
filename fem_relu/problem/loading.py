"""Find a problem, read it, change keys in it, and validate it."""

import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fem_relu.errors import InputError, suggestion
from fem_relu.problem.registry import registered
from fem_relu.problem.schema import ProblemFile
from fem_relu.problem.validation import validated

MAX_FILE_BYTES = 2**24

# Setting one way to choose the grid drops the others.
_RIVALS = {
    "cells": ("knots", "tolerance", "max_unknowns"),
    "knots": ("tolerance", "max_unknowns"),
    "tolerance": ("cells", "knots"),
}


@dataclass(frozen=True)
class Problem:
    """A validated problem. `data` is what the file held, and `tables` the same under the schema."""

    name: str
    data: Mapping[str, Any]
    tables: ProblemFile
    folder: Path
    """What the paths of images are relative to."""
    path: Path | None = None

    def changed(self, changes: Mapping[str, Any]) -> Problem:
        """The problem with some keys set, as in {"grid.cells": 64}. None removes a key."""
        return _built(self.name, self.data, changes, self.folder, self.path)


type ProblemSource = str | os.PathLike[str] | Mapping[str, Any] | Problem


def load(source: ProblemSource, changes: Mapping[str, Any] | None = None) -> Problem:
    """A problem from a path, a registry name, or a dict shaped like the TOML."""
    if isinstance(source, Problem):
        return source.changed(changes) if changes else source
    if isinstance(source, Mapping):
        return _built("problem", source, changes or {}, Path.cwd(), None)
    path = _find(os.fspath(source))
    return _built(path.stem, _read(path), changes or {}, path.absolute().parent, path.absolute())


def _built(
    name: str, data: Mapping[str, Any], changes: Mapping[str, Any], folder: Path, path: Path | None
) -> Problem:
    for key, value in changes.items():
        parts = re.findall(r"[^.\[\]]+", key)
        if parts[:1] == ["parameters"] and len(parts) == 2:
            known = data.get("parameters")
            if not isinstance(known, Mapping) or parts[1] not in known:
                names = list(known) if isinstance(known, Mapping) else []
                hint = suggestion(parts[1], names) if names else "it has no [parameters]"
                raise InputError(f"{key}: the problem has no such parameter; {hint}")
        if parts[:1] == ["grid"] and len(parts) > 1 and value is not None:
            for rival in _RIVALS.get(parts[1], ()):
                if not any(other.startswith(f"grid.{rival}") for other in changes):
                    data = _with(data, ["grid", rival], None, key)
        data = _with(data, parts, value, key)
        if parts[:2] == ["grid", "knots"] and "grid.cells" not in changes and _has_all_knots(data):
            data = _with(data, ["grid", "cells"], None, key)
    return Problem(name, data, validated(ProblemFile, data), folder, path)


def _has_all_knots(data: Mapping[str, Any]) -> bool:
    tables = validated(ProblemFile, data)
    return len(tables.grid.knots or ()) == len(tables.domain.box)


def _with(table: Any, parts: Sequence[str], value: Any, key: str) -> Any:
    """A copy of nested tables and lists with one entry set."""
    if not parts:
        return value
    head, *rest = parts
    if isinstance(table, list | tuple):
        if not (head.isascii() and head.isdigit() and int(head[:9]) < len(table)):
            raise InputError(f"{key}: {head!r} should be an index from 0 to {len(table) - 1}")
        return [
            _with(old, rest, value, key) if i == int(head) else old for i, old in enumerate(table)
        ]
    if table is not None and not isinstance(table, Mapping):
        raise InputError(f"{key}: what stands before {head!r} is a value, not a table")
    changed = {**(table or {}), head: _with((table or {}).get(head), rest, value, key)}
    return {name: entry for name, entry in changed.items() if entry is not None}


def read_settings(settings: Sequence[str] | None) -> dict[str, Any]:
    """Changes from texts such as "grid.cells=128". A value that is not TOML is a formula."""
    changes = {}
    for setting in settings or []:
        key, equals, text = (part.strip() for part in setting.partition("="))
        if not (key and equals and text):
            raise InputError(f"--set {setting}: write KEY=VALUE, as in grid.cells=128")
        listed = (
            f"[{text}]" if key == "grid.cells" and re.fullmatch(r"[\d\s]+,[\d,\s]+", text) else text
        )
        try:
            changes[key] = tomllib.loads(f"value = {listed}")["value"]
        except ValueError, RecursionError:
            changes[key] = text
    return changes


def _find(name: str) -> Path:
    if os.path.isfile(name):
        return Path(name)
    known = registered()
    if name in known:
        return known[name]
    if os.path.isfile(f"{name}.toml"):
        return Path(f"{name}.toml")
    if os.path.isdir(name):
        raise InputError(f"{name}: is a folder, not a problem file")
    hint = "" if Path(name).suffix or os.sep in name else f"; {suggestion(name, list(known))}"
    raise InputError(f"{name}: no such file or registered problem{hint}")


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: a problem file may hold at most {MAX_FILE_BYTES // 2**20} MB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: the file is not UTF-8 text; save it with that encoding"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: its lists or tables are nested too deeply") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}{_slip(text, str(error))}") from None


def _slip(text: str, message: str) -> str:
    """The line that the TOML reader stopped at, with the likely cause."""
    if not (place := re.search(r"at line (\d+)", message)):
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    causes = {
        "[\u2018\u2019\u201c\u201d]": "use straight quotes",
        "[\u2212\u2013]": "use a plain minus sign",
        "[\u00a0\u202f]": "the line has a no-break space",
        r"=\s*-?\d+,\d": "decimals are written with a point",
        r"[=\[,]\s*-?\.\d|\d\.\s*([,\]}]|$)": "write a digit on both sides of a decimal point",
        r'"[^"]*\\': "write paths with /",
        r"""=[^"']*([*/^(]|\bpi\b)|=\s*[A-Za-z]""": "formulas and names go in quotes",
    }
    cause = next((f"  <- {why}" for sign, why in causes.items() if re.search(sign, line[:200])), "")
    return f"\n    {line[:100]}{cause}"
