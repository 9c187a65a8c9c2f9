"""The statements of Almurieb and Sharba, as numbers."""

from functools import cache

import numpy as np

from fem_relu.approximation import modulus_of_smoothness, softswish, zuo_cui_modulus
from fem_relu.approximation.norms import gauss_integral, supremum
from fem_relu.studies.papers.bessi import RUNGE, Comparison, runge_error

STEPS_PER_UNIT = (10, 30, 100, 300, 1000)
EXPONENTS = (np.inf, 2, 1, 0.5)


def properties() -> list[Comparison]:
    return [
        Comparison("integral over [-1, 1]", 1, gauss_integral(softswish, [np.array([-1, 1])], 9)),
        Comparison("largest value", None, supremum(softswish, [np.linspace(-9, 9, 181)])),
        Comparison("sum of the shifts by -1, 0, 1 at 0", 1, float(softswish([-1, 0, 1]).sum())),
    ]


def operator_error(n: int, p: float = np.inf) -> float:
    """The operator's error on Runge's function, from the values at k/n in [-1, 1]."""
    return runge_error("softswish-operator", 2 * n, p)


@cache
def moduli(n: int) -> tuple[float, float]:
    """The Zuo-Cui modulus with p = C = 1, and the classical one, of Runge's function at 1/n."""
    return (
        zuo_cui_modulus(RUNGE, 1 / n, (-1, 1), p=1),
        modulus_of_smoothness(RUNGE, 1 / n, (-1, 1)),
    )
