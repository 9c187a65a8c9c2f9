import numpy as np
import onnx
import onnxruntime
import pytest

from fem_relu.basis import Axis, ReluBasis, Space, Spline
from fem_relu.errors import InputError
from fem_relu.export.network import network_of, write_onnx

GRADED = np.append(0, np.geomspace(1e-12, 1, 40))
SPACES = {
    "one cell": [Axis([2, 3])],
    "fine": [Axis(np.linspace(0, 1, 2049), 5)],
    "fine, degree 10": [Axis(np.linspace(-3, 5, 3001), 10)],
    "graded": [Axis(GRADED, 10)],
    "far from the origin": [Axis(1e6 + np.linspace(0, 1e-3, 100), 4)],
    "periodic": [Axis(np.append(-1, GRADED), 3, periodic=True)],
    "periodic, shorter than a function": [Axis([0, 0.3, 1], 7, periodic=True)],
    "broken": [Axis(np.linspace(0, 1e-9, 9), 4, breaks=[0.25e-9, 0.5e-9])],
    "mixed": [
        Axis(GRADED, 2),
        Axis([0, 1, 3, 4], 5, breaks=[0, 3], periodic=True, name="angle"),
        Axis([-1, 0, 1], 1, name="z"),
    ],
    "four axes": [Axis(np.arange(n + 2), n, name=f"x{n}") for n in (3, 1, 2, 4)],
}


def rough_spline(axes):
    space = Space(axes)
    return Spline(space, np.random.default_rng(0).normal(size=space.shape))


def points_in(space, count=400):
    """Points spread over the cells, so that the tiny ones are tried, and on the knots and ends."""
    random = np.random.default_rng(1)
    columns = []
    for axis in space:
        places = random.uniform(0, axis.cells, count)
        places[:50] = [0, axis.cells, *places[2:50].round()]
        columns.append(np.interp(places, np.arange(axis.cells + 1), axis.knots))
    return np.column_stack(columns)


def run(spline, points, folder):
    write_onnx(spline, folder / "field.onnx")
    return onnxruntime.InferenceSession(folder / "field.onnx").run(None, {"points": points})


@pytest.mark.parametrize("name", SPACES)
def test_onnx_runtime_gives_the_spline(name, tmp_path):
    spline = rough_spline(SPACES[name])
    points = points_in(spline.space)
    (values,) = run(spline, points, tmp_path)
    assert (values.dtype, values.shape) == (np.float64, (len(points),))
    np.testing.assert_allclose(values, spline(*points.T), rtol=0, atol=1e-11)
    model = onnx.load(tmp_path / "field.onnx")
    onnx.checker.check_model(model, full_check=True)
    assert {node.domain for node in model.graph.node} == {""}


@pytest.mark.parametrize("name", ["graded", "broken", "periodic"])
def test_the_weights_are_a_network_with_no_search_for_the_cell(name):
    spline = rough_spline(SPACES[name])
    arrays, x = network_of(spline).arrays(), points_in(spline.space)
    knots, first, mixing = arrays["knots_0"], arrays["first_0"], arrays["mixing_0"]
    degree, slopes = mixing.shape[2] - 1, 1 / np.diff(knots)
    after = np.maximum((x - knots) * np.append(slopes, 0), 0)
    before = np.maximum((knots - x) * np.append(0, slopes), 0)
    hats = np.maximum(1 - after - before, 0)
    local = arrays["coefficients"][first[:, None] + np.arange(degree + 1)]
    weights = np.einsum("ci,cij->cj", local, mixing)
    # The last piece of a cell is the first piece of the next, and is counted once.
    values = weights[-1, -1] * hats[:, -1] ** degree + sum(
        (hats[:, :-1] ** (degree - j) * hats[:, 1:] ** j) @ weights[:, j] for j in range(degree)
    )
    np.testing.assert_allclose(values, spline(x[:, 0]), rtol=0, atol=1e-11)
    assert mixing.min() > -1e-10


def test_the_shallow_form_loses_the_digits_that_the_network_keeps(tmp_path):
    space = Space(SPACES["fine"])
    spline, points = Spline.interpolating(space, lambda x: np.sin(5 * x)), points_in(space)
    exact = spline(points[:, 0])
    shallow = ReluBasis(space.axes[0])(points[:, 0]) @ spline.relu_weights()
    assert np.abs(shallow - exact).max() > 1e-4
    assert np.abs(run(spline, points, tmp_path)[0] - exact).max() < 1e-13


def test_outside_the_box_the_network_repeats_or_holds_its_edge_value(tmp_path):
    spline = rough_spline([Axis([0, 1, 2], 2), Axis([1, 2, 4], 3, periodic=True, name="y")])
    (values,) = run(spline, np.array([[-5, -7.5], [9, 11.25], [np.nan, 1]]), tmp_path)
    np.testing.assert_allclose(values, [spline(0, 1.5), spline(2, 2.25), np.nan])


def test_named_splines_and_continuous_derivatives_are_outputs(tmp_path):
    spline = rough_spline([Axis([0, 1, 3], 3), Axis([0, 1, 2], 2, name="y")])
    parts, points = {"u": spline, "slope": spline.derivative("y")}, points_in(spline.space)
    for values, part in zip(run(parts, points, tmp_path), parts.values(), strict=True):
        np.testing.assert_allclose(values, part(*points.T), atol=1e-12)
    with pytest.raises(InputError, match="jumps along y"):
        network_of(spline.derivative("y", 2))
