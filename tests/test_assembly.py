import numpy as np
import pytest

from fem_relu.assembly import operator as operator_module
from fem_relu.assembly import quadrature, stencil
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.forms import ds, dx, point, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import diff, dot, grad
from fem_relu.assembly.system import System
from fem_relu.basis.tensor import kronecker, outer

# Both are polynomials, so every rule integrates them exactly; `max` only hides the product.
SEPARABLE = "(1 + x)*(2 + y) + x"
ENTANGLED = f"max({SEPARABLE}, 0)"
GRIDS = {
    "flat": (2, [[0, 0.2, 0.5, 0.6, 1], 3], ()),
    "periodic": (2, [5, 2], ("x", "y")),
    "solid": (3, [2, 3, [0, 0.3, 1]], ("y",)),
}


def mesh_of(grid, degree):
    dimension, cells, periodic = GRIDS[grid]
    box = dict.fromkeys("xyz"[:dimension], (0, 1))
    return Mesh.over(Domain(box, periodic=periodic), cells, degree)


def brute_force(mesh, test, trial):
    """B_test^T W c B_trial from every function at every Gauss point."""
    nodes, weights = np.polynomial.legendre.leggauss(mesh.space.degree + 2)
    points = [
        (a.knots[:-1, None] + a.widths[:, None] * (1 + nodes) / 2).ravel() for a in mesh.space
    ]
    x, y = np.meshgrid(*points, indexing="ij")[:2]
    scale = outer([np.outer(a.widths, weights / 2).ravel() for a in mesh.space])
    scale = (scale * ((1 + x) * (2 + y) + x)).ravel()

    def basis(name):
        lines = zip(mesh.space, points, strict=True)
        return kronecker([a.matrix(own, int(a.name == name)) for a, own in lines]).toarray()

    return basis(test).T @ (scale[:, None] * basis(trial)), basis(test).T @ scale


@pytest.mark.parametrize("storage", ["kronecker", "sparse", "bands", "compiled", "matrix-free"])
@pytest.mark.parametrize(("test", "trial"), [("x", "x"), (None, None), (None, "y"), ("x", "y")])
@pytest.mark.parametrize(
    ("grid", "degree"), [("flat", 1), ("flat", 3), ("periodic", 2), ("solid", 2)]
)
def test_each_storage_equals_brute_force(monkeypatch, storage, test, trial, grid, degree):
    monkeypatch.setattr(quadrature, "TILE_POINTS", 300)
    monkeypatch.setattr(stencil, "SMALL_ENTRIES", np.inf if storage == "sparse" else 0)
    monkeypatch.setattr(stencil, "LOADING_ENTRIES", 0 if storage == "compiled" else np.inf)
    monkeypatch.setattr(operator_module, "MAX_NEIGHBOURS", 0 if storage == "matrix-free" else 999)
    mesh = mesh_of(grid, degree)
    u, v = unknowns(mesh.domain)
    coefficient = mesh.domain.formula(SEPARABLE if storage == "kronecker" else ENTANGLED)
    tested = coefficient * (diff(v, test) if test else v)
    system = System(mesh, ((diff(u, trial) if trial else u) - 1) * tested * dx)
    operator, (matrix, load) = system.operator(), brute_force(mesh, test, trial)
    vector = np.random.default_rng(0).normal(size=operator.size)

    assert operator.is_factored == (storage == "kronecker")
    assert operator.is_symmetric == (test == trial)
    np.testing.assert_allclose(operator.to_sparse().toarray(), matrix, atol=1e-12)
    np.testing.assert_allclose(operator @ vector, matrix @ vector, atol=1e-11)
    np.testing.assert_allclose(operator.diagonal().ravel(), matrix.diagonal(), atol=1e-12)
    np.testing.assert_allclose(system.load().ravel(), load, atol=1e-12)


@pytest.mark.parametrize("coefficient", [SEPARABLE, ENTANGLED])
def test_boundary_and_point_terms_integrate_what_they_should(coefficient):
    mesh = mesh_of("flat", 2)
    u, v = unknowns(mesh.domain)
    weight = mesh.domain.formula(coefficient)
    system = System(mesh, weight * (u - 1) * v * ds("xmax") - 3 * v * point(0.3, 0.4))
    assert system.operator().to_sparse().sum() == pytest.approx(6)
    assert system.load().sum() == pytest.approx(9)


def test_bilinear_elements_have_the_textbook_stencil():
    mesh = Mesh.over(Domain({"x": (0, 1), "y": (0, 1)}), 2)
    u, v = unknowns(mesh.domain)
    matrix = System(mesh, dot(grad(u), grad(v)) * dx).operator().to_sparse().toarray()
    np.testing.assert_allclose(3 * matrix[4], [-1, -1, -1, -1, 8, -1, -1, -1, -1])
