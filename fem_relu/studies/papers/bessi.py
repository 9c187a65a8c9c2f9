"""The numbers of Bessi (2020): as printed, by the printed formulas, and by the right ones."""

from functools import cache
from math import atan, erf, pi, sqrt
from typing import NamedTuple

import numpy as np

from fem_relu.approximation import Function, approximate, integrate, lp_error, weight_matrix
from fem_relu.basis import Spline
from fem_relu.studies.solving import solve

RUNGE = "1/(1 + 25*x^2)"
GAUSSIAN = "exp(-x^2)"
PARABOLA = "(x - x^2)/2"
BUBBLE = "x*(1 - x)*y*(1 - y)/4"
SMOOTH_CELLS = (10, 20, 50, 100, 300, 1000)

PRINTED_TABLE_1 = {
    "integral": (0.7468241328124271, 0.2746801533890032),
    "trapezoidal rule, n = 50": (0.7467996071893512, 0.2746776880807905),
    "I_10": (0.7462107961317493, 0.27462081624602197),
    "I_20": (0.7466708369398734, 0.27466475095467746),
    "I_50": (0.7467996071893512, 0.2746776880807905),
}
PRINTED_ERRORS_1D = {10: 0.009082951015014192, 50: 0.0003633180406232603}
PRINTED_INTEGRAL_2D = 0.2600999999560096
PRINTED_ERROR_2D = 0.003246376497983063


class Comparison(NamedTuple):
    quantity: str
    printed: float | None
    ours: float


def table_1() -> list[Comparison]:
    rows = []
    integrals = {GAUSSIAN: sqrt(pi) / 2 * erf(1), RUNGE: atan(5) / 5}
    for column, (formula, integral) in enumerate(integrals.items()):
        trapezoidal = float(np.trapezoid(Function(formula)(np.linspace(0, 1, 51)), dx=1 / 50))
        ours = [integral, trapezoidal, *(integrate(formula, cells=n) for n in (10, 20, 50))]
        for (name, printed), value in zip(PRINTED_TABLE_1.items(), ours, strict=True):
            rows.append(Comparison(f"{formula}: {name}", printed[column], value))
    return rows


def formula_2(formula: str, n: int, factor: float) -> float:
    """(factor / n) sum_k alpha_k (k + 1)^2 + alpha_n. The paper's factor is 1, not 1/2."""
    weights = weight_matrix(n, constant=True) @ Function(formula)(np.linspace(0, 1, n + 1))
    return float(factor / n * weights[:-1] @ np.arange(1, n + 1) ** 2 + weights[-1])


def quadrature_1d() -> list[Comparison]:
    printed = PRINTED_TABLE_1["I_10"][0]
    return [
        Comparison(f"{GAUSSIAN}: I_10 by (2) as printed", printed, formula_2(GAUSSIAN, 10, 1)),
        Comparison(f"{GAUSSIAN}: I_10 by (2) with 1/2", printed, formula_2(GAUSSIAN, 10, 0.5)),
    ]


def quadrature_2d() -> list[Comparison]:
    n = 50
    weights = weight_matrix(n, 2) @ Function("x*y").on_grid([np.linspace(0, 1, n + 1)] * 2)
    past_the_end = np.arange(1, n + 2) ** 2 / (2 * n)
    as_printed = float(past_the_end @ weights @ past_the_end)
    return [
        Comparison("x*y, n = 50, by the printed rule", PRINTED_INTEGRAL_2D, as_printed),
        Comparison("x*y, n = 50, over the square", PRINTED_INTEGRAL_2D, integrate("x*y", cells=n)),
    ]


@cache
def solution(name: str, cells: int, method: str = "qp") -> Spline:
    """A problem of the registry, solved as a quadratic program by cvxopt."""
    return solve(name, {"grid.cells": cells, "solver.method": method}).u.spline


def elements_1d() -> list[Comparison]:
    rows, x = [], np.linspace(0, 1, 100)
    for n, printed in PRINTED_ERRORS_1D.items():
        u = solution("paper-1d", n)
        euclidean = float(np.linalg.norm(u(x) - Function(PARABOLA)(x)))
        rows += [
            Comparison(f"n = {n}: Euclidean norm at 100 points", printed, euclidean),
            Comparison(f"n = {n}: maximum error", printed, lp_error(PARABOLA, u, np.inf)),
        ]
    return rows


def elements_2d() -> list[Comparison]:
    unit, matching = solution("paper-2d", 20), solution("paper-2d-polynomial", 20)
    in_relu = solution("paper-2d", 20, "relu-qp")
    odd = np.arange(1, 40, 2)
    series = 1 / 8 - 4 / pi**3 * np.sum((-1.0) ** (odd // 2) / (odd**3 * np.cosh(odd * pi / 2)))
    return [
        *(
            Comparison(f"{source}: maximum error", PRINTED_ERROR_2D, lp_error(BUBBLE, u, np.inf))
            for source, u in [("source 1", unit), ("matching source", matching)]
        ),
        Comparison("source 1: true centre value", 1 / 64, float(series)),
        Comparison("source 1: centre value in hats", None, float(unit(0.5, 0.5))),
        Comparison("source 1: centre value in ReLU units", None, float(in_relu(0.5, 0.5))),
    ]


@cache
def runge_error(basis: str, cells: int, p: float = np.inf, points: str = "equispaced") -> float:
    return lp_error(RUNGE, approximate(RUNGE, (-1, 1), cells, basis=basis, points=points), p)
