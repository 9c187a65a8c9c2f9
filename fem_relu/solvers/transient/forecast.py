"""Guess the answer of a stage from those of the stages before it."""

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.solvers.blocks import mix

DEPTH = 16
MOST_NUMBERS = 2**25
"""On a large grid, fewer answers are kept."""
BUCKETS = 128
NOISE = 1e-11


class Fingerprint:
    """A few random sums of a long vector's entries, which give nearly the same least squares."""

    def __init__(self, size: int) -> None:
        random, starts = np.random.default_rng(0), np.arange(size + 1)
        signs, buckets = random.choice([-1.0, 1.0], size), random.permutation(size) % BUCKETS
        self._sums = scipy.sparse.csc_array((signs, buckets, starts))

    def __call__(self, vector: Array) -> Array:
        return self._sums @ vector


class Forecast:
    """The mix of the last few answers whose questions, mixed alike, come nearest to a new one.

    >>> forecast = Forecast(1)
    >>> forecast.learn(np.array([1.0, 0.0]), np.array([3.0]))
    >>> forecast.learn(np.array([1.0, 1.0]), np.array([5.0]))
    >>> forecast(np.array([1.0, 2.0]))
    array([7.])
    """

    def __init__(self, size: int) -> None:
        self._answers = np.empty((min(DEPTH, 2 + MOST_NUMBERS // size), size))
        self._questions: list[Array] = []
        self.lessons = 0

    def __call__(self, question: Array) -> Array:
        weights = np.linalg.lstsq(np.transpose(self._questions), question, NOISE)[0]
        return mix(weights[None], self._answers[: len(weights)])[0]

    def learn(self, question: Array, answer: Array) -> None:
        slot = self.lessons % len(self._answers)
        self._questions[slot : slot + 1], self._answers[slot] = [question], answer
        self.lessons += 1
