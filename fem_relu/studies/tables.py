"""A study as tables: for the terminal, Markdown, LaTeX and a notebook."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from html import escape
from math import floor, log10
from typing import TYPE_CHECKING, Any

from fem_relu.export.text import plain

if TYPE_CHECKING:
    from fem_relu.studies.convergence import Study
    from fem_relu.studies.rows import Row, Series
    from fem_relu.studies.sweep import Run

NORM_NAMES = {"l2": "L2 error", "h1": "H1 error", "max": "max error"}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
} | {sign: f"\\{sign}" for sign in "&%$#_{}"}


@dataclass
class Table:
    """Text in columns, with the lines in groups."""

    headings: list[str]
    groups: list[list[list[str]]]

    @property
    def lines(self) -> list[list[str]]:
        return [line for group in self.groups for line in group]


def value_text(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else plain(str(value))


def cells_text(cells: list[int]) -> str:
    return str(cells[0]) if len(set(cells)) == 1 else "x".join(map(str, cells))


def describe(run: Run) -> str:
    parts = [f"{key} = {value_text(value)}" for key, value in run.variant.values.items()]
    if run.degree:
        parts.append(f"degree {run.degree}")
    if run.cells:
        counts = [own if isinstance(own, int) else len(own) - 1 for own in run.cells]
        parts.append(f"{cells_text(counts)} cells")
    if run.steps:
        parts.append(f"{run.steps} steps")
    return ", ".join(parts)


def with_bar(value: float, error: float) -> str:
    """The value to the digits that its error bar, which is rounded up, leaves meaningful."""
    if not error:
        return f"{value:.15g}"
    unit = floor(log10(error)) - 1
    digits = min(16, floor(log10(abs(value))) - unit + 1) if value else 0
    bar = -(-error // 10.0**unit) * 10.0**unit
    return f"{f'{value:#.{digits}g}'.rstrip('.') if digits > 0 else 0} +- {bar:.1e}"


def _place_columns(study: Study) -> list[tuple[str, Callable[[Row], str]]]:
    """The columns that say which solve a line is."""

    def varied(key: str) -> Callable[[Row], str]:
        return lambda row: value_text(row.parameters[key])

    columns = [(plain(key), varied(key)) for key in study.series[0].variant.values]
    columns += [("degree", lambda row: str(row.degree)), ("cells", lambda r: cells_text(r.cells))]
    if any(row.steps for row in study.rows):
        columns.append(("steps", lambda row: str(row.steps)))
    return columns


def _grouped(groups: list[list[list[str]]]) -> list[list[list[str]]]:
    """Series of one line each read best as one group."""
    groups = [group for group in groups if group]
    return groups if any(len(own) > 1 for own in groups) else [[own[0] for own in groups]]


def _errors(study: Study) -> Table:
    place, rows = _place_columns(study), study.rows
    kinds = [kind for kind in NORM_NAMES if any(kind in row.errors for row in rows)]
    has_orders = any(row.expected for row in rows)
    has_estimate = any(row.estimate is not None for row in rows)

    def line(row: Row) -> list[str]:
        texts = [*(text(row) for _, text in place), f"{row.unknowns:,}"]
        for kind in kinds:
            error, order = row.errors.get(kind), row.orders.get(kind)
            texts.append("" if error is None else f"{error:.3e}" + "*" * (kind in row.round_off))
            texts += ["" if order is None else f"{order:.2f}"] * has_orders
        texts += ["" if row.estimate is None else f"{row.estimate:.1e}"] * has_estimate
        return [*texts, f"{row.seconds:.3f}"]

    def lines(series: Series) -> list[list[str]]:
        found = list(map(line, series.rows))
        if series.rows and (expected := series.rows[-1].expected):
            orders = [text for kind in kinds for text in ("", f"{expected[kind]:.3g}")]
            found.append([""] * len(place) + ["expected", *orders] + [""] * (1 + has_estimate))
        return found

    headings = [*(heading for heading, _ in place), "unknowns"]
    headings += [text for kind in kinds for text in [NORM_NAMES[kind]] + ["order"] * has_orders]
    headings += ["estimate"] * has_estimate + ["seconds"]
    return Table(headings, _grouped(list(map(lines, study.series))))


def _quantities(study: Study, names: list[str]) -> Table:
    place = _place_columns(study)

    def lines(series: Series) -> list[list[str]]:
        found = [
            [*(text(row) for _, text in place), *(f"{row.report[name]:.12g}" for name in names)]
            for row in series.rows
        ]
        if limits := series.limits():
            texts = [
                own.status if own.value is None else with_bar(own.value, own.error or 0)
                for own in map(limits.__getitem__, names)
            ]
            found.append([""] * (len(place) - 1) + ["limit", *texts])
        return found

    headings = [*(heading for heading, _ in place), *map(plain, names)]
    return Table(headings, _grouped(list(map(lines, study.series))))


def quantity_names(study: Study) -> list[str]:
    """Those that every row has, without the errors, which have columns of their own."""
    errors = [own.name for own in study.series[0].variant.setup.report if own.entry.error]
    names = study.rows[0].report if study.rows else {}
    return [n for n in names if n not in errors and all(n in row.report for row in study.rows)]


def tables_of(study: Study) -> list[Table]:
    """The errors, and the quantities three at a time, so that a table fits a page."""
    names = quantity_names(study)
    some = [names[start : start + 3] for start in range(0, len(names), 3)]
    return [_errors(study), *(_quantities(study, own) for own in some)]


def as_text(study: Study) -> str:
    blocks = []
    for table in tables_of(study):
        widths = [max(map(len, own)) for own in zip(table.headings, *table.lines, strict=True)]

        def joined(line: list[str], widths: list[int] = widths) -> str:
            return "  ".join(map(str.rjust, line, widths, strict=True)).rstrip()

        rule = "-" * (sum(widths) + 2 * len(widths) - 2)
        groups = ["\n".join(map(joined, group)) for group in table.groups]
        blocks.append(f"\n{rule}\n".join([joined(table.headings), *groups]))
    return "\n\n".join([*blocks, *filter(None, ["\n".join(study.notes)])])


def as_markdown(study: Study) -> str:
    def text(words: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~]", r"\\\g<0>", words).replace("+-", "±")

    blocks = []
    for table in tables_of(study):
        lines = [table.headings, ["---:"] * len(table.headings), *table.lines]
        blocks.append("\n".join(f"| {' | '.join(map(text, line))} |" for line in lines))
    return "\n\n".join([*blocks, *map(text, study.notes)]) + "\n"


def as_latex(study: Study) -> str:
    """Tabulars that need no package."""

    def text(words: str) -> str:
        if re.fullmatch(r"-?\d[\d.e+* -]*", words):
            powers = re.sub(r"e([+-]\d+)", lambda e: rf" \cdot 10^{{{int(e[1])}}}", words)
            return "$" + powers.replace("+-", r"\pm").replace("*", r"{}^\ast") + "$"
        return words.translate(str.maketrans(_LATEX))

    def joined(line: list[str]) -> str:
        return " & ".join(map(text, line)) + r" \\"

    blocks = []
    for table in tables_of(study):
        groups = [joined(table.headings), *("\n".join(map(joined, own)) for own in table.groups)]
        parts = [rf"\begin{{tabular}}{{{'r' * len(table.headings)}}}", *groups, r"\end{tabular}"]
        blocks.append("\n\\hline\n".join(parts))
    return "\n\n".join([*blocks, *map(text, study.notes)]) + "\n"


def as_html(study: Study) -> str:
    def joined(line: list[str], tag: str = "td") -> str:
        cells = (f"<{tag}>{escape(text).replace('+-', '&plusmn;')}</{tag}>" for text in line)
        return f"<tr>{''.join(cells)}</tr>"

    blocks = []
    for table in tables_of(study):
        groups = "".join(
            f'<tbody style="border-top: 1px solid">{"".join(map(joined, group))}</tbody>'
            for group in table.groups
        )
        blocks.append(f"<table><thead>{joined(table.headings, 'th')}</thead>{groups}</table>")
    return "\n".join([*blocks, *(f"<p>{escape(note)}</p>" for note in study.notes)]) + "\n"
