"""Files for ParaView, read back by VTK itself."""

import csv
from functools import partial

import meshio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from vtkmodules import vtkIOXML
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkThreshold
from vtkmodules.vtkFiltersVerdict import vtkCellSizeFilter

from fem_relu import InputError, solve
from fem_relu.assembly.quadrature import tile_runs
from fem_relu.export import columns, readings, vtk_xml
from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.formats import grid_suffix, write

BOX = {"x": [0, 1], "y": [0, 2], "z": [1, 4]}
POLAR = {"x": "r*cos(a)", "y": "r*sin(a)"}
SKEW = {"x": "b + a/4", "y": "a", "z": "2*c"}
# The domain, its size in ParaView, and how well degree 2 holds a linear function on it.
DOMAINS = {
    "line": ({"box": {"x": [1, 3]}}, 2, 1e-9),
    "line backwards": ({"box": {"s": [0, 1]}, "map": {"x": "1 - 2*s"}}, 2, 1e-9),
    "box": ({"box": BOX}, 6, 1e-9),
    "L": ({"box": {"x": [-1, 1], "y": [-1, 1]}, "keep": "x < 0 or y < 0"}, 3, 1e-9),
    "notched box": ({"box": BOX, "keep": "x < 0.5 or y > 1 or z < 2.5"}, 5.25, 1e-9),
    "mirrored solid": ({"box": {n: [0, 1] for n in "abc"}, "map": SKEW}, 2, 1e-9),
    "mirrored and cut": (
        {"box": {n: [0, 1] for n in "abc"}, "map": SKEW, "keep": "a < 0.5 or b < 0.5"},
        1.5,
        1e-9,
    ),
    "mirrored ring": (
        {"box": {"a": [0, "2*pi"], "r": [1, 2]}, "map": POLAR, "periodic": "a"},
        3 * np.pi,
        2e-2,
    ),
    "disc": ({"box": {"r": [0, 1], "a": [0, "2*pi"]}, "map": POLAR, "periodic": "a"}, np.pi, 2e-2),
}


def linear(domain, cells=None):
    """The solution x + 2 y + 3 z, whose flux is (-1, -2, -3)."""
    count = len(domain["box"])
    return solve(
        {
            "domain": domain,
            "grid": {"degree": 2, "cells": cells or (32 if count == 2 else 2)},
            "equation": {"exact": " + ".join(["x", "2*y", "3*z"][:count])},
            "boundary": [{"on": "all", "value": "exact"}],
        }
    )


def read(path):
    """The visible cells of a file, as an unstructured grid."""
    reader = vtkIOXML.vtkXMLGenericDataObjectReader()
    reader.SetFileName(str(path))
    reader.Update()
    grid = reader.GetOutput()
    visible = vtkThreshold()
    visible.SetInputData(grid)
    if grid.GetPointData().HasArray("u"):
        visible.SetInputArrayToProcess(0, 0, 0, 0, "u")
        visible.Update()
        return visible.GetOutput()
    return grid


def points(grid):
    return vtk_to_numpy(grid.GetPoints().GetData())


def array(data, name):
    return vtk_to_numpy(data.GetArray(name))


def signed_sizes(grid):
    corners = points(grid)[vtk_to_numpy(grid.GetCells().GetConnectivityArray())]
    corners = corners.reshape(grid.GetNumberOfCells(), -1, 3)
    if corners.shape[1] == 2:
        return corners[:, 1, 0] - corners[:, 0, 0]
    if grid.GetCell(0).GetClassName() == "vtkQuad":
        return np.cross(corners[:, 2] - corners[:, 0], corners[:, 3] - corners[:, 1])[:, 2] / 2
    sizes = vtkCellSizeFilter()
    sizes.SetInputData(grid)
    sizes.Update()
    return array(sizes.GetOutput().GetCellData(), "Area" if corners.shape[1] == 4 else "Volume")


@pytest.mark.parametrize("name", DOMAINS)
def test_values_axes_and_orientation(name, tmp_path):
    domain, size, within = DOMAINS[name]
    result = linear(domain)
    slope = np.array([1, 2, 3]) * (np.arange(3) < len(domain["box"]))
    for suffix in [".vtu", ".vts"] + [".vtr"] * ("map" not in domain):
        write(result, tmp_path / f"u{suffix}", samples=3)
        grid = read(tmp_path / f"u{suffix}")
        data, sizes = grid.GetPointData(), signed_sizes(grid)
        assert sizes.min() > 0
        assert sizes.sum() == pytest.approx(size, rel=1e-3)
        # VTK hands out a rectilinear grid's points in single precision.
        assert array(data, "exact") == pytest.approx(points(grid) @ slope, abs=1e-5)
        assert np.abs(array(data, "error")).max() < within
        assert np.abs(array(data, "u") - array(data, "exact") - array(data, "error")).max() < 1e-13
        assert np.abs(array(data, "flux") + slope).max() < within


def test_xdmf_and_csv_hold_what_the_vtu_does(tmp_path):
    result = linear(DOMAINS["L"][0], cells=2)
    for suffix in ("vtu", "xdmf", "csv"):
        write(result, tmp_path / f"é & u.{suffix}", samples=2)
    vtu, xdmf = (meshio.read(tmp_path / f"é & u.{suffix}") for suffix in ("vtu", "xdmf"))
    table = np.genfromtxt(tmp_path / "é & u.csv", delimiter=",", names=True)
    assert len(vtu.points) == 21
    assert np.array_equal(vtu.cells[0].data, xdmf.cells[0].data)
    assert np.array_equal(vtu.point_data["flux"], xdmf.point_data["flux"])
    assert np.array_equal(vtu.point_data["flux"][:, 1], table["flux_y"])
    assert np.array_equal(vtu.points[:, 1], table["y"])


def test_high_degrees_are_sampled_finely_enough_to_look_right():
    result = solve("poisson-2d", {"grid.degree": 6, "grid.cells": 2})
    dataset = Dataset.of(result)
    u = dataset.scalars["u"]
    drawn = (u[1:, 1:] + u[:-1, 1:] + u[1:, :-1] + u[:-1, :-1]) / 4
    true = result.u.in_box(dataset.lattice.centres.points)
    assert np.abs(drawn - true).max() < 2e-3 * np.abs(u).max()


def test_slopes_at_knots_are_central_differences():
    dataset = Dataset.of(solve("paper-1d"))
    (x,), (flux,) = dataset.position, dataset.vectors["flux"]
    assert flux[1:-1] == pytest.approx(x[1:-1] - 0.5, abs=1e-12)


def test_an_image_is_cell_data_and_its_flux_is_continuous(tmp_path):
    np.save(tmp_path / "k.npy", [[1, 1], [4, 4], [2, 2]])
    result = solve(
        {
            "domain": {"box": {"x": [0, 3], "y": [0, 1]}},
            "equation": {"diffusion": {"image": str(tmp_path / "k.npy")}},
            "boundary": [{"on": "xmin", "value": 1.75}, {"on": "xmax", "value": 0}],
        }
    )
    for suffix, expected in {"vtu": [1, 1, 4, 4, 2, 2], "vtr": [1, 4, 2, 1, 4, 2]}.items():
        write(result, tmp_path / f"u.{suffix}")
        grid = read(tmp_path / f"u.{suffix}")
        assert array(grid.GetCellData(), "diffusion").tolist() == expected
        assert np.abs(array(grid.GetPointData(), "flux") - [1, 0, 0]).max() < 1e-8


def test_displacement_is_a_vector_to_warp_by(tmp_path):
    result = solve(
        {
            "domain": {"box": {"r": [0, 1], "z": [0, 2]}, "coordinates": "cylindrical"},
            "grid": {"cells": 2, "degree": 2},
            "equation": {"type": "elasticity", "young": 10, "poisson": 0.25},
            "boundary": [{"on": "zmin", "value": {"z": 0}}, {"on": "zmax", "traction": [0, 1]}],
        }
    )
    write(result, tmp_path / "rod.vtu")
    grid = read(tmp_path / "rod.vtu")
    assert np.abs(array(grid.GetPointData(), "u") - points(grid) * [-0.025, 0.1, 0]).max() < 1e-8
    assert array(grid.GetPointData(), "von_mises") == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("suffix", [".vtu", ".vtr", ".vts"])
def test_slices(suffix, tmp_path):
    path = tmp_path / f"u{suffix}"
    result = solve(
        {
            "domain": {"box": {**BOX, "w": [0, 4]}},
            "grid": {"cells": [1, 2, 3, 2]},
            "equation": {"exact": "x + 2*y + 3*z + 4*w"},
            "boundary": [{"on": "all", "value": "exact"}],
        }
    )
    for at, slope, rest in [({}, [1, 2, 3], 8), ({"y": 0.5}, [1, 3, 4], 1)]:
        write(result, path, at=at)
        grid = read(path)
        assert array(grid.GetPointData(), "u") == pytest.approx(points(grid) @ slope + rest)
        assert np.abs(array(grid.GetPointData(), "flux") + slope).max() < 1e-7
    assert array(grid.GetPointData(), "flux_y") == pytest.approx(-2)
    write(linear({"box": BOX}), path, at={"y": 0.5})
    grid = read(path)
    assert (points(grid)[:, 1] == 0.5).all()
    assert array(grid.GetPointData(), "u") == pytest.approx(points(grid) @ [1, 2, 3])


def test_a_default_slice_finds_a_cut_domain():
    result = solve(
        {
            "domain": {"box": {name: [0, 4] for name in "abcd"}, "keep": "d < 1"},
            "grid": {"cells": [1, 1, 1, 4]},
            "boundary": [{"on": "all", "value": "d"}],
        }
    )
    assert Dataset.of(result).scalars["u"] == pytest.approx(0.5)


def test_a_formula_with_no_value_at_a_point_is_read_beside_it():
    ratio = solve("paper-1d").field("sin(x)/x")
    assert Dataset.of(ratio).scalars["field"][0] == pytest.approx(1, abs=1e-5)


def test_the_bare_mesh_has_the_cells_that_are_kept(tmp_path):
    write(linear(DOMAINS["L"][0], cells=4).mesh, tmp_path / "mesh.vtu")
    assert signed_sizes(read(tmp_path / "mesh.vtu")).tolist() == [0.25] * 12


def test_large_grids_list_no_cells():
    for name, suffix in {"box": ".vtr", "mirrored solid": ".vts"}.items():
        mesh = linear(DOMAINS[name][0]).mesh
        assert grid_suffix(Dataset.of(mesh, Sampling(32))) == ".vtu"
        assert grid_suffix(Dataset.of(mesh, Sampling(33))) == suffix


def test_names_stay_text(tmp_path):
    name, u = '=a<b & "ü" $\\x$', solve("paper-1d").u
    for suffix in ("vtu", "vtr", "xdmf", "csv", "svg"):
        write({"u": u, name: u}, tmp_path / f"u.{suffix}")
    for suffix in ("vtu", "vtr"):
        assert read(tmp_path / f"u.{suffix}").GetPointData().HasArray(name)
    assert name in meshio.read(tmp_path / "u.xdmf").point_data
    with (tmp_path / "u.csv").open(encoding="utf-8") as file:
        assert next(csv.reader(file)) == ["x", "u", f"'{name}"]


@pytest.mark.parametrize(
    ("domain", "name", "options", "cause"),
    [
        ("box", "u.vtk", {}, "names no format"),
        ("box", "u.vtu", {"at": {"q": 0}}, "no axis"),
        ("box", "u.vtu", {"at": {"z": 0}}, r"outside \[1, 4\]"),
        ("box", "u.vtu", {"samples": 0}, "samples: must be"),
        ("box", "u.vtu", {"samples": 10_000}, "memory"),
        ("box", "u.png", {"samples": 2}, "no effect"),
        ("box", "a:b.xdmf", {}, "colon"),
        ("line", "u.png", {"at": {"x": 2}}, "at least one axis"),
        ("notched box", "u.vtu", {"at": {"x": 0.9, "y": 0.1, "z": 3}}, "at least one axis"),
        ("mirrored solid", "u.vtr", {}, "not rectilinear"),
    ],
)
def test_refusals_leave_nothing(domain, name, options, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        write(linear(DOMAINS[domain][0]), tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("degree", [1, 3])
def test_the_flux_at_the_centre_of_a_disc_is_one_vector(degree):
    problem = {
        "domain": DOMAINS["disc"][0],
        "grid": {"cells": [8, 16], "degree": degree},
        "equation": {"source": 1},
        "boundary": [{"on": "all", "value": 0}],
    }
    assert np.abs(Dataset.of(solve(problem)).vectors["flux"])[:, 0].max() < 1e-9
    tilted = solve(problem | {"boundary": [{"on": "all", "value": "x"}]})
    for written, field in zip(
        Dataset.of(tilted).vectors["flux"], tilted.fields["flux"], strict=True
    ):
        assert written[0] == pytest.approx(field(0, 0), abs=1e-12)
    assert tilted.fields["flux"][0](0, 0) == pytest.approx(-1, abs=0.05)


def test_a_formula_in_the_angle_keeps_its_value_at_the_tip_of_a_wedge():
    wedge = linear({"box": {"r": [0, 1], "a": [0, 1]}, "map": POLAR}, cells=2)
    corner = wedge.field("sqrt(r) * cos(atan2(y, x))")
    assert np.abs(Dataset.of(corner).scalars["field"][0]).max() < 1e-4


@pytest.mark.parametrize("suffix", [".vtu", ".vts", ".csv"])
def test_tiles_and_pieces_leave_no_seams(suffix, tmp_path, monkeypatch):
    result = linear(DOMAINS["mirrored and cut"][0])
    write(result, tmp_path / f"whole{suffix}", samples=3)
    monkeypatch.setattr(vtk_xml, "PIECE", 20)
    monkeypatch.setattr(columns, "ROWS_AT_ONCE", 7)
    write(result, tmp_path / f"pieces{suffix}", samples=3)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    whole = Dataset.of(result, Sampling(3))
    monkeypatch.setattr(readings, "tile_runs", partial(tile_runs, budget=30))
    tiled = Dataset.of(result, Sampling(3))
    np.testing.assert_allclose(tiled.vectors["flux"], whole.vectors["flux"], rtol=1e-13)
    np.testing.assert_allclose(tiled.scalars["u"], whole.scalars["u"], rtol=1e-13, atol=1e-15)


@given(st.lists(st.tuples(st.floats(), st.floats()), min_size=1))
def test_csv_keeps_every_digit(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    columns.write_columns(list(zip("ab", np.transpose(rows), strict=True)), path)
    np.testing.assert_array_equal(np.loadtxt(path, delimiter=",", skiprows=1, ndmin=2), rows)
