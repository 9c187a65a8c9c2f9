import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem_relu
from fem_relu import InputError, SolveError
from fem_relu.solvers.inverses import low_modes

EXACT = {1: "exp(x)*sin(3*x)", 2: "exp(x*y)*sin(2*x + y)", 3: "exp(x*y)*sin(x + y + 2*z)"}
HELD = [{"on": "all", "value": "exact"}]
ZERO = [{"on": "all", "value": 0}]


def solve(dimension, cells, degree, boundary=HELD, report=None, more=None, **equation):
    if "exact" in equation:
        equation.setdefault("source", "manufactured")
    problem = {
        "domain": {"box": {name: [0, 1] for name in "xyzw"[:dimension]}},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "boundary": boundary,
        "report": report or {},
    }
    return fem_relu.solve(problem, more)


def orders(dimension, cells, degree, **options):
    coarse, fine = (solve(dimension, n, degree, **options).errors for n in (cells, 2 * cells))
    return [np.log2(coarse[norm] / fine[norm]) for norm in ("l2", "h1")]


@pytest.mark.parametrize(
    ("dimension", "cells", "degree"),
    [(1, 16, k) for k in range(1, 6)] + [(2, 12, k) for k in range(1, 6)] + [(3, 6, 1), (3, 6, 2)],
)
def test_orders_with_varying_coefficients_and_boundary_values(dimension, cells, degree):
    data = {"diffusion": f"2 + sin({'*'.join('xyz'[:dimension])})", "reaction": "x - 3"}
    found = orders(dimension, cells, degree, exact=EXACT[dimension], **data)
    assert found == pytest.approx([degree + 1, degree], abs=0.3)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_orders_with_every_kind_of_condition(degree):
    boundary = [
        {"on": "xmin", "value": "exact"},
        {"on": "ymin", "where": "x < 1/3", "value": "exact"},
        {"on": "ymin", "flux": "-diff(exact, y)"},
        {"on": "xmax", "flux": "diff(exact, x)"},
        {"on": "ymax", "robin": {"h": "1 + x", "ambient": "exact + diff(exact, y)/(1 + x)"}},
    ]
    found = orders(2, 12, degree, exact=EXACT[2], boundary=boundary)
    assert found == pytest.approx([degree + 1, degree], abs=0.25)


@pytest.mark.parametrize("degree", [1, 2, 3, 4])
def test_stabilised_convection_keeps_the_order(degree):
    data = {"exact": EXACT[2], "diffusion": 1e-6, "velocity": ["1 + y", "1 - x/2"]}
    assert "stabilised" in solve(2, 12, degree, **data).notes[0]
    assert orders(2, 12, degree, **data)[0] > degree + 0.75


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_an_unresolved_layer_does_not_pollute_upstream(degree):
    boundary = [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}]
    result = solve(2, [20, 50], degree, boundary, diffusion=1e-5, velocity=[1, 0])
    assert np.abs(result.u(np.linspace(0, 0.5, 50), 0.3)).max() < 1e-3
    assert result.u.min() > -0.01


@pytest.mark.parametrize("degree", range(1, 11))
def test_polynomials_in_the_space_come_back_exactly(degree):
    result = solve(
        2, [3, 2], degree, exact=f"(x - 0.3)^{degree}*(1 + y^{degree})", reaction="1 + x"
    )
    assert result.errors["max"] < 1e-11


@pytest.mark.parametrize(("dimension", "cells"), [(1, 64), (2, 40), (2, 200), (3, 14)])
def test_indefinite_reaction(dimension, cells):
    reaction = "-100" if cells < 100 else "-100*(1 + sin(x*y)/4)"
    result = solve(dimension, cells, 2, exact=EXACT[dimension], reaction=reaction)
    assert result.errors["l2"] < 0.3 / cells**3


@pytest.mark.parametrize("degree", [1, 3])
@pytest.mark.parametrize("cells", [7, 150])
def test_fluxes_balance_the_sources(degree, cells):
    boundary = [
        {"on": ["xmin", "ymin"], "value": "x + y^2"},
        {"on": "xmax", "where": "0.2 < y < 0.7", "flux": 3},
        {"on": "ymax", "robin": {"h": 2, "ambient": "x"}},
    ]
    report = {"all": {"flux": "all"}, "part": {"flux": "xmax"}, "spent": {"integral": "2*u"}}
    sources = {"point_source": [{"at": [0.31, 0.62], "strength": 4}]}
    data = {"diffusion": "exp(x*y)", "reaction": 2, "source": "6*x"}
    found = solve(2, cells, degree, boundary, report, sources, **data).report
    assert found["part"] == pytest.approx(1.5)
    assert found["all"] + 3 + 4 == pytest.approx(found["spent"], abs=1e-7)


def test_sides_that_share_a_corner_each_get_their_own_flux():
    result = solve(2, [3, 5], 2, exact="x^2 + 3*y + x*y")
    assert result.fluxes == pytest.approx({"xmin": -0.5, "xmax": 2.5, "ymin": -3.5, "ymax": 3.5})


@pytest.mark.parametrize("degree", [1, 2, 4])
def test_a_jump_breaks_the_basis(degree):
    boundary = [{"on": "ymin", "value": 0}, {"on": "ymax", "value": 1}]
    result = solve(2, 4, degree, boundary, diffusion="where(abs(y - 0.4) < 0.001, 0.002, 1)")
    assert result.fluxes["ymax"] == pytest.approx(1 / 1.998, rel=1e-10)


def test_a_corner_between_two_values_takes_their_mean():
    boundary = [{"on": "all", "value": 0}, {"on": "ymax", "value": "where(x < 0.3, 1, 3)"}]
    u = solve(2, 8, 3, boundary).u
    assert u([0, 0.1, 0.3, 0.5, 1], 1) == pytest.approx([0.5, 1, 2, 3, 1.5])


@pytest.mark.parametrize("method", ["auto", "banded", "sparse", "fast-diagonalisation", "qp"])
@pytest.mark.parametrize("diffusion", [1, "exp(x*y)"])
def test_an_insulated_problem_has_mean_zero(method, diffusion):
    data = {"exact": "cos(pi*x)*cos(2*pi*y)", "diffusion": diffusion}
    result = solve(2, 16, 3, [], more={"solver.method": method}, **data)
    assert abs(result.u.integral()) < 1e-13
    assert result.errors["l2"] < 3e-5


def test_an_insulated_problem_with_convection():
    data = {"exact": "cos(pi*x)*cos(pi*y)", "velocity": [2, "x"]}
    assert solve(2, 16, 3, [], **data).errors["l2"] < 1e-5
    with pytest.raises(InputError, match="source"):
        solve(2, 16, 3, [], source="x - 0.5", velocity=[2, 0])


@pytest.mark.parametrize(
    "source", ["exp(x*y) - 1.3179021514544038", "cos(8*pi*x)", "abs(x - y) - 1/3"]
)
def test_quadrature_error_is_not_taken_for_imbalance(source):
    assert abs(solve(2, 4, 1, [], source=source).u.integral()) < 1e-14


def test_a_small_imbalance_is_refused():
    with pytest.raises(InputError, match="source"):
        solve(2, 8, 1, [{"on": "xmin", "flux": -0.9999}], source=1)


@pytest.mark.parametrize("kind", ["value", "robin"])
def test_a_ripple_on_an_offset_keeps_its_digits(kind):
    def ripple(offset):
        level = {"value": offset} if kind == "value" else {"robin": {"h": 5, "ambient": offset}}
        result = solve(2, 200, 1, [{"on": "all", **level}], diffusion="exp(x*y)", source=1e-3)
        return result.u(0.4, 0.5) - offset

    assert ripple(300) == pytest.approx(ripple(0), rel=1e-5)


METHODS = ["auto", "banded", "sparse", "fast-diagonalisation", "multigrid", "qp"]


@st.composite
def problems(draw):
    """A random problem, as a function of the scale of its axes and their order and direction."""
    dimension, degree = draw(st.integers(2, 3)), draw(st.integers(1, 3))
    cells = draw(st.lists(st.integers(2, 6), min_size=dimension, max_size=dimension))
    kinds = draw(st.lists(st.sampled_from("vfr-"), min_size=2 * dimension, max_size=2 * dimension))
    diffusion = draw(st.sampled_from(["1", "1 + {0}", "exp({0}*{1})", "where({0} < 0.3, 1, 50)"]))
    reaction, drift = draw(st.sampled_from([0, 2])), draw(st.sampled_from([0, 0, 40]))

    def build(length=1.0, unit=1.0, order=range(dimension), mirrored=False):
        names = "abc"[:dimension]
        places = [f"({'1 - ' * (mirrored and name == 'a')}{name}/{length})" for name in names]
        boundary = []
        for index, kind in enumerate(["v", *kinds[1:]]):
            side = ["min", "max"][(index % 2) ^ (mirrored and index < 2)]
            datum = f"sin({places[0]} + 2*{places[1]})"
            entry = {
                "v": {"value": datum},
                "f": {"flux": f"{unit / length}*{datum}"},
                "r": {"robin": {"h": unit / length, "ambient": datum}},
            }
            boundary += [{"on": names[index // 2] + side, **entry[kind]}] if kind != "-" else []
        speeds = [drift * unit / length * (-1 if mirrored and i == 0 else 1) for i in order]
        problem = {
            "domain": {"box": {names[i]: [0, length] for i in order}},
            "grid": {"cells": [cells[i] for i in order], "degree": degree},
            "equation": {
                "diffusion": f"{unit}*({diffusion.format(*places)})",
                "reaction": reaction * unit / length**2,
                "source": f"{unit / length**2}*cos({places[0]}*{places[1]})",
                **({"velocity": speeds} if drift else {}),
            },
            "boundary": boundary,
        }
        probe = [1 - 0.37 if mirrored else 0.37, 0.61, 0.2]
        return problem | {"report": {"probe": {"at": [length * probe[i] for i in order]}}}

    return build, dimension, bool(drift)


@given(problems(), st.sampled_from([1e-9, 1e6]), st.sampled_from([1e-20, 1e11]), st.randoms())
def test_units_order_and_mirroring_leave_the_answer_alone(drawn, length, unit, random):
    build, dimension, _ = drawn
    order = random.sample(range(dimension), dimension)
    expected = fem_relu.solve(build()).report["probe"]
    found = fem_relu.solve(build(length, unit, order, mirrored=True)).report["probe"]
    assert found == pytest.approx(expected, rel=1e-8)


@given(problems(), st.sampled_from(METHODS[1:]))
def test_the_solver_leaves_the_answer_alone(drawn, method):
    build, _, drifts = drawn
    method = "sparse" if drifts and method in ("qp", "multigrid") else method
    expected = fem_relu.solve(build()).report["probe"]
    found = fem_relu.solve(build(), {"solver.method": method}).report["probe"]
    assert found == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("cells", [[9, 7], [200, 5]])
@pytest.mark.parametrize("held", [["xmin", "xmax"], ["xmin"], ["xmax"], [], "periodic"])
def test_sine_transforms_equal_a_factorisation(cells, held):
    more = {"domain.periodic": ["x"]} if held == "periodic" else {}
    boundary = [{"on": ["ymin", *([] if more else held)], "value": "y"}]
    data = {"diffusion": [2, 3], "reaction": 1, "source": "exp(x*y)"}
    fast = solve(2, cells, 1, boundary, more=more, **data)
    slow = solve(2, cells, 1, boundary, more=more | {"solver.method": "banded"}, **data)
    assert (fast.solver.method, fast.solver.iterations) == ("sine-transform", 1)
    np.testing.assert_allclose(fast.u.spline.coefficients, slow.u.spline.coefficients, atol=1e-11)


@pytest.mark.parametrize(
    ("cells", "degree", "data"),
    [
        ([6, 7, 5], 3, {"diffusion": "(1 + x)*exp(y)"}),
        ([6, 7, 5], 2, {"reaction": "x^2 + sin(y) - 30"}),
        ([4, 700, 3], 2, {"diffusion": "where(y < 0.3, 1, 1e4)"}),
        ([9, 30, 3], 1, {"velocity": [0, 500, 0]}),
    ],
)
def test_separable_operators_are_inverted_directly(cells, degree, data):
    result = solve(3, cells, degree, ZERO, source="cos(x*y*z)", **data)
    assert result.solver.method == "fast-diagonalisation"
    assert result.solver.iterations <= 2


def test_fast_diagonalisation_survives_extreme_grading():
    knots = [0, *0.25 ** np.arange(15.0, -1, -1)]
    more = {"grid.cells": None, "grid.knots": {"x": knots, "y": knots}}
    result = solve(2, 1, 3, more=more, exact="x^3*y + y^2")
    assert result.solver.method == "fast-diagonalisation"
    assert result.errors["max"] < 1e-10


@pytest.mark.parametrize(
    ("dimension", "cells", "degree"), [(2, 200, 1), (2, 100, 3), (3, 24, 1), (3, 10, 6)]
)
def test_smooth_coefficients_take_few_iterations(dimension, cells, degree):
    diffusion = f"exp(2.3*sin(6*x + 3*y*{'xyz'[dimension - 1]})*cos(5*y - 2*x))"
    more = {"solver": {"method": "fast-diagonalisation", "tolerance": 1e-8}}
    assert (
        solve(
            dimension, cells, degree, ZERO, more=more, diffusion=diffusion, source=1
        ).solver.iterations
        <= 24
    )


def test_a_singular_problem_fails_loudly():
    cosine = np.cos(np.pi / 8)
    eigenvalue = 6 * 8**2 * (1 - cosine) / (2 + cosine)
    with pytest.raises(SolveError, match="singular"):
        solve(1, 8, 1, ZERO, reaction=-eigenvalue, source=1)


@pytest.mark.parametrize("name", ["paper-1d", "paper-2d"])
def test_the_papers_own_system_is_refined_to_full_accuracy(name):
    program, relu = (fem_relu.solve(name, {"solver.method": m}) for m in ("qp", "relu-qp"))
    np.testing.assert_allclose(
        relu.u.spline.coefficients, program.u.spline.coefficients, atol=1e-12
    )


def test_the_papers_own_system_is_refused_where_it_fails():
    for grid in ({"cells": 64}, {"cells": 12, "degree": 6}):
        with pytest.raises(InputError, match="relu-qp"):
            fem_relu.solve("paper-2d", {"solver.method": "relu-qp", "grid": grid})


def test_the_papers_numbers():
    assert fem_relu.solve("paper-2d").report["centre"] == pytest.approx(
        0.0738169659426845, abs=1e-13
    )
    assert fem_relu.solve("paper-1d").errors["l2"] == pytest.approx(0.01 / 120**0.5)
    series = fem_relu.solve("paper-2d").fields["exact"]
    assert series(0.5, 0.5) == pytest.approx(0.0736713532815, abs=1e-13)


def test_functions_and_arrays_may_stand_for_formulas():
    by_text = solve(2, 8, 2, ZERO, diffusion="where(x < 0.5, 1, 3)", source="x*y")
    by_python = solve(2, 8, 2, ZERO, diffusion=np.array([[1], [3]]), source=lambda x, y: x * y)
    assert by_python.u(0.3, 0.4) == pytest.approx(by_text.u(0.3, 0.4), rel=1e-12)


@pytest.mark.parametrize(("cells", "degree"), [(200_000, 1), (30_000, 4)])
def test_a_very_fine_axis_keeps_its_digits(cells, degree):
    assert solve(1, cells, degree, ZERO, source=1).u(0.5) == pytest.approx(0.125, abs=1e-11)


@pytest.mark.parametrize(
    ("source", "within"),
    [
        ("exp(-((x - 0.31)^2 + (y - 0.47)^2)/1e-5)/(pi*1e-5)", 1e-9),
        ("where(hypot(x - 0.5, y - 0.5) < 0.1, 100/pi, 0)", 3e-3),
    ],
)
def test_a_source_finer_than_the_grid_keeps_its_total(source, within):
    assert sum(solve(2, 8, 2, ZERO, source=source).fluxes.values()) == pytest.approx(-1, abs=within)


@pytest.mark.parametrize(
    ("degree", "boundary"), [(1, ZERO), (2, ZERO), (5, ZERO), (1, [{"on": "ymax", "value": 0}])]
)
def test_the_low_modes_cut_the_iterations_and_leave_the_answer(monkeypatch, degree, boundary):
    data = {"diffusion": "exp(2*sin(6*x + 3*y^2)*cos(5*y - 2*x))", "source": 1}
    data["more"] = {"solver.method": "fast-diagonalisation"}
    monkeypatch.setattr(low_modes, "WORTHWHILE_ENTRIES", np.inf)
    plain = solve(2, [120, 100], degree, boundary, **data)
    monkeypatch.setattr(low_modes, "WORTHWHILE_ENTRIES", 0)
    corrected = solve(2, [120, 100], degree, boundary, **data)
    assert corrected.solver.iterations <= 0.6 * plain.solver.iterations
    assert corrected.u(0.3, 0.4) == pytest.approx(plain.u(0.3, 0.4), rel=1e-8)


@pytest.mark.parametrize("diffusion", [1, "1 + 1e-12*sin(x*y)"])
def test_a_slender_body_keeps_its_flux(diffusion):
    boundary = [{"on": "xmin", "value": 0}, {"on": "xmax", "value": 1}]
    slender = {"domain.box": {"x": [0, 100], "y": [0, 1e-3]}}
    fluxes = solve(2, 100, 2, boundary, more=slender, diffusion=diffusion).fluxes
    assert [fluxes["xmin"], fluxes["xmax"]] == pytest.approx([-1e-5, 1e-5], rel=1e-6)


def test_data_that_jump_at_a_periodic_seam_keep_the_order():
    data = {"diffusion": "1 + x", "reaction": 1, "source": "x", "more": {"domain.periodic": "x"}}
    coarse, fine, finest = (solve(1, cells, 3, [], **data).u for cells in (8, 16, 128))
    assert np.log2(coarse.error(finest) / fine.error(finest)) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_the_largest_error_is_found_between_the_samples(degree):
    result = solve(2, [5, 4], degree, exact="sin(9*x*y + 4*x)*cos(7*y)")
    x = np.linspace(0, 1, 1501)
    sampled = np.abs(result.fields["error"](x[:, None], x)).max()
    assert result.errors["max"] == pytest.approx(sampled, rel=1e-3)


@pytest.mark.parametrize("method", ["auto", "multigrid"])
@pytest.mark.parametrize("h", [1e4, 1e7, 1e8, 1e9, 1e12, 1e20, 1e30])
def test_a_robin_condition_tends_to_a_held_value(h, method):
    sides = {"xmin": 0, "xmax": 3}
    boundary = [{"on": side, "robin": {"h": h, "ambient": u}} for side, u in sides.items()]
    result = solve(2, 96, 1, boundary, more={"solver.method": method}, diffusion=2)
    flux = 3 / (1 / 2 + 2 / h)
    assert [result.fluxes["xmax"], -result.fluxes["xmin"]] == pytest.approx([flux] * 2, rel=1e-7)
    assert result.u(0.25, 0.3) == pytest.approx(flux * (1 / h + 0.125), rel=1e-7)


def test_an_h_that_crosses_the_limit_smoothly():
    held = [{"on": "xmin", "value": 0}, {"on": "xmax", "value": "1 + y"}]
    robin = {"on": "xmax", "robin": {"h": "1e7*exp(20*y)", "ambient": "1 + y"}}
    one, other = (solve(2, 16, 1, own).fluxes for own in (held, [held[0], robin]))
    assert other["xmax"] == pytest.approx(-other["xmin"], rel=1e-6)
    assert one == pytest.approx(other, rel=1e-5)


@pytest.mark.parametrize("h", ["1e5", "1e5*(1 + abs(y - 0.3))"])
def test_the_flux_of_a_large_h_balances_on_a_coarse_grid(h):
    robin = {"on": "xmax", "robin": {"h": h, "ambient": "exp(-900*(y - 0.4)^2)"}}
    fluxes = solve(2, 6, 1, [{"on": "xmin", "value": 0}, robin]).fluxes
    assert fluxes["xmax"] == pytest.approx(-fluxes["xmin"], rel=1e-8)


@pytest.mark.parametrize("diffusion", ["1 + x*y", "1 + u^2"])
def test_a_penalty_on_part_of_a_side_holds_that_part(diffusion):
    penalty = [{"on": "xmax", "robin": {"h": "where(y < 0.5, 1e20, 3)", "ambient": 1}}]
    held = [
        {"on": "xmax", "robin": {"h": 3, "ambient": 1}},
        {"on": "xmax", "where": "y < 0.5", "value": 1},
    ]
    one, other = (
        solve(2, 16, 2, [{"on": "xmin", "value": 0}, *own], diffusion=diffusion).fluxes
        for own in (penalty, held)
    )
    assert one == pytest.approx(other, rel=1e-9)


@pytest.mark.parametrize("method", ["auto", "multigrid"])
@pytest.mark.parametrize("penalty", [1e14, 1e20])
def test_a_reaction_as_a_penalty_does_not_drown_the_rest(penalty, method):
    ends = f"{penalty}*(abs(x - 0.5) > 0.25)"
    data = {"reaction": ends, "source": f"{ends}*(x > 0.5)", "diffusion": "1 + y"}
    result = solve(2, 96, 1, [], more={"solver.method": method}, **data)
    assert result.u(0.375, 0.3) == pytest.approx(0.25, abs=1e-7)
