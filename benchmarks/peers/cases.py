"""The diffusion problems of the benchmark, shared by every program that is timed on them.

Each is -div(k grad u) = f on the unit box with u = 0 on its boundary. The functions take a
library's own `sin`, `cos` and `exp` as the namespace `m`, so each peer builds them its own way.
"""

import json
import resource
from math import pi

import numpy as np


def smooth(m, x, y, z=None):
    z = y if z is None else z
    return m.exp(2.3 * m.sin(6 * x + 3 * y * z) * m.cos(5 * y - 2 * x))


def wave(m, x, y, z=None):
    """The exact solution of the rows that ask for an accuracy."""
    plane = m.sin(4 * pi * x) * m.sin(3 * pi * y) * m.exp(x * y)
    return plane if z is None else plane * m.sin(2 * pi * z)


def blobs(cells, dimension=3):
    """Smoothed noise cut at its median: two intertwined phases with a contrast of 1e6."""
    noise = np.random.default_rng(0).normal(size=(cells,) * dimension)
    waves = np.meshgrid(*[np.fft.fftfreq(cells)] * dimension, indexing="ij", sparse=True)
    blur = np.exp(-2 * (3 * pi) ** 2 * sum(wave**2 for wave in waves))
    field = np.fft.ifftn(np.fft.fftn(noise) * blur).real
    return np.where(field > np.median(field), 1e6, 1.0)


def report(seconds, answer, ranks=1, **more):
    """Print the one line that `run.py` reads."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 * ranks
    print(json.dumps({"seconds": seconds, "answer": float(answer), "bytes": peak, **more}))
