"""The benchmark's problems for fem_relu. Usage: python ours.py NAME [CELLS]

Prints the time from the stated problem to its solution in a warm process, with the number that
the peers must agree on.
"""

import json
import resource
import sys
import time

import numpy as np
from peers import cases

import fem_relu

ZERO = [{"on": "all", "value": 0}]


def smooth(dimension):
    return f"exp(2.3*sin(6*x + 3*y*{'xyz'[dimension - 1]})*cos(5*y - 2*x))"


def on_box(dimension, cells, degree=1, tolerance=1e-8, **equation):
    return {
        "domain": {"box": {name: [0, 1] for name in "xyz"[:dimension]}},
        "grid": {"cells": cells, "degree": degree},
        "equation": {"source": 1} | equation,
        "boundary": ZERO,
        "solver": {"tolerance": tolerance},
    }


def wave(dimension, cells, degree, tolerance):
    exact = "sin(4*pi*x)*sin(3*pi*y)*exp(x*y)" + "*sin(2*pi*z)" * (dimension == 3)
    data = {"diffusion": smooth(dimension), "exact": exact, "source": "manufactured"}
    return on_box(dimension, cells, degree, tolerance, **data)


PROBLEMS = {
    "constant-2d": lambda cells=1024: on_box(2, cells),
    "constant-3d": lambda cells=100: on_box(3, cells),
    "smooth-2d": lambda cells=1024: on_box(2, cells, diffusion=smooth(2)),
    "smooth-3d": lambda cells=100: on_box(3, cells, diffusion=smooth(3)),
    "blobs": lambda cells=100: on_box(3, cells, diffusion=cases.blobs(cells)),
    "accurate-3d": lambda: wave(3, [11, 8, 4], 10, 1e-7),
    "accurate-2d": lambda: wave(2, [18, 14], 10, 1e-11),
}


def measure(problem):
    idle = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    times = []
    while len(times) < 2 or (sum(times[1:]) < 2 and len(times) < 8):
        result = None
        start = time.perf_counter()
        result = fem_relu.solve(problem)
        times.append(time.perf_counter() - start)
        if times[0] > 8:
            break
    answer = result.errors["l2"] if "exact" in problem["equation"] else result.u.integral()
    cases.report(min(times), answer, unknowns=result.unknowns, idle=idle)


def write(problem, path):
    def text(value):
        if isinstance(value, np.ndarray):
            np.save(path.with_suffix(".npy"), value)
            value = {"image": f"{path.stem}.npy"}
        if isinstance(value, dict):
            return "{" + ", ".join(f"{key} = {text(own)}" for key, own in value.items()) + "}"
        return f"[{', '.join(map(text, value))}]" if isinstance(value, list) else json.dumps(value)

    path.write_text("".join(f"{key} = {text(value)}\n" for key, value in problem.items()))


if __name__ == "__main__":
    name, *cells = sys.argv[1:]
    fem_relu.solve("paper-1d")
    measure(PROBLEMS[name](*map(int, cells)))
