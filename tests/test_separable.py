"""Large separable problems: tensor Krylov and the probes, each against its slow twin."""

import numpy as np
import pytest

import fem_relu
from fem_relu.solvers import linear
from fem_relu.solvers.inverses import tensor_krylov
from fem_relu.solvers.inverses.choice import Chooser
from fem_relu.solvers.inverses.probes import Probes

ZERO = [{"on": "all", "value": 0}]
ROBIN = [{"on": "all", "robin": {"h": 3, "ambient": 300}}]
ACROSS = [{"on": "xmin", "value": 1}, {"on": "xmax", "value": "2 + y"}]
GRADED = {"grid.knots": {"x": list(np.linspace(0, 1, 191) ** 2)}, "grid.cells": 180}
CASES = {
    "plain": ([200, 180], 1, ZERO, {}, {}),
    "cubic": ([200, 180], 3, ZERO, {"source": "sin(3*x)*exp(y) + x"}, {}),
    "solid": ([40, 33, 35], 2, ZERO, {"diffusion": [1, 20, 0.1], "reaction": 4}, {}),
    "thin": ([4000, 9], 1, ZERO, {}, {}),
    "robin": ([200, 180], 1, ROBIN, {}, {}),
    "held": ([200, 180], 2, ACROSS, {"diffusion": "(1 + x)*exp(y)"}, {}),
    "layers": ([200, 180], 1, ACROSS, {"diffusion": "where(x < 0.4, 1, 100)"}, {}),
    "graded": (180, 1, ZERO, {}, GRADED),
    "smooth": ([400, 350], 1, ZERO, {"source": "exp(x*y/9)"}, {}),
    "periodic": ([200, 180], 1, ZERO, {"source": "sin(2*pi*x)"}, {"domain.periodic": ["x"]}),
    "point": ([200, 180], 1, ZERO, {}, {"point_source": [{"at": [0.3, 0.61], "strength": 9}]}),
    "tiny": ([200, 180], 1, ZERO, {"diffusion": 1e-20}, {"domain.box.x": [0, 1e-2]}),
}


def solve(cells, degree, boundary, equation, more, method="auto"):
    names = "xyz"[: 2 if np.isscalar(cells) else len(cells)]
    problem = {
        "domain": {"box": {name: [0, 1] for name in names}},
        "grid": {"cells": cells, "degree": degree},
        "equation": {"source": 1} | equation,
        "boundary": boundary,
    }
    return fem_relu.solve(problem, more | {"solver.method": method})


def assert_same_as_refined(fast, case, monkeypatch):
    monkeypatch.setattr(linear, "LARGE", np.inf)
    slow = solve(*case).u.spline.coefficients
    np.testing.assert_allclose(fast.u.spline.coefficients, slow, rtol=0, atol=2e-9 * np.ptp(slow))


@pytest.mark.parametrize("name", CASES)
def test_tensor_krylov_equals_transforms_refined_by_the_whole_residual(name, monkeypatch):
    monkeypatch.setattr(tensor_krylov, "TRANSFORM_WORK", np.inf)
    fast = solve(*CASES[name])
    assert fast.solver.method == "tensor-krylov"
    assert_same_as_refined(fast, CASES[name], monkeypatch)


@pytest.mark.parametrize(
    "equation",
    [
        {"source": "where(hypot(x - 0.5, y - 0.4) < 0.3, 1, 0)"},
        {"reaction": -200},
        {"velocity": [30, 0]},
    ],
)
def test_what_tensor_krylov_cannot_take_goes_to_the_transforms(equation, monkeypatch):
    case = ([200, 180], 1, ZERO, equation, {})
    fast = solve(*case)
    assert fast.solver.method in ("sine-transform", "fast-diagonalisation")
    assert_same_as_refined(fast, case, monkeypatch)


def test_the_probes_notice_a_feature_that_the_separable_fit_misses(monkeypatch):
    spot = "1 + 5*exp(-((x - 0.5)^2 + (y - 0.5)^2)/2e-5)"
    case = ([200, 180], 1, ZERO, {"diffusion": spot, "source": "x"}, {})
    monkeypatch.setattr(Chooser, "_is_separable", True)
    monkeypatch.setattr(Chooser, "_diagonalised", lambda self, *_, **__: self._sparse("exact"))
    found = solve(*case)
    assert found.solver.method == "sparse"


@pytest.mark.parametrize("name", ["plain", "solid", "thin", "robin"])
def test_the_probes_estimate_the_norm_of_the_residual(name):
    system = solve(*CASES[name]).system
    operator = system.operator()
    chooser = Chooser(operator, system.free, system.free)
    (part,) = operator.blocks[0, 0]
    probes = Probes(part, chooser.separable_model.window)
    random = np.random.default_rng(1)
    rough, spike = random.normal(size=operator.shape), np.zeros(operator.shape)
    spike.flat[spike.size // 2 + 4] = 1
    for vector in (rough, spike):
        image = operator @ vector * system.free
        mixes = probes.of_product(vector[0])
        np.testing.assert_allclose(mixes, probes.of(image[0]), atol=1e-12 * np.abs(mixes).max())
        assert 0.4 < np.linalg.norm(mixes) / chooser.diagonal.of_load(image) < 2.5
        gross = chooser.diagonal.of_solution(vector)
        assert part.diagonal_energy(vector[0]) == pytest.approx(gross**2)


@pytest.mark.parametrize(
    ("cells", "equation", "most"),
    [
        ([307, 211], {"source": "where(hypot(x - 0.5, y - 0.4) < 0.3, 1, 0)"}, 1),
        ([401, 307], {"diffusion": "exp(2*sin(5*x*y))"}, 6),
        ([211, 401], {"diffusion": "exp(2*sin(5*x*y))"}, 14),
        ([250, 200], {"velocity": [5, 2]}, 16),
    ],
)
def test_prime_axes_and_a_mild_drift_equal_the_factorisation(cells, equation, most):
    fast, slow = (solve(cells, 1, ZERO, equation, {}, method) for method in ("auto", "sparse"))
    assert fast.solver.iterations <= most
    wanted = slow.u.spline.coefficients
    np.testing.assert_allclose(fast.u.spline.coefficients, wanted, atol=1e-8 * wanted.max())
