"""Eigenproblems: known spectra, orders, and each method against the others."""

from math import pi

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem_relu
from fem_relu.errors import InputError, SolveError
from fem_relu.parallel import serial_blas
from fem_relu.solvers.eigen import modes
from fem_relu.solvers.eigen.modes import solve_modes

SPARSE = {"solver": {"method": "sparse"}}


def solve(count, axes="xy", cells=12, degree=3, value=0, tables=None, **equation):
    problem = {
        "domain": {"box": {name: [0, 1] for name in axes}},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "eigen": {"count": count},
        "boundary": [] if value is None else [{"on": "all", "value": value}],
    }
    return fem_relu.solve(problem | (tables or {}))


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_eigenvalues_converge_at_twice_the_degree(degree):
    # -((1 + x)^2 u')' = lambda u has the eigenvalues 1/4 + (n pi / log 2)^2.
    exact = 0.25 + (2 * pi / np.log(2)) ** 2
    errors = [
        solve(2, "x", cells, degree, diffusion="(1 + x)^2").eigenvalues[1] - exact
        for cells in (24, 48)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2 * degree, abs=0.2)


@pytest.mark.parametrize("tables", [{}, SPARSE], ids=["axes", "lobpcg"])
def test_repeated_eigenvalues_all_appear_with_orthonormal_modes(tables):
    result = solve(10, "xyz", 8, tables=tables, capacity=2)
    exact = pi**2 / 2 * np.array([3, 6, 6, 6, 9, 9, 9, 11, 11, 11])
    assert result.eigenvalues == pytest.approx(exact, rel=2e-4)
    shapes = np.array([result.fields[f"mode_{n}"].spline.coefficients for n in range(1, 11)])
    mass = result.system.operator(weights={1: 1})
    products = [[np.vdot(a, mass @ b[None]) for a in shapes] for b in shapes]
    assert np.array(products) == pytest.approx(np.eye(10), abs=1e-9)


@settings(max_examples=8)
@given(
    degree=st.integers(1, 3),
    value=st.sampled_from([None, 0]),
    reaction=st.sampled_from([0, -500, "40*x - 9*y^2"]),
    diffusion=st.sampled_from([1, "1 + x*y", "where(x + y < 1, 1, 100)"]),
)
def test_the_axes_and_lobpcg_agree_with_the_dense_spectrum(degree, value, reaction, diffusion):
    import scipy.linalg

    result = solve(5, "xy", [36, 23], degree, value, reaction=reaction, diffusion=diffusion)
    system = result.system
    free = np.flatnonzero(system.free)
    pencil = [system.operator(weights={n: 1}).to_sparse()[free][:, free].toarray() for n in (0, 1)]
    with serial_blas():
        dense = scipy.linalg.eigvalsh(*pencil, subset_by_index=[0, 4])
    assert result.eigenvalues == pytest.approx(dense, abs=1e-7 * np.ptp(dense))


def test_a_start_from_a_coarse_grid_saves_iterations(monkeypatch):
    quick = solve(4, cells=96, degree=1, diffusion="exp(sin(4*x*y))")
    monkeypatch.setattr(modes, "_coarse_shapes", lambda system, count: [])
    slow = solve_modes(quick.system, 4)
    assert quick.eigenvalues == pytest.approx(slow.eigenvalues, rel=1e-8)
    assert quick.solver.iterations <= 3 < slow.statistics.iterations


def test_a_well_too_narrow_for_the_coarse_grid_is_found():
    well = "-3e4*exp(-((x - 0.513)^2 + (y - 0.26)^2)/0.01^2)"
    lowest, second = solve(2, cells=96, degree=1, reaction=well).eigenvalues
    assert lowest < -1000 < 0 < second


def test_the_hydrogen_atom():
    tables = {
        "domain": {"box": {"r": [0, 80]}, "coordinates": "spherical"},
        "boundary": [{"on": "rmax", "value": 0}],
    }
    result = solve(3, cells=800, tables=tables, diffusion=0.5, reaction="-1/r")
    assert result.eigenvalues == pytest.approx([-1 / 2, -1 / 8, -1 / 18], abs=1e-9)


def test_each_loose_piece_has_a_zero_eigenvalue():
    domain = {"domain": {"box": {"x": [0, 1], "y": [0, 1]}, "keep": "abs(x - 0.5) > 0.1"}}
    result = solve(4, cells=30, degree=2, value=None, tables=domain)
    assert result.eigenvalues == pytest.approx([0, 0, pi**2, pi**2], abs=1e-4)


def test_units_do_not_matter():
    tiny = {"domain": {"box": {"x": [0, 1e-9], "y": [0, 1e-9]}}}
    scaled = solve(3, cells=30, tables=tiny, diffusion="6e-39*(1 + 1e18*x*y)").eigenvalues
    plain = solve(3, cells=30, diffusion="1 + x*y").eigenvalues
    assert np.array(scaled) / 6e-21 == pytest.approx(plain, rel=1e-10)


@pytest.mark.parametrize("cells", [10, 24])
def test_convection_shifts_the_spectrum(cells):
    result = solve(3, cells=cells, degree=4, velocity=[4, 2])
    assert result.eigenvalues == pytest.approx(5 + pi**2 * np.array([2, 5, 5]), rel=1e-6)


def test_eigenvalues_that_hang_on_rounding_are_an_error():
    with pytest.raises(SolveError, match="rounding"):
        solve(3, "x", 400, velocity=[100])


@pytest.mark.parametrize("cells", [60, 400])
def test_a_mass_that_vanishes_in_part(cells):
    # The massless half acts as a spring: tan(k / 2) = -k / 2.
    result = solve(1, "x", cells, inertia="where(x < 0.5, 1, 0)")
    assert result.eigenvalues == pytest.approx([(2 * 2.028757838110434) ** 2], rel=1e-8)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"source": 1}, "eigen.*source"),
        ({"value": 1}, "eigen.*value"),
        ({"diffusion": "1 + u"}, "eigen.*nonlinear"),
        ({"capacity": 1, "inertia": 1}, "eigen.*damped"),
        ({"capacity": 0}, "eigen.*capacity"),
        ({"cells": 2, "degree": 1}, "eigen.count"),
        ({"velocity": ["20*(y - 0.5)", "20*(0.5 - x)"]}, "eigen.*complex"),
        ({"tables": {"constraint": [{"lower": 0}]}}, "constraint.*eigen"),
        ({"tables": {"solver": {"method": "guess"}}}, "solver.method"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(more, message):
    with pytest.raises(InputError, match=message):
        solve(3, **more)
