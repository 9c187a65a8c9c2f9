"""A result as a few readable lines."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from shutil import get_terminal_size
from textwrap import wrap
from typing import TYPE_CHECKING, Any

from fem_relu.cli.terminal import show, show_table
from fem_relu.errors import SolveError

if TYPE_CHECKING:
    from fem_relu.problem.result import Result

MOST_EIGENVALUES = 20


def _text(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _pairs(values: dict[str, Any]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {_text(value)}" for name, value in values.items())


def _wrapped(rows: list[list[str]]) -> list[list[str]]:
    """On a terminal, long rows go on under themselves. In a pipe each stays one line."""
    if not sys.stdout.isatty():
        return rows
    width = max(40, get_terminal_size().columns - 5 - max(len(label) for label, _ in rows))
    return [
        ["" if index else label, line]
        for label, text in rows
        for index, line in enumerate(
            wrap(text, width, break_long_words=False, break_on_hyphens=False)
        )
    ]


def show_result(result: Result, files: Sequence[Path]) -> None:
    space, solver = result.mesh.space, result.solver
    grid = f"{' x '.join(map(str, space.cells))} cells of degree {space.degree}"
    show(f"{result.problem.name}: {grid}, {result.unknowns:,} unknowns")
    steps = f"{solver.iterations} iteration{'s' * (solver.iterations != 1)}"
    rows = [
        ["solver", f"{solver.method}, as {solver.reason}; {steps}, residual {solver.residual:.1e}"]
    ]
    rows += [[name, _pairs(values)] for name, values in result.answer.details.items()]
    if result.eigenvalues:
        listed = [f"{value:.10g}" for value in result.eigenvalues[:MOST_EIGENVALUES]]
        if more := len(result.eigenvalues) - len(listed):
            listed.append(f"and {more} more, which --json lists")
        rows.append(["eigenvalues", ", ".join(listed)])
    if result.errors:
        rows.append(["errors", ", ".join(f"{kind} {e:.3e}" for kind, e in result.errors.items())])
    rows += [["note", note] for note in result.notes]
    seconds = result.seconds
    writing = f", and {seconds['files']:.3g} s for the files" if "files" in seconds else ""
    rows.append(["time", f"{seconds.get('total') or seconds['solve']:.3g} s{writing}"])
    if files:
        rows.append(["files", ", ".join(map(str, files))])
    show_table(_wrapped(rows), "  ")
    lines = []
    for request in result.setup.report:
        value, verdict = result.report[request.name], ""
        if request.expect is not None:
            word = "meets" if request.is_met(value) else "MISSES"
            verdict = f"{word} {request.expect:.10g} within {request.within:.2g}"
        lines.append([request.name.replace("\n", " "), f"= {value:.12g}", verdict])
    if lines:
        show()
        show_table(lines, "  ")


def require_expectations(result: Result, changed_keys: Iterable[str]) -> None:
    """Fail on a missed `expect`, unless it was written for another grid or other data."""
    if result.misses and all(key.startswith(("report", "solver")) for key in changed_keys):
        raise SolveError("; ".join(result.misses))
