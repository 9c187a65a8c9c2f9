"""How near the large rows run to this machine's limits. Usage: python benchmarks/bandwidth.py"""

from concurrent.futures import ThreadPoolExecutor
from timeit import repeat

import numpy as np
from ours import on_box, smooth
from publish import figure_of, put_table
from scipy.fft import dstn

import fem_relu

ROUGH_SOURCE = "1 + (hypot(x - 0.5, y - 0.4) < 0.3)*sin(9*x*y)"


def seconds(work):
    return min(repeat(work, number=1, repeat=8))


def copy_rate():
    """Bytes read and written a second by two threads, on arrays far larger than any cache."""
    sources, targets = np.ones((2, 2, 2**25))
    with ThreadPoolExecutor(2) as pool:
        taken = seconds(lambda: list(pool.map(np.copyto, targets, sources)))
    return 2 * sources.nbytes / taken


def column(dimension, cells, rate):
    load = np.ones((cells - 1,) * dimension)
    varying = on_box(dimension, cells, diffusion=smooth(dimension))
    result = fem_relu.solve(varying)
    operator, vector = result.system.operator(), result.answer.state[0]
    (stencil,) = operator.blocks[0, 0]
    moved = stencil.bands.nbytes + 2 * vector.nbytes
    # The solves go first, since a process loads the compiled product only once that would pay.
    solving = seconds(lambda: fem_relu.solve(varying))
    times = [
        seconds(lambda: dstn(dstn(load, 1, workers=2), 1, workers=2)),
        seconds(lambda: fem_relu.solve(on_box(dimension, cells))),
        seconds(lambda: fem_relu.solve(on_box(dimension, cells, source=ROUGH_SOURCE))),
        moved / rate,
        seconds(lambda: operator @ vector),
        solving,
    ]
    return [figure_of(1e3 * own) for own in times] + [str(result.solver.iterations)]


if __name__ == "__main__":
    rate = copy_rate()
    names = [
        "Two bare sine transforms",
        "k = 1: the solve",
        "k = 1: the solve, with a source that does not separate",
        f"Smooth k: copying the matrix and two vectors, at {rate / 1e9:.0f} GB/s",
        "Smooth k: one product with the matrix",
        "Smooth k: the solve",
        "Smooth k: its iterations",
    ]
    lines = zip(names, column(2, 1024, rate), column(3, 100, rate), strict=True)
    put_table("bandwidth", ["Milliseconds", "1024²", "100³"], lines)
