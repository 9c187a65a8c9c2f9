"""Problems in time: orders, invariants, awkward data, and each fast path against the plain one."""

from math import exp, pi

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem_relu
from fem_relu.assembly.forcing import in_time
from fem_relu.errors import InputError, SolveError
from fem_relu.expressions import evaluate, parse
from fem_relu.problem.observer import Observer
from fem_relu.solvers.inverses import choice, prices
from fem_relu.solvers.transient import evolution, schemes, stepping
from fem_relu.solvers.transient import run as transient

PLAIN = {"method": "banded"}
MANUFACTURED = {"exact": "cos(5*t + 2*x)", "source": "manufactured", "value": "exact"}
TOTAL = {"total": {"integral": "u"}}


def solve(time, value=0, axes="x", cells=16, degree=2, tables=None, observer=None, **equation):
    problem = {
        "domain": {"box": {name: [0, 1] for name in axes}},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "time": {"end": 1} | time,
        "boundary": [] if value is None else [{"on": "all", "value": value}],
    }
    return fem_relu.solve(problem | (tables or {}), observer=observer)


class Frames(Observer):
    def __init__(self):
        self.results = []

    def frame(self, result):
        self.results.append(result)


ALL_SCHEMES = [schemes.TR_BDF2, schemes.ESDIRK4, schemes.MIDPOINT, schemes.MIDPOINT4]


@pytest.mark.parametrize("scheme", ALL_SCHEMES, ids=lambda scheme: scheme.name)
def test_each_tableau_has_its_order_and_its_stability(scheme):
    for tableau in (scheme.first, scheme.then):
        a, c = tableau.matrix, tableau.nodes
        trees = [(c**0, 1, 1), (c, 2, 2), (c**2, 3, 3), (a @ c, 6, 3), (c**3, 4, 4)]
        trees += [(c * (a @ c), 8, 4), (a @ c**2, 12, 4), (a @ a @ c, 24, 4)]
        for values, density, order in trees:
            if order <= scheme.order:
                assert tableau.weights @ values == pytest.approx(1 / density, abs=1e-14)
            if order < tableau.error_order:
                assert tableau.errors @ values == pytest.approx(0, abs=1e-13)

        def growth(z, a=a, c=c, weights=tableau.weights):
            return abs(1 + z * weights @ np.linalg.solve(np.eye(len(c)) - z * a, c**0))

        on_axis = [growth(1j * y) for y in np.logspace(-2, 4, 50)]
        if scheme.conserving:
            assert on_axis == pytest.approx([1] * 50)
        else:
            assert max(on_axis) <= 1 + 1e-12
            assert growth(-1e7) < 1e-5


@pytest.mark.parametrize(
    "equation",
    [{}, {"inertia": 1}, {"diffusion": "1 + t*x"}, {"diffusion": "1 + u^2", "capacity": "2 + u"}],
    ids=["heat", "wave", "changing", "nonlinear"],
)
def test_equal_steps_have_order_two_with_held_values_that_vary(equation):
    errors = [
        solve({"steps": steps}, degree=5, **MANUFACTURED, **equation).errors["l2"]
        for steps in (20, 40)
    ]
    assert np.log2(errors[0] / errors[1]) == pytest.approx(2, abs=0.15)
    assert errors[1] < 6e-3


@pytest.mark.parametrize(
    "equation", [{}, {"inertia": 1}, {"inertia": 1, "capacity": 2}], ids=["heat", "wave", "damped"]
)
@pytest.mark.parametrize("tolerance", [1e-4, 1e-7])
def test_adaptive_steps_meet_their_tolerance(equation, tolerance):
    result = solve({"tolerance": tolerance, "frames": 0}, degree=7, **MANUFACTURED, **equation)
    assert result.errors["l2"] < 3 * tolerance
    assert result.answer.details["stepping"]["steps"] < 10 * tolerance**-0.3


@pytest.mark.parametrize(
    "source",
    [
        "where(0.5123 < t < 0.5124, 1e4, 0)",
        "where(50*t - floor(50*t) < 0.001, 1000, 0)",
        "exp(-((t - 0.5123)/1e-5)^2)/1e-5/sqrt(pi)",
        "exp(-((t - 0.5123)/1e-4)^2 - x^2)/1e-4/(pi*erf(1)/2)",
        "(tanh((t - 0.31)*1e6) - tanh((t - 0.3101)*1e6))*5e3",
        "1 + 20*sin(40*pi*t)",
        "6*t^5",
        "1.5*sqrt(t)",
    ],
)
def test_no_pulse_is_stepped_over(source):
    result = solve({}, None, source=source, tables={"report": TOTAL})
    assert result.report["total"] == pytest.approx(1, abs=3e-5)


def test_equal_steps_are_split_at_a_jump_and_say_what_they_miss():
    pulse = solve({"steps": 7}, None, source="where(0.5 < t < 0.501, 1e3, 0)")
    assert pulse.u.integral() == pytest.approx(1, abs=1e-8)
    assert "split" in pulse.notes[0]
    assert "within a step" in solve({"steps": 7}, source="exp(-((t - 0.5)/0.01)^2)").notes[0]


@pytest.mark.parametrize(("time", "within"), [({"steps": 10}, 3e-4), ({}, 1e-6)])
def test_a_start_that_disagrees_with_the_boundary_does_not_ring(time, within):
    x, odd = np.linspace(0, 1, 51), np.arange(1, 12, 2)[:, None] * pi
    series = (4 / odd * np.sin(odd * x) * np.exp(-0.1 * odd**2)).sum(axis=0)
    result = solve({"end": 0.1, "initial": 1} | time, cells=64, degree=3)
    assert result.u(x) == pytest.approx(series, abs=within)


def test_data_may_have_no_value_at_the_start():
    exact = "erfc(x/(2*sqrt(t)))"
    assert solve({"end": 0.01}, "exact", cells=32, degree=4, exact=exact).errors["max"] < 1e-5


def test_a_decay_keeps_its_relative_accuracy():
    result = solve({"initial": "sin(pi*x)"}, degree=5)
    assert result.u(0.5) == pytest.approx(exp(-(pi**2)), rel=1e-5)


@pytest.mark.parametrize("solver", [{}, PLAIN])
def test_ripples_on_an_offset_in_nanometres(solver):
    exact = "300 + 1e-3*exp(-pi^2*1e14*t)*sin(pi*x*1e9)"
    tables = {"domain": {"box": {"x": [0, 1e-9]}}, "solver": solver}
    time = {"end": 1e-15, "frames": 0}
    result = solve(time, 300, degree=4, diffusion=1e-4, exact=exact, tables=tables)
    assert result.errors["max"] < 1e-9


@pytest.mark.parametrize("diffusion", ["1 + x*y", "1 + u^2"])
def test_an_insulated_body_keeps_its_heat(diffusion):
    capacity = "where(x < 0.5, 1, 7)"
    time = {"end": 0.1, "steps": 5, "initial": "where(x < 0.3, 1, 0)"}
    report = {"report": {"heat": {"integral": f"{capacity}*u"}}}
    result = solve(time, None, "xy", 8, diffusion=diffusion, capacity=capacity, tables=report)
    assert result.history["heat"] == pytest.approx([0.3] * 6, abs=1e-11)


def test_the_fluxes_balance_the_heat_that_is_stored():
    frames = Frames()
    boundary = [{"on": "xmin", "value": "sin(3*t)*y"}, {"on": "ymax", "robin": {"h": "1 + t"}}]
    tables = {"boundary": boundary}
    solve({"steps": 4}, None, "xy", 6, 2, tables, frames, capacity=3, source="t")
    for result in frames.results[1:]:
        stored = 3 * result.system.splines(result.answer.state[1])[0].integral()
        assert sum(result.fluxes.values()) + result.time == pytest.approx(stored, abs=1e-7)


def test_the_flux_of_a_wave_counts_its_acceleration():
    tables = {"report": {"left": {"flux": "xmin"}}}
    result = solve({}, degree=5, inertia=1, **MANUFACTURED, tables=tables)
    assert result.report["left"] == pytest.approx(2 * np.sin(5), abs=1e-4)


@pytest.mark.parametrize("time", [{"steps": 40}, {"tolerance": 1e-2}])
@pytest.mark.parametrize("diffusion", [1, "1 + x*y"])
def test_a_wave_keeps_its_energy(time, diffusion):
    frames = Frames()
    time = time | {"end": 5, "initial": "min(x, 1 - x)*y*(1 - y)", "initial_rate": "x", "frames": 5}
    solve(time, 0, "xy", 8, observer=frames, diffusion=diffusion, inertia=2)
    system = frames.results[0].system
    stiffness, mass = system.operator(), system.operator(weights={2: 1})
    states = [result.answer.state for result in frames.results[1:]]
    energies = [np.vdot(u, stiffness @ u) + np.vdot(v, mass @ v) for u, v in states]
    assert energies == pytest.approx([energies[0]] * 5, rel=1e-10)


@settings(max_examples=10)
@given(
    degree=st.integers(1, 3),
    inertia=st.sampled_from([{}, {"inertia": 2}, {"inertia": 1, "capacity": 3}]),
    value=st.sampled_from([None, 1, "x*sin(4*t) + y", "where(t > 0.3, 1, 0)"]),
    source=st.sampled_from([0, "x*t + 1", "exp(x*y*t)"]),
)
def test_the_modes_of_the_axes_give_the_plain_steps(degree, inertia, value, source):
    time = {"steps": 6, "initial": "x + y^2"} | ({"initial_rate": "x*y"} if inertia else {})
    fast, plain = (
        solve(time, value, "xy", [5, 7], degree, {"solver": solver}, source=source, **inertia)
        for solver in ({}, PLAIN)
    )
    assert "each mode" in fast.solver.reason
    assert np.array(fast.answer.state) == pytest.approx(np.array(plain.answer.state), abs=1e-7)


@pytest.mark.parametrize(
    ("value", "source", "initial"), [(0, 1, 0), (None, 0, "x < 0.3"), ("t*y", "x*sin(20*t)", 1)]
)
@pytest.mark.parametrize("most_fill", [prices.MOST_FILL, 0], ids=["factors", "iterations"])
def test_the_reduced_basis_gives_the_plain_steps(monkeypatch, value, source, initial, most_fill):
    monkeypatch.setattr(prices, "MOST_FILL", most_fill)
    monkeypatch.setattr(transient, "REDUCED_ENTRIES", 0)
    monkeypatch.setattr(choice, "QUICK_BAND", 0)
    time = {"end": 0.2, "steps": 60, "initial": initial}
    equation = {"diffusion": "exp(2*sin(5*x*y))", "source": source}
    fast, plain = (
        solve(time, value, "xy", [40, 32], 1, {"solver": solver}, **equation)
        for solver in ({}, PLAIN)
    )
    assert "krylov" in fast.solver.method
    assert fast.answer.state[0] == pytest.approx(plain.answer.state[0], abs=1e-7)


@pytest.mark.parametrize(
    "formula",
    [
        "x*t/(1 + x)/(2 + t) - sin(3*x - 2*t)",
        "where(x < 0.5 and t > 0.3, x*t, t^2)",
        "where(x < 0.5, t, x) + cos(x + t)",
    ],
)
def test_data_split_into_functions_of_time_and_of_space(formula):
    expression = parse(formula, ["x", "t"])
    points = {"x": np.linspace(0, 1, 7), "t": np.linspace(0, 1, 5)[:, None]}
    total = sum(evaluate(g * f, points) for g, f in in_time(expression).items())
    assert total == pytest.approx(evaluate(expression, points))


@pytest.mark.parametrize("time", [{"steps": 12}, {"tolerance": 1e-3}])
def test_a_bound_that_moves_holds_at_every_frame(time):
    frames = Frames()
    tables = {"constraint": [{"lower": "0.2*t - 0.5"}]}
    solve(time | {"frames": 6}, degree=1, source=-8, tables=tables, observer=frames)
    gaps = [result.u.min() - (0.2 * result.time - 0.5) for result in frames.results]
    assert min(gaps) > -1e-12
    assert gaps[-1] == pytest.approx(0, abs=1e-12)


def test_a_start_below_its_bound_rises_onto_it_and_no_further():
    result = solve({"steps": 3}, None, degree=1, tables={"constraint": [{"lower": 1}]})
    assert result.u.max() == pytest.approx(1)


def test_a_part_without_capacity_follows_at_once():
    assert solve({}, "sin(t)", capacity=0).u(0.3) == pytest.approx(np.sin(1))


def test_frames_and_history():
    frames = Frames()
    report = {"report": {"middle": {"at": [0.5]}, "odd": {"at": [0.5], "of": "1/t"}}}
    result = solve({"steps": 10, "frames": 5, "initial": 1}, observer=frames, tables=report)
    assert [frame.time for frame in frames.results] == pytest.approx(np.linspace(0, 1, 6))
    assert result.history["t"] == pytest.approx(np.linspace(0, 1, 11))
    assert result.history["middle"][0] == pytest.approx(1)
    assert result.history["middle"][-1] == result.report["middle"]
    assert np.isnan(result.history["odd"][0])


@pytest.mark.parametrize("equation", [{"source": "exp(u)"}, {"reaction": -1000}])
def test_a_solution_that_blows_up_is_an_error(equation):
    with pytest.raises(SolveError, match="converge"):
        solve(
            {"end": 2, "initial": 1, "tolerance": 0.1, "frames": 0},
            None,
            cells=1,
            degree=1,
            **equation,
        )


@pytest.mark.parametrize(
    ("time", "more", "message"),
    [
        ({"end": 0}, {}, "time.end"),
        ({"steps": 4, "tolerance": 1e-3}, {}, "time.tolerance"),
        ({"initial_rate": 1}, {}, "time.initial_rate"),
        ({"initial": "u"}, {}, "time.initial"),
        ({"initial": "log(x - 0.5)"}, {}, "time.initial"),
        ({}, {"source": "sqrt(0.5 - t)", "diffusion": "1 + u^2"}, "equation.source"),
        ({}, {"inertia": 1, "tables": {"constraint": [{"lower": 0}]}}, "constraint.*inertia"),
        ({}, {"tables": {"report": {"t": {"max": "u"}}}}, "report.t"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(time, more, message):
    with pytest.raises(InputError, match=message):
        solve(time, **more)


def test_a_capacity_that_jumps_with_u_ends_with_a_remedy_that_works(monkeypatch):
    monkeypatch.setattr(stepping, "STALLS", 10)
    heated = {"boundary": [{"on": "xmin", "value": 1}]}
    melting = {"capacity": "where(abs(u - 0.5) < 0.05, 20, 1)", "tables": heated, "cells": 32}
    with pytest.raises(SolveError, match=r"on 10 steps between .* jump with u .*time\.steps"):
        solve({"end": 0.2}, **melting)
    # Neumann's similarity solution f(x / sqrt(t)), from shooting on 2 f'' + capacity s f' = 0.
    assert solve({"end": 0.05, "steps": 50}, **melting).u(0.1) == pytest.approx(0.5792, abs=5e-3)


@pytest.mark.parametrize("damping", [{}, {"capacity": 1e-12}])
def test_a_billion_periods_are_neither_skipped_nor_waited_for(monkeypatch, damping):
    monkeypatch.setattr(stepping, "PACE_ATTEMPTS", 50)
    with pytest.raises(SolveError, match=r": \d{3} tries reached .* shorten time\.end"):
        solve({"end": 2e9, "initial": "sin(pi*x)"}, inertia=1, **damping)


def test_a_sharp_start_is_not_a_hopeless_pace(monkeypatch):
    monkeypatch.setattr(stepping, "PACE_ATTEMPTS", 10)
    monkeypatch.setattr(stepping, "MAX_ATTEMPTS", 100)
    time = {"end": 1e3, "initial": 1, "tolerance": 1e-3, "frames": 0}
    result = solve(time, None, cells=1, source="-u^2")
    assert result.summary()["stepping"]["steps"] > 20
    assert result.u(0.5) == pytest.approx(1 / 1001, rel=1e-2)


def test_a_source_that_switches_off_holds_its_level():
    time = {"end": 5, "tolerance": 1e-3, "frames": 0}
    assert solve(time, None, cells=1, source="where(u < 1, 1, 0)").u(0.5) == pytest.approx(1, 1e-3)


def test_a_uniform_state_is_not_iterated_down_to_rounding():
    result = solve({"end": 20, "initial": 1e-9}, None, cells=2, source="u*(1 - u)")
    assert result.u(0.5) == pytest.approx(1 / (1 + (1e9 - 1) * exp(-20)), rel=1e-4)
    assert result.solver.iterations < 9 * result.summary()["stepping"]["steps"]


@pytest.mark.parametrize("equation", [{}, {"inertia": 1}])
def test_a_report_may_name_the_rate(equation):
    report = {n: {"at": [0.3], "of": f"diff({n}, t)"} for n in ("u", "exact")}
    result = solve({}, degree=5, tables={"report": report}, **MANUFACTURED, **equation)
    assert result.report["exact"] == pytest.approx(-5 * np.sin(5.6))
    assert result.report["u"] == pytest.approx(result.report["exact"], rel=1e-3)
    assert np.isnan(result.history["u"][0]) == (not equation)


def test_a_flux_that_names_the_rate_lets_a_wave_leave():
    tables = {"boundary": [{"on": "all", "flux": "-diff(u, t)"}]}
    start = {"initial": "exp(-200*(x - 0.5)^2)"}
    result = solve(start, cells=64, degree=4, tables=tables, inertia=1)
    assert np.abs(result.u(np.linspace(0, 1, 99))).max() < 1e-4


def test_a_source_may_be_nonlinear_in_the_rate():
    result = solve({}, None, cells=2, source="2 - diff(u, t)^3")
    assert result.u(0.5) == pytest.approx(1)


def test_rates_that_are_not_known_are_refused():
    with pytest.raises(InputError, match=r"equation.source.*only diff\(u, t\)"):
        solve({}, source="diff(u, t, 2)")
    with pytest.raises(InputError, match=r"constraint\[0\].of.*cannot name"):
        solve({}, tables={"constraint": [{"lower": 0, "of": "diff(u, t)"}]})


def test_a_penalty_may_switch_on():
    ends = [
        {"on": "xmin", "value": 0},
        {"on": "xmax", "robin": {"h": "1e20*(t > 1)", "ambient": 2}},
    ]
    result = solve({"end": 5}, tables={"boundary": ends})
    assert result.fluxes["xmax"] == pytest.approx(2, rel=1e-6)


MOVING = {"diffusion": "exp(sin(6*x*y))", "source": "exp(-50*((x - t)^2 + (y - 0.5)^2))"}
GROWING = {"diffusion": "1 + u^2", "source": 10}
SPINNING = {"diffusion": 0.01, "velocity": ["0.5 - y", "x - 0.5"], "source": "x"}


@pytest.mark.parametrize("equation", [MOVING, GROWING, SPINNING])
def test_forecasts_and_transforms_save_work_and_leave_the_answer(equation, monkeypatch):
    monkeypatch.setattr(prices, "MOST_FILL", 0)
    case = {"time": {"end": 0.3, "steps": 30}, "axes": "xy", "cells": 80, "degree": 1} | equation
    fast = solve(**case)
    monkeypatch.setattr(evolution.Forecast, "learn", lambda *_: None)
    unaided, plain = solve(**case), solve(**case, tables={"solver": PLAIN})
    assert fast.solver.iterations < 0.8 * unaided.solver.iterations
    wanted = plain.u.spline.coefficients
    np.testing.assert_allclose(fast.u.spline.coefficients, wanted, atol=1e-7 * wanted.max())


def test_factors_take_over_from_iterations_that_have_cost_as_much():
    case = {"time": {"end": 0.3, "steps": 40}, "axes": "xy", "cells": 48, "degree": 5} | MOVING
    fast, plain = solve(**case), solve(**case, tables={"solver": PLAIN})
    assert fast.solver.reason == "the solves are many"
    assert fast.u(0.3, 0.5) == pytest.approx(plain.u(0.3, 0.5), rel=1e-8)


STEEP = [0, 0.2, 0.4, 0.49, 0.4999, 0.499999, 0.5, 0.500001, 0.5001, 0.51, 0.6, 0.8, 1]


@pytest.mark.parametrize(
    ("axes", "grid", "diffusion"),
    [
        ("xyz", {"cells": 4}, "1 + x*y*z"),
        ("xy", {"knots": dict.fromkeys("xy", STEEP)}, "where(x < 0.5 and y < 0.5, 100, 1)"),
    ],
)
def test_a_reduced_basis_serves_high_degrees_and_steep_grading(axes, grid, diffusion, monkeypatch):
    """The first loses orthogonality if it can, and the second the low eigenvalues."""
    monkeypatch.setattr(transient, "REDUCED_ENTRIES", 0)
    tables, time = {"grid": grid | {"degree": 5}}, {"end": 0.1, "steps": 200}
    fast, plain = (
        solve(time, axes=axes, tables=tables | more, diffusion=diffusion, source=1)
        for more in ({}, {"solver": PLAIN})
    )
    assert "krylov" in fast.solver.method
    assert fast.u.integral() == pytest.approx(plain.u.integral(), rel=1e-7)


def test_a_forecast_keeps_long_steps_on_the_same_root(monkeypatch):
    """Each stage of this forced double well has up to three roots at a point."""
    case = {"value": None, "diffusion": 1e-2, "source": "10*(u - u^3) + 8*x*sin(9*t)"}
    fast = solve({"end": 10, "steps": 25}, **case).u.spline.coefficients
    monkeypatch.setattr(evolution.Forecast, "learn", lambda *_: None)
    slow = solve({"end": 10, "steps": 25}, **case).u.spline.coefficients
    np.testing.assert_allclose(fast, slow, atol=1e-6)
