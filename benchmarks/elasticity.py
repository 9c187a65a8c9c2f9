"""Time a unit cube that sags under its weight: E = 1, nu = 0.3, degree 1.

    python benchmarks/elasticity.py [CELLS [HELD]]

HELD is "xmin" (a cantilever) or "all". The output is one line of JSON, like that of
peers/fenicsx_elasticity.py; "work" is the integral of force . u, on which the two must agree.
"""

import json
import resource
import sys
import time

import fem_relu


def solve(cells, held):
    problem = {
        "domain": {"box": {name: [0, 1] for name in "xyz"}},
        "grid": {"cells": cells, "degree": 1},
        "equation": {"type": "elasticity", "young": 1, "poisson": 0.3, "force": [0, 0, -1]},
        "boundary": [{"on": held, "value": 0}],
        "solver": {"tolerance": 1e-8},
    }
    start = time.perf_counter()
    result = fem_relu.solve(problem)
    return {
        "seconds": time.perf_counter() - start,
        "work": -result.u[2].spline.integral(),
        "iterations": result.solver.iterations,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }


if __name__ == "__main__":
    cells, held = [*sys.argv[1:], *["48", "xmin"][len(sys.argv) - 1 :]]
    solve(int(cells), held)
    print(json.dumps(solve(int(cells), held)))
