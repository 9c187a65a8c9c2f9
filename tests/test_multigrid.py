"""The robust solver: bounded iteration counts, and fluxes that survive a contrast of 1e8."""

import numpy as np
import pytest
import scipy.ndimage
import scipy.sparse

import fem_relu
from fem_relu.solvers.multigrid import matrices, products
from fem_relu.solvers.multigrid.algebraic import multigrid_inverse
from fem_relu.solvers.multigrid.bands import by_bands

MULTIGRID = {"solver.method": "multigrid"}


def blobs(cells, dimension, share=0.3, size=2.0):
    noise = np.random.default_rng(0).standard_normal((cells,) * dimension)
    smooth = scipy.ndimage.gaussian_filter(noise, size)
    return smooth > np.quantile(smooth, 1 - share)


def across(diffusion, offset=0, **domain):
    return {
        "domain": {"box": {name: [0, 1] for name in "xyz"[: diffusion.ndim]}, **domain},
        "equation": {"diffusion": diffusion},
        "boundary": [{"on": "xmin", "value": offset}, {"on": "xmax", "value": offset + 1}],
    }


def l_shape(dimension, grid, **equation):
    return {
        "domain": {"box": {name: [-1, 1] for name in "xyz"[:dimension]}, "keep": "x < 0 or y < 0"},
        "grid": grid,
        "equation": {"source": 1, **equation},
        "boundary": [{"on": "all", "value": 0}],
    }


@pytest.mark.parametrize("inside", [1e8, 1e-8, 0])
@pytest.mark.parametrize(("dimension", "sizes"), [(2, (64, 256)), (3, (16, 36))])
def test_iterations_stay_bounded_under_refinement(dimension, sizes, inside):
    for cells in sizes:
        image = np.where(blobs(cells, dimension, size=cells / 24), inside, 1)
        assert fem_relu.solve(across(image), MULTIGRID).solver.iterations <= 20


@pytest.mark.parametrize(("dimension", "cells", "share"), [(2, 200, 0.4), (3, 32, 0.12)])
def test_thousands_of_tiny_inclusions_cost_little_more(dimension, cells, share):
    image = np.where(blobs(cells, dimension, share, size=0.6), 1e8, 1)
    assert fem_relu.solve(across(image), MULTIGRID).solver.iterations <= 28


@pytest.mark.parametrize("method", ["multigrid", "sparse"])
@pytest.mark.parametrize("contrast", [1e8, 1e-8])
@pytest.mark.parametrize("offset", [0, 300])
def test_layers_conduct_as_their_harmonic_mean(method, contrast, offset):
    """One layer floats, and another lies against a held side."""
    image = np.ones((80, 80))
    image[20:40] = image[60:] = contrast
    fluxes = fem_relu.solve(across(image, offset), {"solver.method": method}).fluxes
    exact = 2 / (1 + 1 / contrast)
    assert [fluxes["xmax"], -fluxes["xmin"]] == pytest.approx([exact, exact], rel=1e-8, abs=0)


@pytest.mark.parametrize("inside", [1e8, 1e-8, 0])
@pytest.mark.parametrize(("dimension", "cells"), [(2, 72), (3, 14)])
def test_fluxes_balance_and_match_a_direct_solve(dimension, cells, inside):
    problem = across(np.where(blobs(cells, dimension, 0.15, 1.2), inside, 1))
    direct = fem_relu.solve(problem, {"solver.method": "sparse"}).fluxes
    fluxes = fem_relu.solve(problem, MULTIGRID).fluxes
    assert [fluxes["xmax"], -fluxes["xmin"]] == pytest.approx([direct["xmax"]] * 2, rel=1e-7)


def test_a_large_problem_polishes_its_fluxes_on_demand(monkeypatch):
    monkeypatch.setattr("fem_relu.solvers.steady.QUICK", 0)
    image = np.ones((16, 16))
    image[4:12] = 1e8
    assert fem_relu.solve(across(image)).fluxes["xmax"] == pytest.approx(2 / (1 + 1e-8), rel=1e-11)


def graded(cells):
    half = np.linspace(0, 1, cells + 1) ** 4
    return [*-half[:0:-1], *half]


HARD = {
    "graded": l_shape(2, {"knots": {name: graded(50) for name in "xy"}}),
    "stretched": l_shape(3, {"cells": [8, 8, 100]}),
    "cubic": l_shape(3, {"cells": 10, "degree": 3}, diffusion="where(x*y*z < 0.1, 1, 1e6)"),
    "whirl": l_shape(3, {"cells": 16}, diffusion=1e-4, velocity=["y", "-x", 0]),
    "mass": l_shape(3, {"cells": 16}, reaction=1e6),
    "slab": across(np.where(blobs(16, 3), 1e6, 1), box={"x": [0, 1], "y": [0, 1], "z": [0, 0.01]}),
    "coarse": across(np.where(blobs(34, 3), 1e8, 1)) | {"grid": {"cells": 15}},
    "periodic": across(np.where(blobs(14, 3), 1e6, 1), periodic=["y", "z"]),
    "elastic": {
        "domain": {"box": {name: [0, 1] for name in "xyz"}, "keep": "x < 0.5 or y < 0.5"},
        "equation": {
            "type": "elasticity",
            "young": np.where(blobs(10, 3, 0.2, 1), 1e4, 1),
            "poisson": 0.3,
            "force": [0, -1, 0],
        },
        "boundary": [{"on": "xmin", "value": [0, 0, 0]}],
    },
}


@pytest.mark.parametrize("name", HARD)
def test_hard_operators_converge_to_the_direct_solution(name):
    result = fem_relu.solve(HARD[name], MULTIGRID)
    direct = fem_relu.solve(HARD[name], {"solver.method": "sparse"}).answer.state[0]
    assert result.solver.iterations <= 35
    assert np.abs(result.answer.state[0] - direct).max() <= 1e-6 * np.abs(direct).max()


def test_auto_takes_multigrid_for_a_large_image_and_compiles_nothing_for_a_small_one():
    methods = [
        fem_relu.solve(across(np.where(blobs(cells, dimension), 1e6, 1))).solver.method
        for cells, dimension in [(28, 3), (64, 2)]
    ]
    assert methods == ["cg+multigrid", "banded"]


@pytest.mark.parametrize("share", [0.0, 0.1, 0.7, 1.0])
def test_a_cycle_is_symmetric_and_positive_on_any_mask(share):
    system = fem_relu.solve(across(np.where(blobs(64, 2), 100, 1))).system
    random = np.random.default_rng(1)
    free = system.free & (random.random(system.shape) < share)
    inverse = multigrid_inverse(system.operator(), free)
    one, other = random.standard_normal((2, *system.shape)) * free
    assert not inverse(one)[~free].any()
    assert np.vdot(one, inverse(other)) == pytest.approx(np.vdot(other, inverse(one)), rel=1e-9)
    assert np.vdot(one, inverse(one)) > 0 or not free.any()


@pytest.mark.parametrize("elastic", [False, True])
@pytest.mark.parametrize(
    ("cells", "degree", "periodic"),
    [
        ([1, 9], 1, ""),
        ([7, 1], 2, "y"),
        ([9, 8], 3, "y"),
        ([5, 2, 6], 1, ""),
        ([4, 5, 2], 1, "yz"),
        ([3, 6, 4], 2, "y"),
        ([3, 2, 2, 3], 1, ""),
    ],
)
def test_kernels_on_bands_match_scipy(cells, degree, periodic, elastic, monkeypatch):
    monkeypatch.setattr(matrices, "THREADED_ENTRIES", 20)
    monkeypatch.setattr(products, "CHUNK", 3)
    equation = {"diffusion": (np.eye(len(cells)) + 0.3).tolist(), "reaction": "exp(x*y)"}
    if elastic := elastic and len(cells) < 4:
        equation = {"type": "elasticity", "young": "exp(sin(x*y))", "poisson": 0.3}
    problem = {
        "domain": {"box": {x: [0, 1] for x in "xyzw"[: len(cells)]}, "periodic": list(periodic)},
        "grid": {"cells": cells, "degree": degree},
        "equation": equation,
        "boundary": [{"on": "xmin", "value": [0] * len(cells) if elastic else 0}],
    }
    operator = fem_relu.solve(problem).system.operator()
    bands, matrix = by_bands(operator), operator.to_sparse()
    random = np.random.default_rng(2)
    load, vector = random.standard_normal((2, operator.size))
    assert matrices.residual_of(bands, load, vector) == pytest.approx(load - matrix @ vector)
    transfer = scipy.sparse.csr_array(random.standard_normal((operator.size, 6)).clip(0))
    rows = matrices.by_rows(transfer)
    coarse = products.product(products.transposed(rows), bands, rows, alike=3 if elastic else 1)
    assert coarse.toarray() == pytest.approx((transfer.T @ matrix @ transfer).toarray())


def test_the_links_along_the_edges_of_cubes_are_left_out():
    operator = fem_relu.solve(across(np.where(blobs(7, 3, size=1), 1e6, 1))).system.operator()
    bands, vector = by_bands(operator), np.random.default_rng(3).random(operator.size)
    assert bands.longest == 21
    assert matrices.multiplied(bands, vector) == pytest.approx(operator @ vector, abs=1e-7)
