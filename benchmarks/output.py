"""Time what follows a solve: python benchmarks/output.py [CASE...] [.SUFFIX...]

With no suffix, the files are those that `fem-relu solve` writes by default.
"""

import sys
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np

from fem_relu import solve, write
from fem_relu.export.dataset import Dataset
from fem_relu.export.formats import grid_suffix, write_dataset

PROBES = 10**6
POLAR = {"x": "r*cos(a)", "y": "r*sin(a)"}
RING = {"box": {"r": [1, 2], "a": [0, "2*pi"]}, "periodic": ["a"], "map": POLAR}
SHELL = {"box": {"r": [1, 2], "a": [0, 1.5], "z": [0, 1]}, "map": POLAR}


def box(dimension: int, **more: str) -> dict:
    return {"box": {name: [0, 1] for name in "xyz"[:dimension]}, **more}


def poisson(domain: dict, cells: int, degree: int = 1, exact: str | None = None) -> dict:
    equation = {"exact": exact, "source": "manufactured"} if exact else {"source": 1}
    return {
        "domain": domain,
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "boundary": [{"on": "all", "value": "exact" if exact else 0}],
    }


CASES = {
    "small": poisson(box(2), 32),
    "line": poisson(box(1), 10**6, exact="sin(pi*x)"),
    "square": poisson(box(2), 1024),
    "cube": poisson(box(3), 100),
    "square-exact": poisson(box(2), 1024, exact="sin(pi*x)*sin(pi*y)"),
    "cube-exact": poisson(box(3), 100, exact="sin(pi*x)*sin(pi*y)*sin(pi*z)"),
    "square-tangled": poisson(box(2), 1024, exact="sin(3*x*y)"),
    "cube-tangled": poisson(box(3), 100, exact="sin(3*x*y*z)"),
    "quintic": poisson(box(2), 1000, 5, exact="sin(3*x*y)"),
    "cubic": poisson(box(3), 64, 3, exact="sin(3*x*y*z)"),
    "ring": poisson(RING, 1000, exact="sin(x)*y"),
    "shell": poisson(SHELL, 100),
    "cut": poisson(box(2, keep="x < 0.5 or y < 0.5"), 1024),
    "cut-cube": poisson(box(3, keep="x < 0.5 or y < 0.5"), 100),
}


def stages(problem: dict, suffixes: list[str], folder: Path):
    """Each stage's name, once it is done."""
    result = solve(problem)
    yield "solve"
    for suffix in suffixes:
        write(result, folder / f"u{suffix}")
        yield suffix
    if suffixes:
        return
    result.summary()
    yield "errors"
    write(result, folder / "u.npz")
    yield ".npz"
    dataset = Dataset.of(result)
    write_dataset(dataset, folder / f"u{grid_suffix(dataset)}")
    yield grid_suffix(dataset)
    write(result, folder / "u.png")
    yield ".png"
    result.field("u^2").integral()
    yield "integral"
    result.field("diff(u, x)").max()
    yield "maximum"
    random = np.random.default_rng(0)
    probes = [random.uniform(x.min(), x.max(), PROBES) for x in dataset.position]
    yield None
    result.u(*probes, outside=np.nan)
    yield "probes"


def main(arguments: list[str]) -> None:
    suffixes = [word for word in arguments if word.startswith(".")]
    print("Seconds. The first row includes the imports.")
    for case in [word for word in arguments if word not in suffixes] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            entries, start = [], perf_counter()
            for name in stages(CASES[case], suffixes, Path(folder)):
                entries += [f"{name} {perf_counter() - start:.2f}"] * bool(name)
                start = perf_counter()
        print(f"{case:>14}: {', '.join(entries)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
