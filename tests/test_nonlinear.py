"""Steady nonlinear problems: orders, exact Jacobians, and roots found from poor starts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem_relu
from fem_relu.errors import InputError, SolveError

SIGMA = 5.67e-8


def solve(axes="x", cells=32, degree=2, value=0, tables=None, **equation):
    ends = isinstance(value, list) and zip(["xmin", "xmax"], value, strict=True)
    problem = {
        "domain": {"box": {name: [0, 1] for name in axes}},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "boundary": [{"on": on, "value": own} for on, own in ends or [("all", value)]],
    }
    return fem_relu.solve(problem | (tables or {}))


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_order_is_that_of_a_linear_problem(degree):
    equation = {"diffusion": "1 + u^2 + diff(u, x)^2/9", "velocity": ["u", 0]}
    equation |= {"exact": "sin(2*x + y)", "source": "manufactured"}
    coarse, fine = (solve("xy", cells, degree, "exact", **equation) for cells in (8, 16))
    order = np.log2(coarse.errors["l2"] / fine.errors["l2"])
    assert order == pytest.approx(degree + 1, abs=0.2)
    assert fine.solver.iterations <= 5


@settings(max_examples=5)
@given(degree=st.integers(1, 3), seed=st.integers(0, 99), periodic=st.sampled_from([[], ["y"]]))
def test_the_prepared_residual_is_the_load_and_the_jacobian_its_slope(degree, seed, periodic):
    tables = {
        "domain": {"box": {"x": [0, 1], "y": [0, 2]}, "periodic": periodic},
        "boundary": [{"on": "xmin", "value": 1}, {"on": "xmax", "flux": "-u^4"}],
    }
    equation = {"diffusion": "exp(u*x) + diff(u, y)^2", "source": "sin(u + y)"}
    system = solve("xy", [4, 5], degree, tables=tables, **equation).system
    u, step = np.random.default_rng(seed).uniform(size=(2, *system.shape))
    assert system.residual([u]) == pytest.approx(system.load([u]), abs=1e-11)
    slope = (system.residual([u - 1e-6 * step]) - system.residual([u + 1e-6 * step])) / 2e-6
    assert system.operator([u]) @ step == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize(("p", "cells"), [(1.2, 200), (1.5, 201), (3, 201), (8, 200)])
def test_the_p_laplacian_from_a_start_with_no_slope(p, cells):
    result = solve(cells=cells, degree=1, diffusion=f"abs(diff(u, x))^({p} - 2)", source=1)
    exact = (p - 1) / p * (0.5 ** (p / (p - 1)) - 0.25 ** (p / (p - 1)))
    assert result.u(0.25) == pytest.approx(exact, rel=1e-3)


@pytest.mark.parametrize(
    ("equation", "value", "middle"),
    [
        ({"diffusion": "u", "source": 1}, 0, 0.5),
        ({"diffusion": "exp(12*u)"}, [0, 1], np.log((1 + np.exp(12)) / 2) / 12),
        ({"diffusion": "1/u"}, [1, 1000], 1000**0.5),
        ({"diffusion": 1e-3, "velocity": ["u"]}, [1, 0], 1),
    ],
)
def test_roots_far_from_the_first_guess(equation, value, middle):
    assert solve(cells=200, value=value, **equation).u(0.5) == pytest.approx(middle, rel=1e-4)


@pytest.mark.parametrize("guess", [{}, {"guess": 1}, {"guess": 1e6}])
def test_a_body_that_only_radiates(guess):
    boundary = [{"on": "xmin", "flux": 1e5}, {"on": "xmax", "flux": f"-{SIGMA}*u^4"}]
    result = solve(diffusion=50, tables={"boundary": boundary}, **guess)
    assert result.u(1) == pytest.approx((1e5 / SIGMA) ** 0.25, rel=1e-11)
    assert result.fluxes == pytest.approx({"xmin": 1e5, "xmax": -1e5})


def test_the_guess_picks_the_branch():
    # u(1/2) = 2 log cosh(a / 4), with a = 2 cosh(a / 4).
    lower, upper = (
        solve(degree=4, source="2*exp(u)", **guess) for guess in ({}, {"guess": "3*sin(pi*x)"})
    )
    for result in (lower, upper):
        a = 4 * np.arccosh(np.exp(result.u(0.5) / 2))
        assert a == pytest.approx(2 * np.cosh(a / 4), abs=1e-6)
    assert lower.u(0.5) < 1 < upper.u(0.5)


def test_no_step_crosses_the_pole_of_a_saturating_rate():
    assert solve(cells=100, degree=1, value=1, source="-100*u/(u + 1e-3)").u.min() > -1e-3


def test_a_shock_that_rounding_cannot_place_says_so():
    result = solve(cells=100, value=[1, -1], diffusion=0.01, velocity=["u"])
    assert result.u(0.48) == pytest.approx(np.tanh(1), abs=5e-3)
    assert any("first guess" in note for note in result.notes)


def test_ripples_on_an_offset_in_nanometres():
    equation = {"diffusion": "1e-3*(u/300)^2", "exact": "300 + 1e-3*sin(3e9*x)"}
    tables = {"domain": {"box": {"x": [0, 1e-9]}}}
    result = solve(degree=4, value="exact", tables=tables, source="manufactured", **equation)
    assert result.errors["max"] < 1e-11


def test_a_bound_holds_on_a_nonlinear_equation():
    # With w = u + u^3 / 3 the equation is linear, and the bound is w >= -13/24.
    def lowered(bound, **equation):
        return solve(cells=200, degree=1, tables={"constraint": [{"lower": bound}]}, **equation)

    nonlinear, linear = (
        lowered(-0.5, diffusion="1 + u^2", source=-20),
        lowered(-13 / 24, source=-20),
    )
    u = nonlinear.u(np.linspace(0, 1, 11))
    assert u + u**3 / 3 == pytest.approx(linear.u(np.linspace(0, 1, 11)), abs=1e-8)
    assert nonlinear.fluxes == pytest.approx(linear.fluxes)


def test_past_the_fold_there_is_no_solution():
    with pytest.raises(SolveError, match="did not converge"):
        solve(cells=8, source="3.6*exp(u)")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"tables": {"boundary": []}}, "nothing holds u"),
        ({"source": "log(x - 0.5)"}, "equation.source"),
        ({"guess": "u"}, "equation.guess"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(more, message):
    with pytest.raises(InputError, match=message):
        solve(diffusion="1 + u^2", **more)


def test_a_shortened_step_may_land_on_the_root():
    tables = {
        "boundary": [{"on": "xmin", "flux": -2}, {"on": "xmax", "flux": 2}],
        "constraint": [{"integral": "u", "value": 0}],
    }
    result = solve(tables=tables, diffusion="1 + diff(u, x)^2")
    assert result.u([0, 1]) == pytest.approx([-0.5, 0.5])
