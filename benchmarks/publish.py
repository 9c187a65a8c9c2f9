"""Write measured figures into docs/benchmarks.md, between its markers, and draw them."""

import re
from pathlib import Path

from rows import MODULES, ROWS

OURS = "fem_relu"
DOCS = Path(__file__).resolve().parents[1] / "docs"


def put_table(marker, header, lines, name="benchmarks.md"):
    table = "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])
    page = DOCS / name
    pattern = re.compile(f"(<!-- {marker} -->\n).*?(<!-- end -->)", re.DOTALL)
    page.write_text(pattern.sub(lambda m: m[1] + table + m[2], page.read_text("utf-8")), "utf-8")
    print(table)


def figure_of(value, digits=2):
    return f"{float(f'{value:.{digits}g}'):g}" if value else ""


def publish(results):
    rows = [row for row in ROWS if len(results.get(row.name, ())) > 1]
    times, memory = [], []
    for row in rows:
        runs = results[row.name]
        own = runs[OURS]
        fastest = min(run["seconds"] for name, run in runs.items() if name != OURS)
        each = [runs.get(name, {}) for name in [OURS, *MODULES]]
        seconds = [figure_of(run.get("seconds")) for run in each]
        ratio = f"**{figure_of(fastest / own['seconds'])}**"
        times.append([row.title, *seconds, ratio, figure_of(own.get("cold"))])
        if own["bytes"]:
            memory.append([row.title, *(figure_of(run.get("bytes", 0) / 1e6) for run in each)])
    put_table("times", ["Seconds", OURS, *MODULES, "Ratio", "Cold command"], times)
    put_table("memory", ["Peak MB", OURS, *MODULES], memory)
    draw(rows, results)


def draw(rows, results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    for name, marker in zip([OURS, *MODULES], "osD^vP", strict=True):
        points = [
            (results[r.name][name]["seconds"], i)
            for i, r in enumerate(rows)
            if name in results[r.name]
        ]
        if points:
            axes.scatter(*zip(*points, strict=True), marker=marker, label=name, zorder=3)
    axes.set(
        xscale="log", xlabel="seconds on two cores (left is faster)", ylim=(len(rows) - 0.5, -0.5)
    )
    axes.set_yticks(range(len(rows)), [row.title for row in rows])
    axes.grid(alpha=0.3)
    figure.legend(
        loc="outside upper center", ncols=6, frameon=False, columnspacing=0.8, handletextpad=0.1
    )
    figure.savefig(DOCS / "benchmarks.png", dpi=110)
