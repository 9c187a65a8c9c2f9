"""Read samples from a text table, as spreadsheets and instruments save it."""

import csv
import math
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fem_relu.approximation.samples import Samples
from fem_relu.errors import InputError, suggestion

DELIMITERS = (";", "\t", "|", ",", " ")
LINES_TO_JUDGE = 300
_GROUPING = "'\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_OTHER_MARK = {".": ",", ",": "."}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\N{MINUS SIGN}Dd", ".-ee", other + _GROUPING)
    for mark, other in _OTHER_MARK.items()
}


def _number_pattern(mark: str, separator: str) -> re.Pattern[str]:
    groups = rf"[1-9]\d{{0,2}}(?:[{separator}{_GROUPING}]\d{{3}})+"
    digits = rf"(?:(?:\d+|{groups})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[ed][-+\u2212]?\d+)?"
    return re.compile(rf"[-+\u2212]?(?:{digits}|nan|inf|infinity)", re.IGNORECASE | re.ASCII)


_NUMBERS = {mark: _number_pattern(mark, other) for mark, other in _OTHER_MARK.items()}
"""A number, by its decimal mark. The other mark may group the thousands."""
_NUMERIC = re.compile(r"\d|^[-+]?(nan|inf|infinity)$", re.IGNORECASE)


class _Row(NamedTuple):
    line: int
    cells: list[str]


def read_samples(
    path: Path | str, columns: Sequence[str] | None = None, decimal: str | None = None
) -> Samples:
    """The samples in a table with a column for each axis, and then one of values.

    `columns` picks others, by heading or by number from 1. `decimal` is "." or ",", and is needed
    only where the numbers could be read either way.
    """
    if decimal not in (None, *_NUMBERS):
        raise InputError(f"decimal: expected '.' or ',', not {decimal!r}")
    try:
        lines = Path(path).read_text("utf-8-sig").split("\n")
        return _samples(lines, columns, decimal)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except (InputError, csv.Error) as error:
        raise InputError(f"{path}: {error}") from None


def _samples(lines: list[str], columns: Sequence[str] | None, decimal: str | None) -> Samples:
    head = list(islice((line for line in lines if line.strip()), LINES_TO_JUDGE))
    delimiter = max(DELIMITERS, key=lambda mark: _merit(_split(head, mark)))
    names, (*coordinates, values) = _in_bulk(lines, delimiter, columns, decimal) or _cell_by_cell(
        lines, delimiter, columns, decimal
    )
    try:
        return Samples.from_rows(dict(zip(names, coordinates, strict=False)), values, names[-1])
    except InputError as error:
        axes = ", ".join(names[:-1])
        hint = f" (read as {names[-1]} against {axes}; --columns picks others)"
        raise InputError(f"{error}{hint * (len(names) > 2)}") from None


def _in_bulk(
    lines: list[str], delimiter: str, columns: Sequence[str] | None, decimal: str | None
) -> tuple[list[str], list[Any]] | None:
    """The names and numbers of a long table that goes on as it begins, and else None."""
    if len(lines) <= LINES_TO_JUDGE:
        return None
    try:
        headings, rows = _separate_heading(_split(lines[:LINES_TO_JUDGE], delimiter))
        chosen = _choose(headings, rows, columns)
        mark = decimal or _decimal_mark(_picked(rows, chosen), delimiter)
        body = "\n".join(lines[rows[0].line - 1 :])
        if "#" in body or (mark is None and delimiter == ";"):
            return None
        if mark == ",":
            body = body.replace(".", "?").replace(",", ".")
        # Only a choice by name makes it safe to pass over what a column holds further down.
        kinds = [("", "U1" if columns and i not in chosen else float) for i in range(len(headings))]
        table = np.loadtxt(body.split("\n"), kinds, None, delimiter.strip(" ") or None, ndmin=1)
    except ValueError:
        return None
    numbers = [table[f"f{index}"] for index in chosen]
    if not all(np.isfinite(own).all() for own in numbers):
        return None
    return _names([headings[index] for index in chosen]), numbers


def _cell_by_cell(
    lines: list[str], delimiter: str, columns: Sequence[str] | None, decimal: str | None
) -> tuple[list[str], list[Any]]:
    """The same for any table, twenty times more slowly. It names the line of a fault."""
    headings, rows = _separate_heading(_split(lines, delimiter))
    chosen = _choose(headings, rows, columns)
    names, rows = _names([headings[index] for index in chosen]), _picked(rows, chosen)
    mark = decimal or _decimal_mark(rows, delimiter) or "."
    return names, [
        [_number(row.cells[index], mark, row.line, name) for row in rows]
        for index, name in enumerate(names)
    ]


def _picked(rows: list[_Row], chosen: list[int]) -> list[_Row]:
    return [_Row(row.line, [row.cells[index] for index in chosen]) for row in rows]


def _split(lines: list[str], delimiter: str) -> list[_Row]:
    """The rows that are not blank, without the empty cells at their ends."""
    rows, dialect = [], csv.reader([], delimiter=delimiter, skipinitialspace=True).dialect
    for number, line in enumerate(lines, 1):
        text = " ".join(line.split()) if delimiter == " " else line
        # A line at a time, so that a stray quotation mark cannot swallow the rows after it.
        cells = list(map(str.strip, next(csv.reader([text], dialect))))
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(_Row(number, cells))
    return rows


def _merit(rows: list[_Row]) -> int:
    """How well a delimiter splits the lines: into numbers, and best into nothing else."""
    return sum(1 + all(map(_is_number, row.cells)) for row in rows if _holds_data(row))


def _is_number(text: str) -> bool:
    return any(pattern.fullmatch(text) for pattern in _NUMBERS.values())


def _is_comment(row: _Row) -> bool:
    return row.cells[0].startswith("#") and not _is_error_value(row.cells[0])


def _is_error_value(text: str) -> bool:
    """Spreadsheets write a failed cell as #N/A, #DIV/0! and the like."""
    return re.fullmatch(r"#(N/A|[A-Z/0]+[!?]|##+)", text) is not None


def _holds_data(row: _Row) -> bool:
    return sum(map(_is_number, row.cells)) >= 2 and not _is_comment(row)


def _separate_heading(rows: list[_Row]) -> tuple[list[str], list[_Row]]:
    """The headings, which may be empty, and the rows of data, all brought to one width."""
    start = next((index for index, row in enumerate(rows) if _holds_data(row)), None)
    if start is None:
        raise InputError("no line holds two or more numbers, a position and a value")
    # A broken first row must be reported, not skipped as if it were a title.
    while start and not _is_comment(rows[start - 1]) and _looks_like_data(rows[start - 1]):
        start -= 1
    width = len(rows[start].cells)
    # Decimal commas between commas make rows wider than their heading, so a narrow one counts too.
    before = [
        row.cells for row in rows[:start] if len(row.cells) >= (width if _is_comment(row) else 2)
    ]
    named = [cells for cells in before if not cells[-1].startswith(("(", "["))]  # not the units
    heading = (named or before or [[]])[-1]
    data = [row for row in rows[start:] if row.cells != heading and not _is_comment(row)]
    width = len(heading) or width
    for line, cells in data:
        if len(cells) > width:
            raise InputError(f"line {line} has {len(cells)} columns, but those before have {width}")
        cells += [""] * (width - len(cells))
    headings = [cell.lstrip("# ") for cell in heading if cell != "#" or len(heading) == width]
    return headings + [""] * (width - len(headings)), data


def _looks_like_data(row: _Row) -> bool:
    return any(map(_is_number, row.cells))


def _choose(headings: list[str], rows: list[_Row], columns: Sequence[str] | None) -> list[int]:
    if columns is None:
        # A column with no digit in it is empty, or holds remarks.
        used = [i for i in range(len(headings)) if any(_NUMERIC.search(r.cells[i]) for r in rows)]
        is_row_count = not headings[0] and any(headings) and len(used) > 2
        return [index for index in used if index or not is_row_count]
    numbers = [str(index + 1) for index in range(len(headings))]
    chosen = []
    for column in map(str, columns):
        if column not in headings + numbers:
            choices = [name or number for name, number in zip(headings, numbers, strict=True)]
            raise InputError(f"columns: there is no {column!r}; {suggestion(column, choices)}")
        chosen.append((headings + numbers).index(column) % len(headings))
    if len(set(chosen)) != max(2, len(chosen)):
        raise InputError("columns: name the axes and then the values, each one once")
    return chosen


def _names(headings: list[str]) -> list[str]:
    if all(headings) and len(set(headings)) == len(headings):
        return headings
    axes = len(headings) - 1
    return [*("xyz"[:axes] if axes <= 3 else (f"x{n + 1}" for n in range(axes))), "f"]


def _decimal_mark(rows: list[_Row], delimiter: str) -> str | None:
    """The mark that the first telling number has. With none, 1,234 could be either."""
    doubtful = None
    for line, cells in rows:
        for text in cells:
            if "," in text or "." in text:
                marks = [mark for mark, pattern in _NUMBERS.items() if pattern.fullmatch(text)]
                if len(marks) == 1:
                    return marks[0]
                if marks and ("," in text or delimiter == ";"):
                    doubtful = doubtful or (line, text)
    if doubtful:
        raise InputError(
            f"line {doubtful[0]}: {doubtful[1]} may have decimals or thousands; "
            "say which mark is the decimal one, with --decimal . or --decimal ,"
        )
    return None


def _number(text: str, mark: str, line: int, column: str) -> float:
    if _NUMBERS[mark].fullmatch(text):
        if math.isfinite(value := float(text.translate(_TO_PYTHON[mark]))):
            return value
        cause = f"{text} is not a finite number"
    elif _is_number(text):
        cause = f"{text} does not have the decimal mark {mark!r} of the other numbers"
    else:
        cause = f"{text[:40]!r} is not a number" if text else "the number is missing"
    raise InputError(f"line {line}, column {column}: {cause}")
