import numpy as np
import pytest

import fem_relu
from fem_relu import InputError

SQUARE = {"box": {"x": [0, 1], "y": [0, 1]}}
BEAM = {"box": {"x": [0, 1]}}


def solve(domain, cells, degree, supports, more=None, **equation):
    if "exact" in equation:
        equation["source"] = "manufactured"
    if isinstance(supports, dict):
        supports = [{"on": on, "support": kind} for kind, on in supports.items()]
    problem = {
        "domain": domain,
        "grid": {"cells": cells, "degree": degree},
        "equation": {"type": "plate", "poisson": 0.3, "source": 1, **equation},
        "boundary": supports,
    }
    return fem_relu.solve(problem, more)


@pytest.mark.parametrize(("degree", "wanted"), [(2, [2, 2]), (3, [4, 3]), (4, [5, 4])])
def test_orders_with_a_varying_rigidity(degree, wanted):
    data = {"exact": "(sin(pi*x)*sin(pi*y))^2", "rigidity": "1 + x*y"}
    coarse, fine = (solve(SQUARE, n, degree, {"clamped": "all"}, **data).errors for n in (16, 32))
    found = [np.log2(coarse[norm] / fine[norm]) for norm in ("l2", "h1")]
    assert found == pytest.approx(wanted, abs=0.3)


def test_navier_series_for_a_simply_supported_square():
    m, n = np.meshgrid(*[np.arange(1, 800, 2)] * 2)
    terms = 16 * (-1) ** ((m + n) // 2 - 1) / (np.pi**6 * m * n * (m**2 + n**2) ** 2)
    result = solve(SQUARE, 24, 4, {"simple": "all"})
    assert result.u(0.5, 0.5) == pytest.approx(terms.sum(), rel=1e-7)
    moment = (terms * np.pi**2 * (m**2 + 0.3 * n**2)).sum()
    assert result.field("mxx")(0.5, 0.5) == pytest.approx(moment, rel=1e-5)
    force = {"point_source": [{"at": [0.5, 0.5], "strength": 1}]}
    pushed = solve(SQUARE, 32, 3, {"simple": "all"}, force, source=0).u(0.5, 0.5)
    assert pushed == pytest.approx((4 / (np.pi**4 * (m**2 + n**2) ** 2)).sum(), rel=1e-3)


def test_free_edges_match_levy():
    result = solve(SQUARE, 16, 4, {"simple": ["xmin", "xmax"]})
    assert result.u(0.5, [0.5, 0]) == pytest.approx([0.01309, 0.01501], abs=1e-5)
    assert result.field("myy")(0.5, 0) == pytest.approx(0, abs=1e-5)


def test_a_force_on_the_free_corner_twists_the_plate_uniformly():
    force = {"point_source": [{"at": [1, 1], "strength": 1}]}
    result = solve(SQUARE, 3, 2, {"simple": ["xmin", "ymin"]}, force, source=0)
    assert result.u(1, 1) == pytest.approx(1 / 1.4)
    assert result.field("mxy")(0.2, 0.7) == pytest.approx(-0.5)


def test_a_stepped_cantilever_is_exact_with_cubics():
    boundary = [{"on": "xmin", "support": "clamped"}, {"on": "xmax", "traction": 1}]
    result = solve(BEAM, 3, 3, boundary, source=0, rigidity="where(x < 0.4, 2, 1)")
    assert result.u(1) == pytest.approx((1 + 0.6**3) / 6)
    assert [result.field(name)(0.1) for name in ("mxx", "qx")] == pytest.approx([-0.9, 1])


@pytest.mark.parametrize(("support", "centre"), [("clamped", 1 / 64), ("simple", 5.3 / 1.3 / 64)])
def test_a_disc_by_its_radius_and_by_a_map(support, centre):
    radial = solve({"box": {"r": [0, 1]}, "coordinates": "cylindrical"}, 2, 4, {support: "rmax"})
    assert radial.u(0) == pytest.approx(centre)
    assert radial.field("mhoop")(0) == pytest.approx(radial.field("mrr")(0))
    polar = {
        "box": {"s": [0, 1], "a": [0, "2*pi"]},
        "periodic": ["a"],
        "map": {"x": "s*cos(a)", "y": "s*sin(a)"},
    }
    assert solve(polar, [4, 8], 4, {support: "all"}).u(0, 0) == pytest.approx(centre)


@pytest.mark.parametrize("support", ["clamped", "simple"])
@pytest.mark.parametrize("degree", [2, 3])
def test_a_cut_edge_is_supported_like_a_side(support, degree):
    cut = {"box": {"x": [-0.5, 1.5], "y": [0, 1.25]}, "keep": "0 < x < 1 and y < 1"}
    one, other = (
        solve(cut, [16, 10], degree, {support: "all"}),
        solve(SQUARE, 8, degree, {support: "all"}),
    )
    assert one.u(0.3, 0.6) == pytest.approx(other.u(0.3, 0.6), rel=1e-6)


def test_a_clamp_holds_right_up_to_an_inner_corner():
    domain = {"box": {"x": [-1, 1], "y": [-1, 1]}, "keep": "x < 0 or y < 0"}
    u, edge = solve(domain, 8, 3, {"clamped": "all"}).u, np.linspace(0, 1, 41)
    assert np.abs([u(edge, 0), u.derivative("y")(edge, 0)]).max() < 1e-8 * u.max()


def test_a_plate_that_can_tilt_needs_balanced_loads():
    for supports in ({}, {"simple": "xmin"}):
        with pytest.raises(InputError, match="free to move or tilt"):
            solve(SQUARE, 4, 2, supports)
    result = solve(SQUARE, 16, 4, {}, source="cos(2*pi*x)", poisson=0)
    x = np.linspace(0, 1, 5)
    wanted = (np.cos(2 * np.pi * x) + 2 * np.pi**2 * (x**2 - x + 1 / 6)) / (2 * np.pi) ** 4
    assert result.u(x, 0.3) == pytest.approx(wanted, rel=1e-5)


def test_a_foundation_carries_a_free_plate():
    assert solve(SQUARE, 2, 2, {}, source="3 - 2*u").u(0.1, 0.9) == pytest.approx(1.5)


@pytest.mark.parametrize(
    "supports", [{"clamped": "all"}, {"clamped": "xmin"}, {"simple": ["xmin", "ymin"]}]
)
def test_iterations_do_not_grow_with_the_grid(supports):
    more = {"solver.method": "fast-diagonalisation"}
    coarse, fine = (solve(SQUARE, n, 3, supports, more).solver.iterations for n in (24, 96))
    assert fine <= min(coarse + 8, 40)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid.degree": 1}, "needs continuous slopes"),
        ({"domain.box.z": [0, 1]}, "a plate has two axes"),
        ({"domain.map": {"p": "x", "q": "y + abs(x - 0.5)"}}, "cannot kink"),
        ({"domain.keep": "hypot(x, y) < 1", "grid.cells": 8}, "would act as a clamp"),
        ({"equation.rigidity": 0}, "equation.rigidity: must be positive"),
        ({"equation.poisson": 1}, "equation.poisson"),
        ({"equation.young": 1}, "equation.young: has no effect"),
        ({"boundary": [{"on": "all", "pressure": 1}]}, "use support"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        solve(SQUARE, 2, 2, {"simple": "all"}, changes)
