import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from fem_relu import solve
from fem_relu.export.pictures import plot_field, plot_result

POLAR = {"x": "r*cos(a)", "y": "r*sin(a)"}


def solved(domain, exact, cells=4, degree=2):
    return solve(
        {
            "domain": domain,
            "grid": {"cells": cells, "degree": degree},
            "equation": {"exact": exact, "source": "manufactured"},
            "boundary": [{"on": "all", "value": "exact"}],
        }
    )


def titled(figure):
    return {panel.get_title(): panel for panel in figure.axes if panel.get_title()}


def colour_at(panel, point):
    """The colour that a reader sees at a point of a panel."""
    canvas = FigureCanvasAgg(panel.figure)
    canvas.draw()
    column, row = panel.transData.transform(point).astype(int)
    return np.asarray(canvas.buffer_rgba())[::-1][row, column].astype(int)


def shows(panel, point, value):
    drawn = [*panel.images, *panel.collections][0]
    return np.abs(colour_at(panel, point) - drawn.to_rgba(value, bytes=True)).max() <= 2


@pytest.mark.parametrize(
    ("domain", "hole"),
    [
        ({"box": {"x": [-2, 2], "y": [-1, 1]}, "keep": "x > 0 or y > 0"}, (-1, -0.5)),
        ({"box": {"a": [0, "2*pi"], "r": [1, 2]}, "map": POLAR, "periodic": "a"}, (0, 0)),
    ],
)
def test_colours_lie_where_the_values_do(domain, hole):
    panels = titled(plot_result(solved(domain, "10 + x + 2*y", cells=16)))
    assert list(panels) == ["u", "error"]
    panel = panels["u"]
    assert (panel.get_xlabel(), panel.get_ylabel(), panel.get_aspect()) == ("x", "y", 1)
    assert shows(panel, (1.5, 0.3), 12.1)
    assert shows(panel, (-1.4, 0.35), 9.3)
    assert (colour_at(panel, hole) == 255).all()


def test_an_image_is_shown_as_on_screen(tmp_path):
    Image.fromarray(np.array([[9, 1, 1], [1, 1, 1]], np.uint8)).save(tmp_path / "k.png")
    result = solve(
        {
            "domain": {"box": {"x": [0, 3], "y": [0, 2]}},
            "equation": {"diffusion": {"image": str(tmp_path / "k.png")}},
            "boundary": [{"on": "all", "value": "x"}],
        }
    )
    panel = titled(result.plot())["diffusion"]
    assert shows(panel, (0.5, 1.5), 9)
    assert shows(panel, (0.5, 0.5), 1)


def test_a_mapped_solid_is_cut_by_true_planes():
    domain = {"box": {"r": [1, 2], "a": [0, "2*pi"], "z": [0, 1]}, "map": POLAR, "periodic": "a"}
    panels = titled(plot_field(solved(domain, "10 + x", cells=[1, 16, 1]).u))
    assert list(panels) == ["u, z = 0.5", "u, y = 0", "u, x = 0"]
    assert shows(panels["u, y = 0"], (-1.33, 0.5), 8.67)
    assert (colour_at(panels["u, y = 0"], (0, 0.5)) == 255).all()


def test_slices_avoid_planes_on_which_nothing_happens():
    box = {name: [-1, 1] for name in "xyz"}
    assert "u, z = 0" in titled(plot_field(solved({"box": box}, "x + y", cells=1).u))
    panels = titled(plot_field(solved({"box": box}, "x*y*z", cells=1).u))
    assert all(np.abs(panel.images[0].get_array()).max() > 0.9 for panel in panels.values())


def test_a_curve_has_gaps_where_the_domain_does():
    result = solved({"box": {"x": [0, 3]}, "keep": "x < 1 or x > 2"}, "x^2", cells=3)
    x, y = titled(result.plot())["u"].lines[-1].get_data()
    assert np.array_equal(np.isnan(y), (x > 1) & (x < 2))
    assert y[~np.isnan(y)] == pytest.approx(x[~np.isnan(y)] ** 2)


def test_a_line_through_a_plane_and_formulas():
    result = solved({"box": {"x": [0, 1], "y": [0, 1]}}, "x*y")
    (panel,) = titled(plot_result(result, ["2*u"], at={"x": 0.25})).values()
    y, values = panel.lines[0].get_data()
    assert values == pytest.approx(y / 2)


def test_a_sliver_says_that_it_is_stretched_and_a_constant_is_one_colour():
    (panel,) = titled(plot_field(solved({"box": {"x": [0, 1], "y": [0, 1e-4]}}, "300").u)).values()
    assert panel.get_title() == "u, not to scale"
    assert np.ptp(panel.images[0].norm(panel.images[0].get_array())) < 1e-6


def test_a_vector_has_arrows_and_a_notebook_gets_a_png():
    figure = plot_field(solved({"box": {"x": [0, 1], "y": [0, 1]}}, "x - 2*y").fields["flux"])
    arrows = titled(figure)["size of flux"].collections[-1]
    assert pytest.approx(-2 * arrows.U) == arrows.V
    assert figure._repr_png_().startswith(b"\x89PNG")
