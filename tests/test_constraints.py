"""Constrained problems against exact solutions, and what is refused."""

import numpy as np
import pytest
import scipy.sparse

from fem_relu import solve
from fem_relu.errors import InputError, SolveError

HELD = [{"on": "all", "value": 0}]
FLOOR = {"lower": -0.25}


def problem(*constraints, axes="x", cells=16, degree=2, boundary=HELD, domain=None, **equation):
    return {
        "domain": {"box": {name: [0, 1] for name in axes}, **(domain or {})},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "boundary": boundary,
        "constraint": list(constraints),
    }


@pytest.mark.parametrize("cells", [16, 128, 512])
@pytest.mark.parametrize("method", ["auto", "qp", "sparse"])
def test_string_on_a_floor_is_exact(method, cells):
    # On the finer grids the coarse solution is already exact, and no step is taken.
    result = solve(problem(FLOOR, cells=cells, source=-8), {"solver.method": method})
    x = np.linspace(0, 0.5, 41)
    assert result.u(x) == pytest.approx(4 * np.maximum(0.25 - x, 0) ** 2 - 0.25, abs=1e-11)
    assert result.fluxes["xmin"] == pytest.approx(2)
    assert result.summary()["contact"]["force"] == pytest.approx(4)
    assert result.fields["contact_force"]([0.1, 0.5]) == pytest.approx([0, 8], abs=1e-9)
    assert result.fields["contact"]([0.1, 0.5]) == pytest.approx([0, 1])
    assert max(result.summary()["kkt"].values()) < 1e-12


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_a_constant_bound_holds_between_the_knots(degree):
    limits = {"lower": -0.02, "upper": 0.03}
    result = solve(problem(limits, axes="xy", cells=7, degree=degree, source="40*sin(7*x)"))
    assert -0.02 - 1e-14 <= result.u.min() < -0.0199
    assert 0.0299 < result.u.max() <= 0.03 + 1e-14


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
@pytest.mark.parametrize("periodic", [[], ["x"]])
def test_a_curved_bound_holds_to_the_order_of_the_method(degree, periodic):
    def error(cells):
        setting = {"boundary": [], "domain": {"periodic": periodic}, "source": -1e4}
        result = solve(problem({"lower": "sin(2*pi*x)"}, cells=cells, degree=degree, **setting))
        return result.u.error("sin(2*pi*x)", "max")

    assert np.log2(error(64) / error(128)) > degree + 0.8


@pytest.mark.parametrize("degree", [2, 3])
def test_a_bound_that_jumps_does_not_overshoot(degree):
    pillar = {"lower": "where(hypot(x - 0.5, y - 0.5) < 0.2, 1, -1e30)"}
    assert solve(problem(pillar, axes="xy", degree=degree)).u.max() == pytest.approx(1, abs=1e-12)


def test_a_step_in_the_bound_holds_at_its_edge():
    result = solve(problem({"lower": "where(0.3 < x < 0.6, 1, -1)"}, cells=10, degree=3))
    assert result.u([0.15, 0.3, 0.6, 0.8]) == pytest.approx([0.5, 1, 1, 0.5])


def test_the_obstacle_problem_converges():
    errors = [solve("obstacle", {"grid.cells": cells}).errors["h1"] for cells in (24, 96)]
    assert errors[0] / errors[1] > 3.5


def test_regions_at_given_values_hold_an_insulated_body():
    electrodes = {"where": "x <= 0.2", "value": 1}, {"where": "x >= 0.7", "value": 0}
    result = solve(problem(*electrodes, axes="xy", cells=5, boundary=[]))
    assert result.u([0.1, 0.45, 0.9], 0.3) == pytest.approx([1, 0.5, 0])
    assert not result.notes


def test_a_point_off_the_knots_is_exact_on_a_line():
    result = solve(problem({"at": [0.3], "value": 1}, cells=4))
    assert result.u([0.15, 0.3, 0.65]) == pytest.approx([0.5, 1, 0.5])
    assert result.summary()["multipliers"]["constraint[0]"] == pytest.approx(1 / 0.3 + 1 / 0.7)


def test_a_loaded_point_in_a_plane_gets_a_note():
    pin = {"at": [0.5, 0.5], "value": 1}
    assert "grip" in solve(problem(pin, axes="xy")).notes[0]
    assert not solve(problem(pin, axes="xy", boundary=[], source="x - 0.5")).notes


@pytest.mark.parametrize(
    ("limit", "volume"), [({"value": 1}, 1), ({"lower": 1}, 1), ({"upper": 1}, 0)]
)
def test_an_integral_acts_only_when_it_must(limit, volume):
    result = solve(problem({"integral": "u", **limit}, cells=3))
    assert result.u(0.5) == pytest.approx(1.5 * volume)
    assert result.summary()["multipliers"]["constraint[0]"] == pytest.approx(12 * volume)
    assert result.fluxes["xmin"] == pytest.approx(-6 * volume)


def test_rows_may_repeat_each_other():
    twice = {"integral": "u", "value": 1}, {"integral": "2*u + 1", "value": 3}
    assert solve(problem(*twice)).u(0.5) == pytest.approx(1.5)


def test_an_integral_counts_the_volume_of_a_sphere():
    domain, skin = {"coordinates": "spherical"}, [{"on": "rmax", "value": 0}]
    volume = {"integral": "u", "value": "8*pi/15"}
    assert solve(problem(volume, axes="r", boundary=skin, domain=domain)).u(0) == pytest.approx(1)


@pytest.mark.parametrize("limit", [{"lower": 0.5}, {"integral": "u", "value": 0.5}])
def test_the_force_on_a_side_is_its_flux(limit):
    lid = [{"on": "ymax", "value": 0}]
    result = solve(problem({"on": "ymin", **limit}, axes="xy", cells=4, boundary=lid, source=-2))
    assert (result.fluxes["ymin"], result.fluxes["ymax"]) == pytest.approx((1.5, 0.5))


def test_a_membrane_flat_on_its_floor_pulls_on_no_side():
    result = solve(problem({"lower": 0}, axes="xy", cells=5, source=-3))
    assert list(result.fluxes.values()) == pytest.approx([0] * 4, abs=1e-12)
    assert result.summary()["contact"] == pytest.approx({"size": 1, "force": 3})


def test_a_slope_may_be_limited():
    slope = {"of": "diff(u, x)", "lower": -1, "upper": 1}
    result = solve(problem(slope, cells=200, source=8))
    assert result.u(0.5) == pytest.approx(7 / 16, abs=1e-9)


def test_rows_from_python():
    def mirror(space):
        every = scipy.sparse.eye_array(space.size, format="csr")
        return every - every[::-1]

    result = solve(problem({"matrix": mirror, "value": 0}, cells=100, source="4*x"))
    assert result.u([0.25, 0.75]) == pytest.approx([3 / 16] * 2)


@pytest.mark.parametrize("method", ["auto", "qp"])
def test_units_and_offsets_do_not_matter(method):
    tiny = problem(
        {"lower": "300 - 0.25e-3"},
        boundary=[{"on": "all", "value": 300}],
        domain={"box": {"x": [0, 1e-9]}},
        diffusion=1e-12,
        source=-8e3,
    )
    assert solve(tiny, {"solver.method": method}).u(0.125e-9) - 300 == pytest.approx(-0.1875e-3)


def test_a_body_that_only_a_bound_holds_rests_on_it():
    result = solve(problem({"lower": "-(x - 0.5)^2"}, cells=200, boundary=[], source=-2))
    assert result.summary()["contact"]["force"] == pytest.approx(2)
    assert result.u([0, 0.5]) == pytest.approx([-0.125, 0], abs=1e-9)


def test_a_balanced_body_on_a_bound_is_said_to_be_one_of_many():
    result = solve(problem({"lower": 0}, boundary=[], source="x - 0.5"))
    assert "one solution of many" in result.notes[0]
    assert result.u(1) - result.u(0) == pytest.approx(1 / 12)


def test_a_piece_that_no_constraint_reaches_has_mean_zero():
    half = {"integral": "u", "where": "x < 0.25", "value": 1}
    result = solve(problem(half, boundary=[], domain={"keep": "not 0.25 < x < 0.5"}))
    assert result.u([0.1, 0.9]) == pytest.approx([4, 0])


def test_convection_against_a_ceiling():
    # -u'' + 5 u' = 10 rises to the ceiling, and leaves it with zero slope a distance d before 1.
    d = 0.3
    ceiling = 0.4 * (np.exp(5 * d) - 1) - 2 * d
    result = solve(problem({"upper": ceiling}, cells=300, velocity=[5], source=10))
    x = np.array([0.7, 0.8, 0.9])
    exact = ceiling + 2 * (x - 0.7) - 0.4 * np.expm1(5 * (x - 0.7))
    assert result.u(x) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize("cells", [100, 1000])
def test_a_clamped_beam_on_a_floor(cells):
    beam = {"type": "plate", "rigidity": 1, "poisson": 0.3, "source": -1000}
    clamped = [{"on": "all", "support": "clamped"}]
    result = solve(problem({"lower": -0.1}, cells=cells, degree=3, boundary=clamped, **beam))
    span = (72 * 0.1 / 1000) ** 0.25
    assert result.summary()["contact"]["force"] == pytest.approx(1000 * (1 - 4 * span / 3), 2e-4)


def test_a_beam_too_fine_for_double_precision_is_no_answer():
    beam = {"type": "plate", "rigidity": 1, "poisson": 0.3, "source": -1000}
    clamped = [{"on": "all", "support": "clamped"}]
    with pytest.raises(SolveError, match="rounding"):
        solve(problem({"lower": -0.1}, cells=20000, degree=2, boundary=clamped, **beam))


def test_an_elastic_block_on_a_floor_bears_its_weight():
    block = {"type": "elasticity", "young": 100, "poisson": 0.3, "plane": "strain"}
    floor = {"of": "uy", "on": "ymin", "lower": "-0.1*(x - 0.5)^2"}
    result = solve(problem(floor, axes="xy", boundary=[], force=[0, -1], **block))
    contact = result.summary()["contact"]
    assert (contact["force_x"], contact["force_y"]) == pytest.approx((0, 1))
    assert 0.2 < contact["size_on_sides"] < 0.8


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ([{"lower": 1}], r"constraint\[0\].lower: contradicts boundary\[0\].value: at x = 0"),
        ([{"value": "x"}], r"value: contradicts boundary\[0\].value: at x = 1"),
        (
            [{"lower": -0.1}, {"upper": -0.2, "where": "0.4 < x < 0.6"}],
            r"constraint\[0\].lower: contradicts constraint\[1\].upper",
        ),
        (
            [{"integral": "u", "value": 1}, {"upper": 0.5}],
            r"constraint\[0\].value: contradicts constraint\[1\].upper",
        ),
        (
            [{"at": [0.5], "lower": 1}, FLOOR, {"at": [0.5], "upper": 0.5}],
            r"constraint\[0\].lower: contradicts constraint\[2\].upper,",
        ),
        ([{"at": [0], "value": 1}], "contradicts the boundary values"),
        ([{"of": "diff(u, x)", "lower": 1}], "contradicts the boundary values"),
        ([{"at": [2], "value": 1}], "outside the domain"),
        ([{"where": "x > 2", "value": 1}], r"where: holds at no point"),
        ([{"on": "left", "lower": 0}], r"constraint\[0\].on: no side"),
        ([{"where": "x < 1"}], "needs lower, upper or value"),
        ([{"value": 1, "lower": 0}], "both value and lower"),
        ([{"integral": "u^2", "value": 1}], "must be linear"),
        ([{"integral": "u", "value": "x"}], "cannot vary in space"),
        ([{"lower": "u/2"}], "cannot depend on the solution"),
        ([{"lower": "sqrt(x - 0.5) - 9"}], r"constraint\[0\].lower: is not a finite number"),
        ([{"matrix": np.eye(3), "value": 0}], "a column for each of the 18"),
    ],
)
def test_refusals_name_their_cause(constraints, message):
    with pytest.raises(InputError, match=message):
        solve(problem(*constraints))


def test_rounding_at_the_boundary_is_no_contradiction():
    result = solve(problem({"lower": "1e12*sin(pi*x)"}, degree=1))
    assert result.u(0.5) == pytest.approx(1e12)
    solve(problem({"lower": 0}, boundary=[{"on": "all", "value": "-sin(pi*x)"}]))


def test_a_load_that_pulls_away_from_the_only_hold_is_refused():
    with pytest.raises(InputError, match="pulls it away"):
        solve(problem({"lower": 0}, boundary=[], source=1))


def test_a_propped_beam_says_what_constrains_it():
    clamped, prop = [{"on": "xmin", "support": "clamped"}], {"at": [1], "lower": 0}
    result = solve(problem(prop, degree=4, boundary=clamped, type="plate", source=-1))
    assert result.u(0.5) == pytest.approx(-1 / 192)
    assert result.solver.reason == "only values, points and integrals constrain it"


def test_the_field_of_kkt_residuals_adds_up_to_the_summary():
    result = solve("obstacle", {"grid.cells": 24})
    kkt, shares = result.summary()["kkt"], result.fields["kkt_residual"].spline.coefficients
    whole = np.hypot(kkt["stationarity"], kkt["feasibility"])
    assert np.linalg.norm(shares) == pytest.approx(whole, rel=1e-9, abs=0)
