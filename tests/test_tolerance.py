import json
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem_relu
from fem_relu.cli import main
from fem_relu.errors import InputError, ShortfallError
from fem_relu.problem.loading import load
from fem_relu.problem.observer import Observer
from fem_relu.problem.setup import Setup
from fem_relu.studies import adaptive, comparison
from fem_relu.studies.features import find_features
from fem_relu.studies.spacing import GROWTH, denser, spaced

LINE, SQUARE = {"x": [0, 1]}, {"x": [0, 1], "y": [0, 1]}
CENTRED = {"x": [-1, 1], "y": [-1, 1]}
CORNER = "hypot(x, y)^(2/3)*sin(2/3*(atan2(x - y, -x - y) + 3*pi/4))"
L_SHAPE = {"keep": "x < 0 or y < 0"}
ZERO_ALL_ROUND = [{"on": "all", "value": 0}]


def problem(box, tolerance, exact=None, domain=None, tables=None, **equation):
    if exact:
        equation = {"exact": exact, "source": "manufactured", **equation}
    return {
        "domain": {"box": box, **(domain or {})},
        "grid": {"tolerance": tolerance},
        "equation": equation,
        "boundary": [{"on": "all", "value": "exact"}] if exact else ZERO_ALL_ROUND,
        **(tables or {}),
    }


def estimate(result):
    return result.answer.details["accuracy"]["estimate"]


def true_error(result):
    return result.errors["l2"] / result.u.error(0)


KNOWN = {
    "peak": problem(SQUARE, 1e-6, "exp(-1000*((x - 0.43)^2 + (y - 0.58)^2))"),
    "interior layer": problem(SQUARE, 1e-6, "tanh((x - 0.37)/0.002)*sin(2*y + 1)"),
    "outflow layer": problem(
        LINE, 1e-3, "x - exp((x - 1)/1e-6)", diffusion=1e-6, velocity=[1], source=1
    ),
    "corner": problem(CENTRED, 1e-5, CORNER, L_SHAPE, source=0),
    "edge": problem({**CENTRED, "z": [0, 1]}, 1e-3, CORNER, L_SHAPE, source=0),
    "root": problem(LINE, 1e-6, "x^0.6"),
    "point source": problem(
        SQUARE,
        1e-4,
        "-log(hypot(x - 0.3, y - 0.6))/(2*pi)",
        tables={"point_source": [{"at": [0.3, 0.6], "strength": 1}]},
        source=0,
    ),
    "annulus": problem(
        {"r": [1, 2], "a": [0, "2*pi"]},
        1e-7,
        "sin(x)*exp(y)",
        {"periodic": ["a"], "map": {"x": "r*cos(a)", "y": "r*sin(a)"}},
    ),
    "staircase": problem(
        CENTRED, 0.05, "0.8 - x^2 - y^2", {"keep": "x^2 + y^2 < 0.8"}, {"boundary": ZERO_ALL_ROUND}
    ),
    "nonlinear": problem(LINE, 1e-8, "sin(7*x)", diffusion="1 + u^2"),
    "heat": problem(
        LINE,
        1e-7,
        "sin(20*t)*sin(3*pi*x)",
        tables={"time": {"end": 1}, "boundary": ZERO_ALL_ROUND},
    ),
    "obstacle": problem(
        LINE,
        1e-5,
        "max(abs(x - 0.5) - 0.2137, 0)^2",
        tables={"constraint": [{"lower": 0}]},
        source=-2,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_the_tolerance_is_met_and_the_estimate_is_true(name):
    result = fem_relu.solve(KNOWN[name])
    assert true_error(result) <= KNOWN[name]["grid"]["tolerance"]
    assert 1 / 2 < estimate(result) / true_error(result) < 2


def test_the_estimate_does_not_look_at_the_exact_solution():
    plain = problem(SQUARE, 1e-5, source=1)
    misled = fem_relu.solve(plain, {"equation.exact": "exp(-1e4*(x - 0.2)^2)"})
    assert estimate(misled) == estimate(fem_relu.solve(plain))


def test_with_no_grid_six_digits_hold():
    result = fem_relu.solve(problem(SQUARE, 0.1, source=1), {"grid": None})
    assert result.answer.details["accuracy"]["tolerance"] == 1e-6
    assert result.u(0.5, 0.5) == pytest.approx(0.0736713532815, abs=2e-7)


def test_a_source_that_no_coarse_grid_sees_is_found():
    width, place = 1e-5, (0.3137, 0.7219)
    peak = f"exp(-((x - {place[0]})^2 + (y - {place[1]})^2)/{width}^2)/(pi*{width}^2)"
    narrow = fem_relu.solve(problem(SQUARE, 1e-4, source=f"1 + {peak}"))
    point = {"point_source": [{"at": place, "strength": 1}]}
    limit = fem_relu.solve(problem(SQUARE, 1e-4, tables=point, source=1))
    assert narrow.u(0.6, 0.4) == pytest.approx(limit.u(0.6, 0.4), rel=1e-4)


@pytest.mark.parametrize(
    "shape",
    [
        "exp(-q/1e-10)",
        "1/(1e-10 + q)",
        "where(q < 1e-10, 1, 0)",
        "1 - tanh(q/1e-10)",
        "max(0, 1 - q/1e-10)^2",
        "max(0, 1e-5 - q^0.5)",
        "where(1 - q/1e-10 > 0, 1, 0)",
    ],
)
def test_a_feature_is_placed_and_measured_from_its_formula(shape):
    source = shape.replace("q", "((x - 0.31)^2 + (y - 0.77)^2)")
    features = find_features(Setup(load(problem(SQUARE, 0.1, source=source))))
    for axis, place in (("x", 0.31), ("y", 0.77)):
        assert any(
            own.axis == axis and abs(own.position - place) < 1e-7 and 2e-6 < own.width < 3e-5
            for own in features
        )


def test_an_offset_and_small_units_hide_nothing():
    ripple = "300 + 1e-3*sin(9*pi*x/1e-8)*sin(pi*y/2e-8)"
    result = fem_relu.solve(problem({"x": [0, 1e-8], "y": [0, 2e-8]}, 1e-4, ripple))
    assert result.errors["max"] < 1e-6


@pytest.mark.parametrize("value", [0, 300])
def test_a_constant_solution_takes_one_round(value):
    result = fem_relu.solve(problem(SQUARE, 1e-6), {"boundary[0].value": value})
    assert result.answer.details["accuracy"]["rounds"] == 1


def test_a_strong_singularity_does_not_flatter_the_first_round():
    sides = {"boundary": [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}]}
    board = problem(CENTRED, 0.03, tables=sides, diffusion="where(x*y > 0, 100, 1)")
    rough, better = fem_relu.solve(board), fem_relu.solve(board, {"grid.tolerance": 3e-3})
    assert better.u.error(rough.u) / better.u.error(0) < 0.03


def test_a_repeated_mode_may_be_cut_off_by_the_count():
    result = fem_relu.solve(problem(SQUARE, 1e-6, tables={"eigen": {"count": 2}}))
    assert result.eigenvalues == pytest.approx([2 * np.pi**2, 5 * np.pi**2], rel=1e-9)


def test_a_plate_meets_its_published_deflection():
    clamped = {"boundary": [{"on": "all", "support": "clamped"}]}
    plate = problem(SQUARE, 1e-6, tables=clamped, type="plate", rigidity=1, poisson=0.3, source=1)
    assert fem_relu.solve(plate).u(0.5, 0.5) == pytest.approx(0.00126532, abs=1e-8)


def test_only_the_last_solve_sends_frames():
    class Frames(Observer):
        def frame(self, result):
            seen.append((result.time, result.mesh.space.cells))

    seen = []
    time = {"time": {"end": 0.01, "initial": 1, "frames": 4}}
    result = fem_relu.solve(problem(LINE, 1e-6, tables=time), observer=Frames())
    assert result.answer.details["accuracy"]["rounds"] > 1
    assert [cells for _, cells in seen] == [result.mesh.space.cells] * 5


def test_a_solution_that_has_died_away_is_no_shortfall():
    result = fem_relu.solve(problem(LINE, 1e-4, tables={"time": {"end": 10, "initial": 1}}))
    assert result.u.error(0) < 1e-10


def test_a_stated_degree_is_kept():
    result = fem_relu.solve(KNOWN["peak"], {"grid.degree": 1, "grid.tolerance": 1e-2})
    assert result.mesh.space.degree == 1
    assert true_error(result) < 1e-2


@pytest.mark.parametrize(("name", "budget"), [("peak", 900), ("corner", 150), ("outflow layer", 9)])
def test_a_budget_is_kept_and_what_it_reached_is_told(name, budget):
    with pytest.raises(ShortfallError, match=r"grid\.max_unknowns") as shortfall:
        fem_relu.solve(KNOWN[name], {"grid.max_unknowns": budget})
    result = shortfall.value.result
    assert result.unknowns <= budget
    assert 1 / 3 < estimate(result) / true_error(result) < 3


def test_a_budget_too_small_for_a_narrow_source_is_no_success():
    source = "1 + 1e9*exp(-1e9*((x - 0.3137)^2 + (y - 0.7219)^2))"
    with pytest.raises(ShortfallError):
        fem_relu.solve(problem(SQUARE, 1e-2, source=source), {"grid.max_unknowns": 200})
    with pytest.raises(InputError, match=r"grid\.max_unknowns"):
        fem_relu.solve(problem(SQUARE, 1e-2, source=1), {"grid.max_unknowns": 1})


CUBE = {**SQUARE, "z": [0, 1]}
PLUCKED = {"time": {"end": 1, "initial": "min(x/0.3, (1 - x)/0.7)"}}
OXYGEN = {"time": {"end": 0.1, "initial": "(1 - x)^2/2"}, "constraint": [{"lower": 0}]}
COSTLY = {
    "plucked string": problem(LINE, 1e-6, tables=PLUCKED, inertia=1),
    "bound in time": problem(LINE, 1e-6, tables={**OXYGEN, "boundary": []}, source=-1),
    "obstacle": problem(SQUARE, 1e-6, tables={"constraint": [{"upper": 0.05}]}, source=1),
    "staircase": problem(CENTRED, 1e-6, domain={"keep": "x^2 + y^2 < 1"}, source=4),
    "re-entrant corner": problem(CUBE, 1e-6, domain={"keep": "min(x, y, z) < 0.5"}, source=1),
}


def refined(source):
    refinement = adaptive.Refinement(Setup(load(source)), Observer())
    return refinement, refinement.run()


@pytest.mark.parametrize("name", COSTLY)
def test_the_default_budget_bounds_the_work(name, monkeypatch):
    monkeypatch.setattr(adaptive, "DEFAULT_WORK", 6e5)
    refinement, obstacle = refined(COSTLY[name])
    assert obstacle == adaptive.OUT_OF_WORK
    assert refinement.spent < 2 * adaptive.DEFAULT_WORK  # A forecast may be low.
    assert refinement.best.estimate < 0.02


def test_a_stated_budget_of_unknowns_lifts_that_of_work(monkeypatch):
    monkeypatch.setattr(adaptive, "DEFAULT_WORK", 1)
    with pytest.raises(ShortfallError, match="budget of work") as shortfall:
        fem_relu.solve(KNOWN["corner"])
    assert 1 / 3 < estimate(shortfall.value.result) / true_error(shortfall.value.result) < 3
    assert true_error(fem_relu.solve(KNOWN["corner"], {"grid.max_unknowns": 10**5})) < 1e-5


def test_an_order_too_low_for_the_tolerance_ends_the_solve_early(monkeypatch):
    monkeypatch.setattr(adaptive, "DEFAULT_WORK", 2e6)
    refinement, obstacle = refined(COSTLY["staircase"])
    assert obstacle == adaptive.OUT_OF_WORK
    assert refinement.spent < adaptive.DEFAULT_WORK / 2


def test_a_cube_with_one_hot_face_separates_so_it_affords_six_digits():
    cold = {"on": ["xmin", "xmax", "ymin", "ymax", "zmin"], "value": 0}
    sides = {"boundary": [{"on": "zmax", "value": 1}, cold]}
    result = fem_relu.solve(problem(CUBE, 1e-6, tables=sides))
    assert result.u(0.5, 0.5, 0.5) == pytest.approx(1 / 6, abs=1e-6)


@pytest.mark.parametrize("name", ["peak", "corner"])
def test_the_short_rule_of_large_grids_gives_a_true_estimate(name, monkeypatch):
    monkeypatch.setattr(comparison, "MANY_CELLS", 0)
    result = fem_relu.solve(KNOWN[name])
    assert 1 / 2 < estimate(result) / true_error(result) < 2


def test_a_level_that_moves_is_not_an_offset():
    tables = {"time": {"end": 4, "initial": 0.1}, "boundary": []}
    result = fem_relu.solve(problem(LINE, 1e-6, tables=tables, source="u*(1 - u)"))
    assert result.u(0.5) == pytest.approx(1 / (1 + 9 * np.exp(-4)), rel=1e-6)
    assert result.answer.details["accuracy"]["rounds"] <= 2


def test_a_missed_tolerance_exits_with_1_and_keeps_the_solution(tmp_path, capsys):
    arguments = ["--set", "grid.max_unknowns=300", "--json", "--out", str(tmp_path)]
    with pytest.raises(SystemExit, match="1"):
        main(["solve", "l-shape-to-tolerance", *arguments])
    printed = capsys.readouterr()
    assert f"{json.loads(printed.out)['accuracy']['estimate']:.1e}" in printed.err
    assert list(tmp_path.glob("*.npz"))


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 0.3, 0.73, 1]), st.floats(-8, 0)),
        unique_by=lambda wish: wish[0],
    )
)
def test_knots_keep_the_marks_meet_the_wishes_and_grow_gently(wishes):
    wishes = [*wishes, *((x + 1e-3, -1) for x in np.arange(0, 1, 0.05))]
    places, widths = np.array([(place, 10**power) for place, power in wishes]).T
    marks = np.array([0.0, 1.0])
    knots = spaced(marks, places, widths)
    cells = np.diff(knots)
    assert (cells[np.searchsorted(knots[1:-1], places)] <= 3 * widths).all()
    assert (np.abs(np.diff(np.log(cells))) <= 1.2 * GROWTH).all()
    assert set(knots) <= set(denser(knots, marks, 2))


@pytest.mark.parametrize("frames", [5, 200])
def test_the_early_frames_meet_the_tolerance_too(frames):
    class Errors(Observer):
        def frame(self, result):
            errors.append(result.errors["l2"])

    errors = []
    exact = "exp(-pi^2*t)*sin(pi*x) + exp(-49*pi^2*t)*sin(7*pi*x)"
    tables = {"time": {"end": 0.05, "frames": frames}}
    result = fem_relu.solve(problem(LINE, 1e-6, exact, tables=tables, source=0), observer=Errors())
    assert max(errors[1:]) < 1e-6
    assert estimate(result) <= result.answer.details["accuracy"]["frames"] < 1e-6


def test_frames_that_are_out_of_reach_do_not_cost_the_end():
    tables = {"time": {"end": 0.3, "initial": "sin(pi*x) + sin(5*pi*x)", "frames": 1000}}
    result = fem_relu.solve(problem(LINE, 1e-5, tables=tables), {"grid.max_unknowns": 14})
    assert estimate(result) < 1e-5 < result.answer.details["accuracy"]["frames"]
    assert "earlier frame" in result.notes[-1]


def test_a_heated_cube_meets_the_default_tolerance():
    tables = {"time": {"end": 0.1}, "report": {"centre": {"at": [0.5] * 3}}}
    result = fem_relu.solve(problem(CUBE, 1e-6, tables=tables, source=1))
    odd = np.arange(1, 60, 2)
    weights, squares = 4 / (np.pi * odd) * (-1.0) ** (odd // 2), (np.pi * odd) ** 2
    rates = np.add.outer(np.add.outer(squares, squares), squares)
    fading = np.einsum("i,j,k,ijk", weights, weights, weights, np.exp(-0.1 * rates) / rates)
    assert result.report["centre"] == pytest.approx(0.0562128299 - fading, rel=5e-6)


def test_a_bound_inside_a_circle_is_no_staircase():
    result = fem_relu.solve("obstacle", {"grid": {"tolerance": 1e-4}})
    assert result.unknowns < 10_000
    assert true_error(result) < 1e-4


@pytest.mark.parametrize("name", ["plucked string", "staircase"])
def test_a_shortfall_names_a_tolerance_that_is_met(name, monkeypatch):
    monkeypatch.setattr(adaptive, "DEFAULT_WORK", 2e6)
    with pytest.raises(ShortfallError) as shortfall:
        fem_relu.solve(COSTLY[name])
    named = float(re.search(r"--set grid.tolerance=(\S+)", str(shortfall.value))[1])
    assert estimate(fem_relu.solve(COSTLY[name], {"grid.tolerance": named})) <= named
