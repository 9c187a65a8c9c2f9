"""Solve to a tolerance: the time, the grid that was chosen, and the estimate over the true error.

    python benchmarks/tolerance.py [PROBLEM...]

By default, every registered problem that has an exact solution, and the three below.
"""

import sys
from time import perf_counter

import fem_relu
from fem_relu.assembly.field import norms
from fem_relu.errors import ShortfallError
from fem_relu.problem.loading import load
from fem_relu.problem.registry import registered
from fem_relu.studies.comparison import solution_of

TOLERANCES = (1e-3, 1e-6)


def manufactured(exact, keep=1, **equation):
    return {
        "domain": {"box": {"x": [-1, 1], "y": [-1, 1]}, "keep": keep},
        "equation": {"exact": exact, "source": "manufactured", **equation},
        "boundary": [{"on": "all", "value": "exact"}],
    }


HARD = {
    "corner": manufactured(
        "hypot(x, y)^(2/3)*sin(2/3*(atan2(x - y, -x - y) + 3*pi/4))", "x < 0 or y < 0", source=0
    ),
    "peak": manufactured("exp(-1e5*((x - 0.51)^2 + (y - 0.117)^2))"),
    "wave-front": manufactured("atan(50*(hypot(x + 1.05, y + 1.05) - 0.7))"),
}


def measure(name, problem, tolerance):
    start, verdict = perf_counter(), ""
    try:
        result = fem_relu.solve(problem, {"grid": {"tolerance": tolerance}})
    except ShortfallError as shortfall:
        result, verdict = shortfall.result, "out of reach"
    seconds, estimate = perf_counter() - start, result.summary()["accuracy"]["estimate"]
    error = result.errors["l2"] / norms(result.mesh, solution_of(result), ["l2"])["l2"]
    ratio = f"{estimate / error:.2f}" if error > 1e-13 else "round-off"
    print(
        f"{name:24}{tolerance:10.0e}{result.mesh.space.degree:7}{result.unknowns:10,}"
        f"{error:10.1e}{ratio:>16}{seconds:9.2f}  {verdict}",
        flush=True,
    )


def main():
    known = {name: name for name in registered() if load(name).tables.equation.exact} | HARD
    print(f"{'problem':24} tolerance degree  unknowns     error  estimate/error  seconds")
    for name in sys.argv[1:] or known:
        for tolerance in TOLERANCES:
            measure(name, known.get(name, name), tolerance)


if __name__ == "__main__":
    main()
