"""Write a study to a file, in the format of its suffix."""

import csv
import json
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fem_relu.errors import InputError, suggestion
from fem_relu.export.files import written_whole
from fem_relu.export.inputs import is_among
from fem_relu.export.text import cell_text
from fem_relu.studies.rows import Row
from fem_relu.studies.tables import as_latex, as_markdown

if TYPE_CHECKING:
    from fem_relu.studies.convergence import Study

PICTURES = (".png", ".pdf", ".svg")


def _record(row: Row) -> dict[str, Any]:
    """Names that the user chose get a prefix, so that they cannot be taken for another column."""
    record = {k if "." in k else f"parameters.{k}": value for k, value in row.parameters.items()}
    record |= {"degree": row.degree, "cells": "x".join(map(str, row.cells)), "steps": row.steps}
    record |= {"width": row.width, "unknowns": row.unknowns, "seconds": row.seconds}
    for kind, error in row.errors.items():
        record |= {kind: error, f"{kind}_order": row.orders.get(kind)}
        record[f"{kind}_expected"] = row.expected.get(kind)
    record |= {"round_off": " ".join(row.round_off) or None, "estimate": row.estimate}
    if len(set(row.cells)) == 1:
        record["cells"] = row.cells[0]
    return record | {f"report.{name}": value for name, value in row.report.items()}


def as_csv(study: Study) -> str:
    """A line for each row, with every digit."""
    records = list(map(_record, study.rows))
    names = dict.fromkeys(name for own in sorted(records, key=len, reverse=True) for name in own)
    used = [name for name in names if any(own.get(name) is not None for own in records)]
    lines: list[list[Any]] = [used, *([own.get(name) for name in used] for own in records)]
    writer = csv.writer(text := StringIO(), lineterminator="\n")
    writer.writerows([cell_text(v) if isinstance(v, str) else v for v in line] for line in lines)
    return text.getvalue()


def as_json(study: Study) -> str:
    return json.dumps(study.summary(), indent=1, default=str) + "\n"


WRITERS = {".csv": as_csv, ".json": as_json, ".md": as_markdown, ".tex": as_latex}


def save_study(study: Study, target: Path) -> None:
    suffix = target.suffix.lower()
    if any(is_among(target, series.variant.setup.scope.inputs) for series in study.series):
        raise InputError(f"{target}: is an input of this study; choose another name")
    if suffix in PICTURES:
        study.plot().write(target)
    elif suffix in WRITERS:
        with written_whole(target) as draft:
            draft.write_text(WRITERS[suffix](study), encoding="utf-8")
    else:
        raise InputError(f"{target}: unknown suffix; {suggestion(suffix, [*WRITERS, *PICTURES])}")
