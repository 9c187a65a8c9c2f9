"""Activation functions that cannot overflow, and the bumps that their differences make."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fem_relu.arrays import Array


def relu(x: ArrayLike) -> Array:
    """max(x, 0)."""
    return np.maximum(x, 0.0)


def sigmoid(x: ArrayLike) -> Array:
    """s(x) = 1 / (1 + exp(-x))."""
    return np.exp(np.minimum(x, 0.0)) / (1 + np.exp(-np.abs(x)))


def softplus(x: ArrayLike) -> Array:
    """log(1 + exp(x))."""
    return np.logaddexp(x, 0.0)


def swish(x: ArrayLike) -> Array:
    """x s(x)."""
    return np.multiply(x, sigmoid(x))


def softswish(x: ArrayLike) -> Array:
    """x s(x) + s(x) (1 - x s(x)), the derivative of Swish."""
    return sigmoid(x) + swish(x) * sigmoid(np.negative(x))


@dataclass(frozen=True)
class Activation:
    """A smooth step, of `order` 1, or a smooth ramp, of `order` 2."""

    function: Callable[[Array], Array]
    order: int

    def bump(self, t: Array) -> Array:
        """The central difference of that order. Its shifts by whole numbers sum to 1."""
        # The bump is even, and on the left the activation is small, so nothing cancels there.
        start = -np.abs(t) - self.order / 2
        values = [self.function(start + step) for step in range(self.order + 1)]
        return np.diff(values, self.order, axis=0)[0]


ACTIVATIONS = {
    "sigmoid": Activation(sigmoid, 1),
    "softplus": Activation(softplus, 2),
    "swish": Activation(swish, 2),
    "softswish": Activation(softswish, 1),
}


def softswish_bump(t: Array) -> Array:
    """B(t) = (softswish(t + 1) - softswish(t - 1)) / 2."""
    left = -np.abs(t)
    return (softswish(left + 1) - softswish(left - 1)) / 2
