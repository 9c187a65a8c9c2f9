"""On any number of ranks the answer is the serial one: each number, and each sample on file."""

import json
from contextlib import chdir
from functools import cache

import numpy as np
import pytest

import fem_relu
from fem_relu.export.dataset import Dataset, Sampling
from fem_relu.export.unstructured import as_meshio
from tests import mpi_cases
from tests.mpi_cases import CASES, REFUSED, launch, needs_petsc, write_images

pytestmark = needs_petsc


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    write_images(folder)
    return folder


@pytest.fixture(scope="module", params=[1, 2, 3, 4])
def run(request, folder, tmp_path_factory):
    target = tmp_path_factory.mktemp("ranks")
    done = launch(request.param, mpi_cases.__file__, folder, target)
    assert done.returncode == 0, done.stderr
    return request.param, target, json.loads((target / "found.json").read_text())


@cache
def serial(folder, name):
    with chdir(folder):
        return fem_relu.solve(CASES[name], {"solver.tolerance": 1e-12})


@pytest.mark.parametrize("name", CASES)
def test_numbers_equal_the_serial_ones(run, folder, name):
    ranks, _, found = run
    shared, alone = found[name], serial(folder, name).summary()
    assert "error" not in shared, shared["error"]
    expected = "none" if alone["solver"]["method"] == "none" else "petsc"
    assert shared["solver"]["method"].startswith(expected)
    assert shared["mpi"]["ranks"] == ranks
    for key in ("degree", "cells", "unknowns"):
        assert shared[key] == alone[key]
    assert sorted(shared["notes"]) == sorted(alone["notes"])
    # A number that should be zero is only as good as the others of its kind are.
    kinds = {request.name: request.entry.kind for request in serial(folder, name).setup.report}
    for key, value in alone["report"].items():
        group = {"min", "max"} if kinds[key] in ("min", "max") else {kinds[key]}
        scale = max(abs(own) for other, own in alone["report"].items() if kinds[other] in group)
        assert shared["report"][key] == pytest.approx(value, rel=1e-9, abs=1e-9 * scale), key
    assert shared["errors"].keys() == alone["errors"].keys()
    if alone["errors"]:
        for kind in ("l2", "h1"):
            assert shared["errors"][kind] == pytest.approx(alone["errors"][kind], rel=1e-5)
        # Each block searches for the largest error, so together they may find a truer peak.
        assert 0.999 * alone["errors"]["max"] <= shared["errors"]["max"]
        assert shared["errors"]["max"] <= 1.01 * densely_sampled_error(serial(folder, name))


def densely_sampled_error(result):
    points = result.mesh.grid([axis.subdivided(20) for axis in result.mesh.space])
    inside = result.mesh.settle(points)[1]
    return np.abs(result.fields["error"].in_box(points) * inside).max()


@pytest.mark.parametrize("name", CASES)
def test_pieces_make_up_the_serial_data_set(run, folder, name):
    from scipy.spatial import KDTree
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLPUnstructuredGridReader

    reader = vtkXMLPUnstructuredGridReader()
    reader.SetFileName(str(run[1] / name / "problem.pvtu"))
    reader.Update()
    grid, alone = reader.GetOutput(), as_meshio(Dataset.of(serial(folder, name), Sampling(2)))
    assert grid.GetNumberOfCells() == len(alone.cells[0])
    corners, points = alone.cells[0].data, vtk_to_numpy(grid.GetPoints().GetData())
    theirs = vtk_to_numpy(grid.GetCells().GetConnectivityArray()).reshape(corners.shape)
    order = KDTree(points[theirs].mean(axis=1)).query(alone.points[corners].mean(axis=1))[1]
    size = np.ptp(alone.points)
    np.testing.assert_allclose(points[theirs[order]], alone.points[corners], atol=1e-13 * size)
    for key, values in alone.point_data.items():
        scale = np.ptp(alone.point_data["u"] if key == "error" else values)
        own = vtk_to_numpy(grid.GetPointData().GetArray(key))[theirs[order]]
        np.testing.assert_allclose(own, values[corners], rtol=0, atol=1e-7 * scale, err_msg=key)
    for key, (values,) in alone.cell_data.items():
        np.testing.assert_array_equal(vtk_to_numpy(grid.GetCellData().GetArray(key))[order], values)


@pytest.mark.parametrize("text", REFUSED)
def test_refusals_reach_every_rank(run, text):
    assert text in run[2][text]["error"]


def test_a_rank_holds_only_its_part(run):
    ranks, _, found = run
    coefficients, voxels = found["pores"]["held"]
    assert voxels <= (1 / ranks + 0.2) * 37 * 23
    assert coefficients <= (1 / ranks + 0.25) * 38 * 24
    assert found["long-period"]["held"][0] <= (1 / ranks + 0.3) * 211 * 4
