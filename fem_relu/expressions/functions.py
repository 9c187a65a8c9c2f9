"""The operations that a formula may use, as functions on arrays. Truth is 1 and falsehood 0."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fem_relu.arrays import Array


def _truth(test: Callable[..., Any]) -> Callable[..., Array]:
    return lambda *operands: np.asarray(test(*operands), dtype=float)


def _special(name: str) -> Callable[..., Array]:
    def function(operand: Array) -> Array:
        import scipy.special

        return getattr(scipy.special, name)(operand)

    return function


def _power(base: Array, exponent: Array) -> Array:
    # A few products are ten times quicker than pow.
    if np.ndim(exponent) == 0 and exponent in (2, 3, 4, 5, 6):
        return reduce(np.multiply, [base] * int(exponent))
    return np.power(base, exponent)


def _equal(left: Array, right: Array) -> Array:
    """Equal up to round-off, so that `hypot(x, y) == 1` finds the rim of a disc."""
    return np.isclose(left, right, rtol=1e-12, atol=0)


OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": _power,
    "<": _truth(np.less),
    "<=": _truth(np.less_equal),
    "==": _truth(_equal),
    "and": _truth(np.logical_and),
    "or": _truth(np.logical_or),
    "not": _truth(np.logical_not),
}

UNARY: dict[str, Callable[..., Array]] = {
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "sinh": np.sinh,
    "cosh": np.cosh,
    "tanh": np.tanh,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "exp": np.exp,
    "expm1": np.expm1,
    "log": np.log,
    "log1p": np.log1p,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "cbrt": np.cbrt,
    "abs": np.abs,
    "sign": np.sign,
    "floor": np.floor,
    "erf": _special("erf"),
    "erfc": _special("erfc"),
    "j0": _special("j0"),
    "j1": _special("j1"),
    "i0": _special("i0"),
    "i1": _special("i1"),
}

FUNCTIONS: dict[str, Callable[..., Array]] = {
    **OPERATORS,
    **UNARY,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "min": np.minimum,
    "max": np.maximum,
    "where": np.where,
}

CONDITIONS = frozenset({"<", "<=", "==", "and", "or", "not"})
