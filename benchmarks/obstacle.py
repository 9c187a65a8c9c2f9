"""Time obstacle problems. Usage: python obstacle.py [DIMENSION CELLS]

With no arguments: 512^2, 2048^2 and 128^3, each in a process of its own. Each line gives the time
from the stated problem to its solution in a warm process, and the peak memory above the
interpreter's. The peers in two dimensions are peers/cvxopt_obstacle.py and peers/petsc_obstacle.py.
"""

import json
import resource
import subprocess
import sys
import time
from math import log

from scipy.optimize import brentq

import fem_relu

SIZES = [(2, 512), (2, 2048), (3, 128)]


def ball(dimension, cells):
    """A membrane over the unit ball. Off the contact radius a, it is harmonic and 0 at r = 2."""
    fundamental = {2: lambda r: -log(r), 3: lambda r: 1 / r}[dimension]

    def strength(a):
        return a**dimension / (1 - a**2) ** 0.5

    a = brentq(
        lambda a: strength(a) * (fundamental(a) - fundamental(2)) - (1 - a**2) ** 0.5,
        0.1,
        0.9,
        xtol=1e-15,
    )
    names = "xyz"[:dimension]
    r = f"sqrt({' + '.join(f'{name}^2' for name in names)})"
    outer = f"{strength(a)}*" + {2: f"log(2/{r})", 3: f"(1/{r} - 1/2)"}[dimension]
    return {
        "domain": {"box": {name: [-2, 2] for name in names}},
        "grid": {"cells": cells, "degree": 1},
        "equation": {"exact": f"where({r} < {a}, sqrt(1 - {r}^2), {outer})"},
        "boundary": [{"on": "all", "value": outer}],
        "constraint": [{"lower": f"where({r} < 0.9, sqrt(1 - {r}^2), (1 - 0.9*{r})/sqrt(0.19))"}],
        "solver": {"tolerance": 1e-8},
    }


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(dimension, cells):
    fem_relu.solve(ball(2, 160))
    problem, before = ball(dimension, cells), peak_bytes()
    start, cpu = time.perf_counter(), time.process_time()
    result = fem_relu.solve(problem)
    seconds, cpu, peak = time.perf_counter() - start, time.process_time() - cpu, peak_bytes()
    probe = [1] + [0] * (dimension - 1)
    return {
        "grid": f"{cells}^{dimension}",
        "seconds": round(seconds, 3),
        "cpu_seconds": round(cpu, 3),
        "peak_gigabytes": round(peak / 1e9, 2),
        "bytes_an_unknown": round((peak - before) / result.unknowns),
        "steps": result.solver.iterations,
        "probe": float(result.u(*probe)),
        "error_at_probe": float(result.fields["error"](*probe)),
    }


if __name__ == "__main__":
    if sys.argv[1:]:
        print(json.dumps(measure(*map(int, sys.argv[1:]))))
    else:
        for size in SIZES:
            subprocess.run([sys.executable, __file__, *map(str, size)], check=True)
