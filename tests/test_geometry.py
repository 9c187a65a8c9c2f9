"""Cut, mapped and radial domains: orders, collapsed points, probes and fluxes."""

from math import log, pi

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fem_relu
from fem_relu import InputError
from fem_relu.assembly.domain import Domain
from fem_relu.expressions import evaluate

POLAR = {"x": "r*cos(a)", "y": "r*sin(a)"}
SQUARE = {"x": [-1, 1], "y": [-1, 1]}
MAPPED = {
    "disc": {"box": {"r": [0, 1], "a": [0, 2 * pi]}, "periodic": ["a"], "map": POLAR},
    "annulus": {"box": {"r": [0.5, 1], "a": [0, 2 * pi]}, "periodic": ["a"], "map": POLAR},
    "slit": {"box": {"r": [0, 1], "a": [0, 2 * pi]}, "map": POLAR},
    "triangle": {"box": {"s": [0, 1], "q": [0, 1]}, "map": {"x": "s*(1 - q)", "y": "q - 1"}},
    "trapezoid": {"box": {"q": [0, 1], "s": [0, 1]}, "map": {"x": "s*(2 - q)", "y": "q"}},
    "twisted": {
        "box": {"s": [-1, 1], "q": [-1, 1], "z": [0, 1]},
        "map": {"x": "s*cos(z) - q*sin(z)", "y": "s*sin(z) + q*cos(z)"},
    },
    "ball": {
        "box": {"r": [0, 1], "b": [0, pi], "a": [0, 2 * pi]},
        "periodic": ["a"],
        "map": {"x": "r*cos(a)*sin(b)", "y": "r*sin(a)*sin(b)", "z": "r*cos(b)"},
    },
}
SLOT = {"box": SQUARE, "keep": "not (abs(x - 0.1) < 0.23 and y > -0.37)"}
CYLINDER = {"box": {"r": [0, 1], "z": [0, 1]}, "coordinates": "cylindrical"}
SPHERE = {"box": {"r": [0, 1]}, "coordinates": "spherical"}
EXACT = "exp(x)*cos(y + 0.5) + x*y^2"


def manufactured(domain, cells, degree, exact=EXACT):
    return fem_relu.solve(
        {
            "domain": domain,
            "grid": {"cells": cells, "degree": degree},
            "equation": {"exact": exact, "source": "manufactured"},
            "boundary": [{"on": "all", "value": "exact"}],
        }
    )


def order(domain, cells, degree, exact=EXACT):
    coarse, fine = (manufactured(domain, n, degree, exact).u for n in (cells, 2 * cells))
    return log(coarse.error(exact) / fine.error(exact), 2)


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("name", ["disc", "annulus", "triangle", "trapezoid", "twisted"])
def test_maps_keep_the_order(name, degree):
    assert order(MAPPED[name], 5 if name == "twisted" else 16, degree) > degree + 0.85


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_cuts_along_the_axes_and_radial_coordinates_keep_the_order(degree):
    assert order(SLOT, 24, degree) > degree + 0.8
    assert order(CYLINDER, 8, degree, "cos(2*r)*exp(z)") > degree + 0.85
    assert order(SPHERE, 16, degree, "cos(2*r)") > degree + 0.85


@pytest.mark.parametrize("name", ["disc", "slit", "triangle", "ball"])
def test_a_collapsed_point_has_one_value_and_one_gradient(name):
    result = manufactured(MAPPED[name], 10 if name == "ball" else 24, 3)
    centre = np.zeros(result.mesh.space.dimension)
    ring = centre[:, None].repeat(5, 1)
    ring[:2] = 1e-13 * np.array([np.cos(a := np.linspace(-1.5, -0.9, 5)), np.sin(a)])
    if name == "triangle":
        ring[0] /= 2
    slope, _ = result.u.gradient()[:2]
    assert np.ptp(result.u(*ring)) < 1e-11
    assert np.ptp(slope(*ring)) < 1e-11
    assert result.u(*centre) == pytest.approx(np.cos(0.5), abs=1e-6)
    gradient = [part(*centre) for part in result.u.gradient()[:2]]
    assert gradient == pytest.approx(
        [np.cos(0.5), -np.sin(0.5)], abs=1e-3 if name == "ball" else 1e-4
    )
    error = result.field("abs(diff(u - exact, x))").max()
    assert error < (0.2 if name == "ball" else 0.01)


def test_a_true_jump_at_the_tip_of_a_wedge_is_left_alone():
    result = fem_relu.solve(
        {
            "domain": {"box": {"r": [0, 1], "a": [0, 1]}, "map": POLAR},
            "grid": {"cells": 4, "degree": 2},
            "boundary": [{"on": "amin", "value": 0}, {"on": "amax", "value": 1}],
        }
    )
    assert result.u(0.01 * np.cos(0.3), 0.01 * np.sin(0.3)) == pytest.approx(0.3)


def test_a_quotient_by_r_has_its_limit_on_the_axis():
    result = manufactured(CYLINDER, 4, 2, "300 + r^2*z")
    assert result.field("diff(u, r)/r")(0, 0.5) == pytest.approx(1, rel=1e-5)
    assert result.field("diff(u, r)/r").max() == pytest.approx(2, rel=1e-3)
    assert np.isnan(result.field("u/r")(0, 0.5))


@pytest.mark.parametrize("name", MAPPED)
@settings(max_examples=5, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**16))
def test_every_point_of_a_mapped_domain_is_found(name, seed):
    """Most points crowd against the sides, seams and slits."""
    domain = DOMAINS[name]
    shares = np.random.default_rng(seed).beta(0.15, 0.15, (domain.dimension, 500))
    places = {
        n: a + (b - a) * s for (n, (a, b)), s in zip(domain.bounds.items(), shares, strict=True)
    }
    targets = np.array([evaluate(x, places) for x in domain.physical.values()])
    found, inside = domain.map.to_box(targets)
    assert inside.all()
    again = [
        evaluate(x, dict(zip(domain.names, found, strict=True))) for x in domain.physical.values()
    ]
    assert np.abs(again - targets).max() < 4e-9


DOMAINS = {name: Domain(**table) for name, table in MAPPED.items()}


def test_probes_tell_the_two_lips_of_a_slit_apart_and_the_outside_from_the_inside():
    (_, angles), _ = DOMAINS["slit"].map.to_box([np.array(0.5), np.array([1e-7, -1e-7])])
    assert angles == pytest.approx([0, 2 * pi], abs=1e-6)
    radii = np.array([0, 0.5 - 1e-6, 0.5, 1, 1 + 1e-6, 9, np.nan])
    inside = DOMAINS["annulus"].map.to_box([0.6 * radii, -0.8 * radii])[1]
    assert inside.tolist() == [False, False, True, True, False, False, False]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e6])
@pytest.mark.parametrize(
    ("turn", "periodic", "pitch"),
    [(6.3, [], 0), (3 * pi, [], 0), (4 * pi, ["a"], 0), (14, [], 0.1)],
)
def test_a_map_that_overlaps_itself_is_refused(turn, periodic, pitch, scale):
    spiral = {"x": f"{scale}*(r + {pitch}*a)*cos(a)", "y": f"{scale}*(r + {pitch}*a)*sin(a)"}
    with pytest.raises(InputError, match=r"domain\.map: the map folds over itself"):
        Domain({"r": [1, 2], "a": [0, turn]}, periodic=periodic, map=spiral)


def test_a_map_that_changes_direction_is_refused():
    with pytest.raises(InputError, match="Jacobian changes sign"):
        Domain({"s": [-1, 1], "q": [0, 1]}, map={"x": "s^2", "y": "q"})


def test_maps_that_only_touch_themselves_are_accepted():
    Domain({"r": [0, 1], "a": [0, 6.2832]}, map=POLAR)
    Domain({"r": [0, 1], "a": [0, 2 * pi]}, map={"x": "r^5*cos(a)", "y": "r^5*sin(a)"})
    Domain({"r": [1, 2], "a": [0, 20]}, map={"x": "(r + a/6)*cos(a)", "y": "(r + a/6)*sin(a)"})
    Domain({"r": [1, 2], "a": [0, 20], "s": [0, 1]}, map={**POLAR, "z": "s + a/5"})


@pytest.mark.parametrize(
    ("domain", "held"),
    [
        (MAPPED["slit"], ["amin", "rmax"]),
        (MAPPED["triangle"], ["smin", "qmin"]),
        (MAPPED["twisted"], ["smin", "zmax"]),
        (SLOT, ["cut", "ymax"]),
        ({"box": SQUARE, "keep": "hypot(x, y) > 0.5"}, ["xmin", "ymin"]),
        (CYLINDER, ["rmax", "zmin"]),
    ],
)
def test_fluxes_balance_the_source(domain, held):
    result = fem_relu.solve(
        {
            "domain": domain,
            "grid": {"cells": 6, "degree": 2},
            "equation": {"source": 3, "reaction": 2},
            "boundary": [{"on": "all", "robin": {"h": 2, "ambient": 1}}, {"on": held, "value": 0}],
        }
    )
    source = result.field("3 - 2*u").integral()
    # What is left is the quadrature error of area elements that are no polynomials.
    assert sum(result.fluxes.values()) == pytest.approx(-source, rel=1e-6)


def cut(keep, cells, boundary, **report):
    problem = {"domain": {"box": SQUARE, "keep": keep}, "grid": {"cells": cells}, "report": report}
    return fem_relu.solve(problem | {"equation": {"source": 1}, "boundary": [boundary]})


def test_only_a_curved_cut_is_called_a_staircase():
    def is_noted(keep):
        return any("staircase" in note for note in cut(keep, 8, {"on": "all", "value": 0}).notes)

    assert is_noted("x^2 + y^2 < 0.8")
    assert is_noted("y < x/2")
    assert not is_noted(SLOT["keep"])
    assert not is_noted("max(abs(x), abs(y)) > 0.3")


@pytest.mark.parametrize(
    ("keep", "length"),
    [
        ("x^2 + y^2 < 0.81", 1.8 * pi),
        ("not hypot(x, y) < 0.5", pi),
        ("x^2 + y^2 < 0.81 and y > 0", 0.9 * pi + 1.8),
        ("y < x/2 or x > 0", 1.25**0.5 + 1),
    ],
)
def test_a_staircase_has_the_area_of_the_true_cut(keep, length):
    result = cut(keep, 128, {"on": "all", "value": 0}, length={"integral": 1, "on": "cut"})
    assert result.report["length"] == pytest.approx(length, rel=0.01)


def test_a_robin_condition_on_a_staircase_converges_to_the_true_answer():
    """On a disc of radius R, u(0) = R^2 / 4 + R / (2 h). The steps' own area would give 0.56."""
    result = cut("x^2 + y^2 < 0.81", 128, {"on": "cut", "robin": {"h": 1}})
    assert result.u(0, 0) == pytest.approx(0.81 / 4 + 0.45, rel=3e-3)
