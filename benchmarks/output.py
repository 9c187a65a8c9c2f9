"""Time a solve against its summary and each of its files: python benchmarks/output.py"""

import tempfile
from pathlib import Path
from time import perf_counter, process_time

from fem_relu import solve
from fem_relu.export.dataset import Dataset
from fem_relu.export.formats import grid_suffix, write, write_dataset

CASES = [(2, 32, 1), (2, 512, 1), (2, 1024, 1), (2, 512, 3), (3, 64, 1), (3, 100, 1), (3, 64, 3)]


def poisson(dimension: int, cells: int, degree: int) -> dict:
    names = "xyz"[:dimension]
    return {
        "domain": {"box": {name: [0, 1] for name in names}},
        "grid": {"cells": cells, "degree": degree},
        "equation": {
            "exact": " * ".join(f"sin(pi*{name})" for name in names),
            "source": "manufactured",
        },
        "boundary": [{"on": "all", "value": 0}],
    }


def stages(problem: dict, folder: Path):
    """Each stage's name, once it is done."""
    result = solve(problem)
    yield "solve"
    result.summary()
    yield "summary"
    write(result, folder / "u.npz")
    yield ".npz"
    dataset = Dataset.of(result)
    yield "sampling"
    write_dataset(dataset, folder / f"u{grid_suffix(dataset)}")
    yield grid_suffix(dataset)
    write(result, folder / "u.png")
    yield ".png"


def main() -> None:
    print("Seconds, wall (processor). The first row includes the imports.")
    for dimension, cells, degree in CASES:
        with tempfile.TemporaryDirectory() as folder:
            entries, wall, processor = [], perf_counter(), process_time()
            for name in stages(poisson(dimension, cells, degree), Path(folder)):
                spent = f"{perf_counter() - wall:.2f} ({process_time() - processor:.2f})"
                entries.append(f"{name} {spent}")
                wall, processor = perf_counter(), process_time()
        print(f"{f'{cells}^{dimension}':>7} degree {degree}: {', '.join(entries)}")


if __name__ == "__main__":
    main()
