"""Conduction across images of blobs. Usage: python images.py [CELLS]

With no argument, prints the iterations for several sizes and contrasts. With CELLS, solves one
cube from a file of labels, and prints the time and the peak memory for each voxel.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.ndimage

import fem_relu


def labels(cells, dimension):
    """Blobs about a tenth of the box across, which fill 30 % of it."""
    noise = np.random.default_rng(0).standard_normal((32,) * dimension, np.float32)
    field = scipy.ndimage.zoom(scipy.ndimage.gaussian_filter(noise, 1), cells / 32, order=1)
    return (field > np.quantile(field, 0.7)).astype(np.uint8)


def solve(cells, dimension, inside):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "blobs.npy"), labels(cells, dimension))
        problem = {
            "domain": {"box": {name: [0, 1] for name in "xyz"[:dimension]}},
            "equation": {"diffusion": {"image": str(path), "values": {0: 1, 1: inside}}},
            "boundary": [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}],
            "solver": {"method": "multigrid"},
            "report": {"in": {"flux": "xmax"}, "out": {"flux": "xmin"}},
        }
        start = time.perf_counter()
        return fem_relu.solve(problem), time.perf_counter() - start


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


if __name__ == "__main__":
    if sys.argv[1:]:
        cells = int(sys.argv[1])
        solve(32, 3, 1e6)
        idle = peak()
        result, seconds = solve(cells, 3, 1e6)
        print(f"{seconds:.1f} s, {result.solver.iterations} iterations, fluxes {result.report}")
        print(f"{(peak() - idle) / cells**3:.0f} bytes a voxel, {peak() / 1e9:.2f} GB in all")
    else:
        insides = (1e2, 1e8, 1e-8, 0)
        print("grid", *insides, "imbalance", sep="\t")
        for cells, dimension in [(64, 2), (256, 2), (1024, 2), (32, 3), (64, 3), (128, 3)]:
            counts, worst = [], 0.0
            for inside in insides:
                result = solve(cells, dimension, inside)[0]
                counts.append(result.solver.iterations)
                worst = max(worst, abs(1 + result.report["out"] / result.report["in"]))
            print(f"{cells}^{dimension}", *counts, f"{worst:.0e}", sep="\t", flush=True)
