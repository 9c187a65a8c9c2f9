import math

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.sparse.linalg import spsolve

import fem_relu
from fem_relu import InputError, SolveError
from fem_relu.forms import (
    Domain,
    Field,
    Fixed,
    Limit,
    Mesh,
    assemble,
    cos,
    curl,
    det,
    diff,
    div,
    dot,
    ds,
    dt,
    dx,
    evolve,
    exp,
    from_coefficients,
    grad,
    held_coefficients,
    hessian,
    inner,
    laplacian,
    modes,
    normal,
    outer,
    pi,
    point,
    sin,
    solve,
    sym,
    t,
    tensor,
    trace,
    unknowns,
    where,
)

SQUARE, LINE = Domain({"x": (0, 1), "y": (0, 1)}), Domain({"x": (0, 1)})
x, y = SQUARE.position
u, v = unknowns(SQUARE)
STIFFNESS = dot(grad(u), grad(v)) * dx
COARSE = Mesh.over(SQUARE, 4, 2)
ENDS = [Fixed(u, 0, "xmin"), Fixed(u, 1, "xmax")]


def order(error, cells=8):
    return np.log2(error(cells) / error(2 * cells))


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_order_with_convection_and_boundary_integrals(degree):
    exact, wind, n = exp(x) * sin(2 * y + x), tensor([1, x]), normal(SQUARE)
    source = dot(wind, grad(exact, SQUARE)) - laplacian(exact, SQUARE)
    robin = (u - exact - dot(grad(exact, SQUARE), n)) * v * ds(["xmax", "ymin", "ymax"])
    form = STIFFNESS + dot(wind, grad(u)) * v * dx + robin == source * v * dx

    def error(cells):
        return solve(form, Mesh.over(SQUARE, cells, degree), Fixed(u, exact, "xmin")).error(exact)

    assert order(error) == pytest.approx(degree + 1, abs=0.2)


def test_a_users_form_gets_the_fast_solver_and_the_built_in_answer():
    found = solve(v * dx == STIFFNESS, Mesh.over(SQUARE, 64), Fixed(u))
    problem = {"domain": {"box": {"x": [0, 1], "y": [0, 1]}}, "grid": {"cells": 64}}
    problem |= {"equation": {"source": 1}, "boundary": [{"on": "all", "value": 0}]}
    assert found.solver.method == "sine-transform"
    assert found.error(fem_relu.solve(problem).u) < 1e-14


@pytest.mark.parametrize(
    "conductivity",
    [
        where(x < 0.4, 1, 6),
        SQUARE.formula("where(x < 0.4, 1, 6)"),
        SQUARE.formula(lambda x, y: np.where(x < 0.4, 1, 6)),
        SQUARE.formula(np.array([[1], [1], [6], [6], [6]])),
    ],
)
def test_a_jump_in_any_kind_of_coefficient_breaks_the_basis(conductivity):
    found = solve(conductivity * STIFFNESS == 0, Mesh.over(SQUARE, 7, 3), ENDS)
    assert found.error(where(x < 0.4, 2 * x, (2 + x) / 3)) < 1e-12


def test_a_field_as_a_coefficient_passes_its_kink_on():
    kinked = solve(where(x < 0.4, 1, 6) * STIFFNESS, COARSE, ENDS)
    assert solve(u * v * dx == kinked * v * dx, Mesh.over(SQUARE, 3, 3)).error(kinked) < 1e-12


def test_a_measure_and_a_point_break_the_basis():
    (w, z), (s,) = unknowns(LINE), LINE.position
    stiffness, mesh = dot(grad(w), grad(z)) * dx, Mesh.over(LINE, 3, 2)
    assert solve(stiffness == z * point(0.3), mesh, Fixed(w))(0.3) == pytest.approx(0.21)
    found = solve(stiffness == z * dx(where=s < 0.3), mesh, Fixed(w, 0, "xmin"))
    assert found(0.9) == pytest.approx(0.045)


def test_a_fourth_order_form_keeps_its_slopes_continuous_at_a_jump():
    (w, z), (s,) = unknowns(LINE), LINE.position
    bending = where(s < 0.4, 2, 1) * inner(hessian(w), hessian(z)) * dx
    found = solve(
        bending == z * ds("xmax"), Mesh.over(LINE, 3, 3), Fixed(w, 0, "xmin", clamped=True)
    )
    assert found(1) == pytest.approx((1 + 0.6**3) / 6)


def test_coupled_fields_come_back_in_the_order_of_their_making():
    p, q = unknowns(SQUARE, name="p")
    exact = sin(pi * x) * sin(pi * y)
    form = dot(grad(p), grad(q)) * dx - 4 * pi**4 * exact * q * dx + STIFFNESS - p * v * dx
    deflection, moment = solve(form, Mesh.over(SQUARE, 8, 4), [Fixed(p), Fixed(u)])
    assert deflection.error(exact) < 1e-5
    assert moment.error(2 * pi**2 * exact) < 2e-4


def test_stokes_finds_its_own_free_pressure():
    (w, z), (p, q) = unknowns(SQUARE, 2), unknowns(SQUARE)
    flow, pressure = tensor([y * (1 - y), 0]), 1 - 2 * x
    form = (inner(grad(w), grad(z)) - p * div(z) - q * div(w)) * dx
    form -= 1e-3 * dot(grad(p) - laplacian(w), grad(q) - laplacian(z)) * dx
    velocity, found = solve(form, COARSE, Fixed(w, flow))
    assert velocity.error(flow) + found.error(pressure) < 1e-9
    assert assemble(dot(2 * velocity - flow, [1, 1]) * dx, COARSE) == pytest.approx(1 / 6)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_stokes_without_stabilising_fails_loudly(degree):
    (w, z), (p, q) = unknowns(SQUARE, 2), unknowns(SQUARE)
    form = (inner(grad(w), grad(z)) - p * div(z) - q * div(w) - x * z[1]) * dx
    with pytest.raises(SolveError, match="stabilising"):
        solve(form, Mesh.over(SQUARE, 12, degree), Fixed(w, 0))


def test_a_split_biharmonic_is_a_regular_saddle_point():
    (u, v), (w, z) = unknowns(SQUARE), unknowns(SQUARE)
    exact = sin(pi * x) * sin(pi * y)
    form = (dot(grad(w), grad(v)) + dot(grad(u), grad(z)) - w * z - 4 * pi**4 * exact * v) * dx
    found, _ = solve(form, Mesh.over(SQUARE, 12, 3), [Fixed(u, 0), Fixed(w, 0)])
    assert found.error(exact) < 1e-5


def test_a_users_elasticity_has_its_rigid_modes_found():
    w, z = unknowns(SQUARE, 2)
    energy = inner(sym(grad(w)), sym(grad(z))) * dx
    found = solve(energy == dot(normal(SQUARE), z) * ds, COARSE)
    assert found.error([x - 0.5, y - 0.5]) < 1e-12
    with pytest.raises(InputError, match="do not balance"):
        solve(energy == dot([0.5 - y, x - 0.5], z) * dx, COARSE)


def test_identities_of_the_notation_about_an_axis_and_under_a_map():
    tube = Domain({"r": (1, 2), "z": (0, 1)}, coordinates="cylindrical")
    sector = Domain({"s": (1, 2), "a": (0, 1)}, map={"x": "s*cos(a)", "y": "s*sin(a)"})
    for domain in (tube, sector):
        (a, b), mesh = domain.position, Mesh.over(domain, 6, 4)
        vector, other = tensor([a * b**2, sin(a + b)]), tensor([a**2, cos(b)])
        slopes, n = grad(vector, domain), normal(domain)
        inside = dot(div(slopes, domain), other) + inner(slopes, grad(other, domain))
        outflow = dot(other, dot(slopes[:2, :2], n))
        assert assemble(inside * dx, mesh) == pytest.approx(assemble(outflow * ds, mesh))
        assert assemble((trace(slopes) - div(vector, domain)) ** 2 * dx, mesh) < 1e-25


def test_curl_det_outer_and_dt():
    cube = Domain(dict.fromkeys("xyz", (0, 1)))
    spin = curl(np.cross([1, 2, 3], cube.position), cube)
    assert [part.value for part in spin] == [2, 4, 6]
    assert curl([-y, x], SQUARE).value == 2
    matrix = np.random.default_rng(0).normal(size=(3, 3))
    assert det(matrix).value == pytest.approx(np.linalg.det(matrix))
    assert outer([1, 2], [3, 4])[0, 1].value == 4
    assert dt(t * u) is u + t * dt(u)


def test_assembled_arrays_solve_to_the_same_field():
    fixed, load = Fixed(u, x * y, ["xmin", "ymax"]), exp(x) * v * dx
    matrix, vector = assemble(STIFFNESS, COARSE), assemble(load, COARSE)
    held, values = held_coefficients(u, COARSE, fixed)
    values[~held] = spsolve(matrix[~held][:, ~held], (vector - matrix @ values)[~held])
    found = solve(STIFFNESS - load, COARSE, fixed)
    assert from_coefficients(u, COARSE, values).error(found) < 1e-13
    energy = assemble(dot(grad(found), grad(found)) * dx, COARSE)
    assert energy == pytest.approx(values @ matrix @ values)


def test_rows_belong_to_the_test_function_and_jumps_are_integrated_exactly():
    w, _ = unknowns(SQUARE, 2)
    matrix, (size,) = assemble(div(w) * v * dx, COARSE), assemble(v * dx, COARSE).shape
    stretch = np.concatenate([np.repeat(COARSE.space.greville[0], 6), np.zeros(size)])
    assert matrix @ stretch == pytest.approx(assemble(v * dx, COARSE))
    assert assemble(where(x < 0.3, 1, 0) * u * v * dx, COARSE).sum() == pytest.approx(0.3)
    assert assemble(v * dx(where=y < 0.1), COARSE).sum() == pytest.approx(0.1)


def test_the_midpoint_rule():
    assert assemble(x**2 * dx(midpoints=True), COARSE) == pytest.approx(1 / 3 - 1 / (12 * 4**2))


def test_a_guess_picks_the_branch_of_bratu():
    (w, z), mesh = unknowns(LINE), Mesh.over(LINE, 32, 4)
    stiffness = dot(grad(w), grad(z)) * dx
    for guess, bracket in [(None, (0, 5)), ("16*x*(1 - x)", (5, 20))]:
        root = brentq(lambda s: s - 2**0.5 * np.cosh(s / 4), *bracket)
        found = solve(stiffness == exp(w) * z * dx, mesh, Fixed(w), guess=guess)
        assert found(0.5) == pytest.approx(2 * np.log(np.cosh(root / 4)), rel=1e-6)
    with pytest.raises(SolveError):
        solve(stiffness == 4 * exp(w) * z * dx, Mesh.over(LINE, 4), Fixed(w))


def test_limits_on_a_field_an_integral_and_a_point():
    (w, z), mesh = unknowns(LINE), Mesh.over(LINE, 64)
    stiffness = dot(grad(w), grad(z)) * dx
    sagging = solve(stiffness == -32 * z * dx, mesh, Fixed(w), limits=Limit(w, lower=-1))
    assert sagging([0.125, 0.25, 0.5]) == pytest.approx([-0.75, -1, -1])
    mesh = Mesh.over(LINE, 3, 2)
    assert solve(stiffness, mesh, Fixed(w), limits=Limit(w * dx, value=1))(0.5) == pytest.approx(
        1.5
    )
    tent = solve(stiffness, mesh, Fixed(w), limits=Limit(w * point(0.3), lower=3))
    assert tent(0.1) == pytest.approx(1)


def test_heat_is_of_second_order_in_time_and_can_be_watched():
    exact, seen = cos(3 * t) * (x**2 + y), []
    form = dt(u) * v * dx + STIFFNESS == (dt(exact) - laplacian(exact, SQUARE)) * v * dx

    def error(steps, **options):
        found = evolve(form, COARSE, Fixed(u, exact), end=1, initial=exact, steps=steps, **options)
        return found.error(np.cos(3) * (x**2 + y))

    assert order(error, 32) == pytest.approx(2, abs=0.2)
    assert error(None, frames=4, watch=lambda time, own: seen.append([time, own(1, 0.5)])) < 1e-4
    times = np.linspace(0, 1, 5)
    assert np.array(seen) == pytest.approx(np.stack([times, 1.5 * np.cos(3 * times)], 1), abs=1e-4)


def test_a_wave_and_its_modes():
    form, mesh = dt(u, 2) * v * dx + STIFFNESS, Mesh.over(SQUARE, 8, 4)
    values, shapes = modes(form, mesh, Fixed(u), count=3)
    assert values == pytest.approx(pi**2 * np.array([2, 5, 5]), rel=1e-5)
    rate = values[0] ** 0.5
    swung = evolve(form, mesh, Fixed(u), end=0.3, initial_rate=rate * shapes[0])
    assert swung.error(np.sin(0.3 * rate) * shapes[0]) < 1e-4


def test_coupled_fields_in_time_and_a_moving_limit():
    p, q = unknowns(SQUARE)
    form = ((dt(u) + p) * v + (dt(p) - u) * q) * dx
    first, second = evolve(form, COARSE, end=1, initial=[x, 0], tolerance=1e-8)
    assert [first(1, 0), second(1, 0)] == pytest.approx([np.cos(1), np.sin(1)], rel=1e-5)
    pushed = evolve(dt(u) * v * dx + STIFFNESS, COARSE, end=1, steps=4, limits=Limit(u, lower=t))
    assert pushed(0.3, 0.3) == pytest.approx(1)


OTHER, VECTOR = unknowns(SQUARE, name="p"), unknowns(SQUARE, 2)
POISSON = STIFFNESS - v * dx


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: solve(u * v, COARSE), "multiply each term by dx"),
        (lambda: u * v * dx == v, "multiply by dx"),
        (lambda: u * v + STIFFNESS, "multiply by dx"),
        (lambda: grad(u) * grad(v) * dx, "contract vectors"),
        (lambda: np.ones((4, 4)) * v * dx, "domain.formula"),
        (lambda: dot(np.sin, grad(u)), "domain.formula"),
        (lambda: dx * u, "measure comes last"),
        (lambda: STIFFNESS * dx, "one measure"),
        (lambda: dx("xmin"), "with ds"),
        (lambda: grad(x * y), "name its domain"),
        (lambda: diff(u, "z"), "not one of the coordinates"),
        (lambda: sym(grad(u)), "square matrix"),
        (lambda: Fixed(u, 0, where=x == 0), "plain False"),
        (lambda: where(x == 0, 1, 2), "plain False"),
        (lambda: solve(POISSON, SQUARE), "must be a Mesh"),
        (lambda: solve(POISSON, Mesh.over(LINE, 4)), "another Domain"),
        (lambda: solve(POISSON, COARSE), "do not balance"),
        (lambda: solve(POISSON, COARSE, 0), "takes a Fixed"),
        (lambda: solve(POISSON, COARSE, Fixed(v)), "takes the trial function"),
        (lambda: solve(POISSON, COARSE, Fixed(u, [0, 0])), "cannot take 2 values"),
        (lambda: solve(POISSON, COARSE, Fixed(OTHER[0])), "not in the form"),
        (lambda: solve(POISSON, COARSE, Fixed(u, 0, "left")), "no side is named"),
        (lambda: solve(POISSON, COARSE, Fixed(u, 0, where=x > 2)), "holds no point"),
        (lambda: solve(POISSON, COARSE, Fixed(u, t)), "depends on time"),
        (lambda: solve(POISSON, COARSE, Fixed(u), method="lu"), "unknown name"),
        (lambda: solve(POISSON, COARSE, Fixed(u), limits=Limit(u**2, upper=1)), "must be linear"),
        (lambda: solve(POISSON, COARSE, Fixed(u), limits=Limit(u, lower=1)), "contradicts"),
        (lambda: solve(POISSON, COARSE, Fixed(u), limits=Limit(u)), "needs either"),
        (lambda: solve(STIFFNESS + 1 * dx, COARSE), "linear in the test function"),
        (lambda: solve(u * v * v * dx, COARSE), "linear in the test function"),
        (lambda: solve(u * u * dx, COARSE), "no test function"),
        (lambda: solve(v * dx, COARSE), "no unknown"),
        (lambda: solve(POISSON + OTHER[0] * v * dx, COARSE), "nothing determines p"),
        (lambda: solve(VECTOR[0][0] * VECTOR[1][0] * dx, COARSE), r"nothing determines u\[1\]"),
        (lambda: solve(laplacian(u) * v * dx, Mesh.over(SQUARE, 4)), "degree 2 or more"),
        (lambda: solve(POISSON + normal(SQUARE)[0] * v * dx, COARSE), "over sides"),
        (lambda: solve(POISSON + v * point(2, 2), COARSE), "outside the domain"),
        (lambda: solve(POISSON + v * dx(where=u > 0), COARSE), "cannot depend on u"),
        (lambda: evolve(POISSON, COARSE, end=1), "needs dt"),
        (lambda: evolve(dt(u) * v * dx, COARSE, end=1, initial_rate=1), "has no effect"),
        (lambda: evolve(dt(u) * v * dx, COARSE, end=1, steps=0), "whole number"),
        (lambda: evolve(dt(u) * v * dx, COARSE, end=1, initial=u), "cannot hold an unknown"),
        (lambda: solve(POISSON + np.nan * v * dx, COARSE), "not finite"),
        (lambda: modes(STIFFNESS, COARSE, count=1), "has no mass"),
        (lambda: assemble(POISSON, COARSE), "assemble the load apart"),
        (lambda: assemble(u * dx, COARSE), "no test function"),
        (lambda: assemble(dt(u) * v * dx, COARSE), "neither t nor dt"),
        (lambda: from_coefficients(u, COARSE, [1, 2]), "has 36"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()


def test_numpy_functions_take_expressions_and_other_slips_say_what_to_write():
    assert np.exp(np.sin(x) * u) is exp(sin(x) * u)
    assert np.arctan2(y, x) is SQUARE.formula("atan2(y, x)")
    assert np.sqrt(SQUARE.position)[1] is SQUARE.formula("sqrt(y)")
    field = Field(COARSE, "x + y")
    assert np.tanh(field) is SQUARE.formula("tanh(x + y)")
    for slip in (lambda: "1 + x" * u, lambda: "x" * grad(u), lambda: u / (lambda x, y: x)):
        with pytest.raises(InputError, match=r"domain\.formula"):
            slip()
    for slip in (lambda: math.sin(x), lambda: np.maximum(x, 0), lambda: np.where(x < 1, 1, 2)):
        with pytest.raises(TypeError, match=r"fem_relu\.forms"):
            slip()
