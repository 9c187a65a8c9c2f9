"""The quick ways to norms and probes, each against the plain one."""

import numpy as np
import pytest

from fem_relu import Field, InputError, Spline
from fem_relu.assembly import distances, inversion
from fem_relu.assembly.field import norms
from fem_relu.forms import Domain, Mesh

POLAR = {"x": "r*cos(a)", "y": "r*sin(a)"}
GRIDS = [([150, 120], 1), ([130, 130], 2), ([36, 30, 33], 1)]


def interpolant(formula, cells, degree, periodic=()):
    box = dict(zip("xyz", [(0, 1), (1, 3), (-1, 0)][: len(cells)], strict=False))
    mesh = Mesh.over(Domain(box, periodic=periodic), cells, degree)
    exact = Field(mesh, formula)
    return mesh, Spline.interpolating(mesh.space, exact), exact.expression


def by_points(monkeypatch, mesh, components):
    monkeypatch.setattr(distances, "WORTHWHILE_SIZE", np.inf)
    return norms(mesh, components, ["l2", "h1"])


@pytest.mark.parametrize(("cells", "degree"), GRIDS)
@pytest.mark.parametrize("formula", ["300 + sin(3*x + y)*exp(y)", "sin(3*x*y)", "1/(2 + x + y)"])
def test_norms_by_axes_equal_those_by_points(formula, cells, degree, monkeypatch):
    mesh, spline, exact = interpolant(formula + " + x*z^3" * (len(cells) == 3), cells, degree)
    quick = distances.distances(mesh, spline, exact)
    assert quick == pytest.approx(by_points(monkeypatch, mesh, [spline - exact]), rel=1e-3)


def test_the_norms_of_a_vector_on_a_periodic_axis(monkeypatch):
    mesh, spline, exact = interpolant("exp(y*sin(2*pi*x)/3)", [150, 120], 1, ["x"])
    assert distances.distances(mesh, spline, exact)
    components = [spline - exact, Spline(mesh.space, 1e-3 * spline.coefficients)]
    quick = norms(mesh, components, ["l2", "h1"])
    assert quick == pytest.approx(by_points(monkeypatch, mesh, components), rel=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        "abs(x - y/3)",
        "sqrt(x + y - 1)",
        "sin(x*y) + exp(-(hypot(x - 0.5, y - 2)/0.003)^2)",
        "log(x - y)",
    ],
)
def test_no_series_stands_in_for_a_function_that_it_misses(formula):
    mesh, spline, _ = interpolant("sin(x*y)", [150, 120], 1)
    assert distances.distances(mesh, spline, mesh.domain.formula(formula)) is None


def test_an_exact_solution_that_needs_a_time_says_so():
    mesh, spline, _ = interpolant("x", [150, 120], 1)
    with pytest.raises(InputError, match="'t' has no value"):
        Field(mesh, spline).error("x*t")


@pytest.mark.parametrize(
    "domain",
    [
        Domain({"r": (0, 2), "a": (0, 2 * np.pi)}, map=POLAR, periodic=["a"]),
        Domain({"r": (1, 2), "a": (0, 6.25)}, map=POLAR),
        Domain({"s": (-7, 1), "a": (0, 5)}, map={"x": "exp(s)*cos(a)", "y": "exp(s)*sin(a)"}),
    ],
    ids=["disc", "slit ring", "graded wedge"],
)
def test_starts_from_a_table_find_what_the_tree_does(domain, monkeypatch):
    random, mesh = np.random.default_rng(0), Mesh.over(domain, 4)
    points = random.uniform(-3, 3, (2, 5000)) * 10 ** random.uniform(-3, 0.5, 5000)
    points[0, :2] = np.nan, np.inf
    radius = Field(mesh, "hypot(x, y) + x")
    plain = radius(*points, outside=np.nan)
    monkeypatch.setattr(inversion, "BUCKETS", 1000)
    np.testing.assert_allclose(radius(*points, outside=np.nan), plain, atol=1e-12)
    assert 0.02 < np.isnan(plain).mean() < 0.98


def test_a_probe_reaches_the_end_of_a_map_that_is_steep_there():
    domain = Domain({"s": (0, 1), "b": (0, 1)}, map={"x": "(s + 1e-6)^0.25", "y": "b"})
    assert Field(Mesh.over(domain, 2), "x + y")(0.05, 0.5) == pytest.approx(0.55)
