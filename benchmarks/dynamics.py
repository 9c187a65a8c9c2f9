"""The heat and eigenvalue rows. Usage: python dynamics.py heat|modes constant|smooth [CELLS]

The problems and their answers are those of peers/fenicsx_dynamics.py: u_t - div(k grad u) = 1 from
u = 0 to t = 0.1 in 200 steps, and the 20 lowest eigenvalues. Prints the time in a warm process.
"""

import sys
import time

from ours import on_box, smooth
from peers import cases

import fem_relu


def problem(work, kind, cells):
    stated = on_box(2, cells, diffusion=smooth(2) if kind == "smooth" else 1)
    if work == "heat":
        return stated | {"time": {"end": 0.1, "steps": 200}}
    del stated["equation"]["source"]
    return stated | {"eigen": {"count": 20}}


def measure(work, kind, cells="512"):
    times = []
    for _ in range(3):
        result = None
        start, processor = time.perf_counter(), time.process_time()
        result = fem_relu.solve(problem(work, kind, int(cells)))
        times.append((time.perf_counter() - start, time.process_time() - processor))
    answer = result.u.integral() if work == "heat" else sum(result.eigenvalues)
    seconds, processor = min(times)
    cases.report(seconds, answer, processor=processor, method=result.solver.method)


if __name__ == "__main__":
    measure(*sys.argv[1:])
