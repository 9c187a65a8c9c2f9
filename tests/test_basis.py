import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from fem_relu.basis import Axis, ReluBasis, Space, Spline, apply
from fem_relu.basis.band_matrix import BandMatrix
from fem_relu.basis.tensor import along, apply_each, apply_sum, kronecker
from fem_relu.errors import InputError


@st.composite
def axes(draw, max_degree=10, name="x"):
    widths = draw(st.lists(st.floats(0.5, 2), min_size=1, max_size=6))
    knots = np.cumsum([draw(st.floats(-3, 3)), *widths])
    breaks = knots[draw(st.lists(st.integers(0, len(widths)), max_size=2))]
    degree = draw(st.integers(1, max_degree))
    return Axis(knots, degree, breaks=breaks, periodic=draw(st.booleans()), name=name)


def inside(axis, count=23):
    return np.random.default_rng(1).uniform(axis.start, axis.end, count)


@given(axes(), st.integers(0, 3))
def test_functions_agree_with_scipy(axis, order):
    coefficients = np.random.default_rng(0).normal(size=axis.size)
    twin = BSpline(axis.knot_vector, axis.unfolding @ coefficients, axis.degree)
    x = inside(axis)
    expected = twin(x, order) if order <= axis.degree else 0
    np.testing.assert_allclose(axis.matrix(x, order) @ coefficients, expected, atol=1e-8)


@given(axes())
def test_functions_sum_to_one_and_their_integrals_to_the_length(axis):
    np.testing.assert_allclose(axis.matrix(inside(axis)).sum(axis=1), 1)
    assert axis.integrals.sum() == pytest.approx(axis.length)


@pytest.mark.parametrize("degree", range(1, 7))
def test_periodic_functions_are_smooth_across_the_seam(degree):
    axis = Axis([0, 0.3, 0.5, 1], degree, periodic=True)
    for order in range(degree):
        jump = axis.matrix([0], order) - axis.matrix([1], order)
        assert abs(jump).max() < 1e-8


@given(axes(max_degree=5), st.integers(0, 2))
def test_relu_units_span_the_same_functions(axis, order):
    basis, x = ReluBasis(axis), inside(axis)
    coefficients = np.random.default_rng(0).normal(size=axis.size)
    weights = basis.from_splines(coefficients)
    expected = axis.matrix(x, order) @ coefficients
    np.testing.assert_allclose(basis(x, order) @ weights, expected, atol=1e-6)
    np.testing.assert_allclose(basis.to_splines(weights), coefficients, atol=1e-6)


@pytest.mark.parametrize("degree", range(1, 11))
def test_conversion_is_banded_and_right_at_every_degree(degree):
    axis = Axis(np.linspace(0, 1, 5), degree)
    basis = ReluBasis(axis)
    assert np.diff(basis.conversion.indptr).max() <= degree + 2
    x = inside(axis)
    np.testing.assert_allclose(basis(x) @ basis.conversion, axis.matrix(x).toarray(), atol=1e-8)


def test_degree_one_units_are_the_papers():
    n, x = 5, np.linspace(0, 1, 17)
    units = ReluBasis(Axis(np.linspace(0, 1, n + 1)))(x)
    np.testing.assert_allclose(
        units[:, :n], np.maximum(np.arange(1, n + 1) - n * x[:, None], 0), atol=1e-14
    )
    np.testing.assert_allclose(units[:, n], 1)


@given(axes(4, "x"), axes(4, "y"), axes(4, "z"))
def test_grid_and_scattered_evaluation_agree_with_the_kronecker_product(x, y, z):
    space = Space([x, y, z])
    spline = Spline(space, np.random.default_rng(0).normal(size=space.shape)).derivative("y")
    positions = [inside(x, 3), inside(y, 4), inside(z, 5)]
    matrices = [x.matrix(positions[0]), y.matrix(positions[1], 1), z.matrix(positions[2])]
    expected = (kronecker(matrices) @ spline.coefficients.ravel()).reshape(3, 4, 5)
    np.testing.assert_allclose(apply(matrices, spline.coefficients), expected, atol=1e-10)
    np.testing.assert_allclose(
        spline(*np.meshgrid(*positions, indexing="ij")), expected, atol=1e-10
    )
    turned = spline(*np.meshgrid(*positions, sparse=True))
    np.testing.assert_allclose(turned, expected.transpose(1, 0, 2), atol=1e-10)


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_interpolation_has_order_degree_plus_one(degree):
    x = np.linspace(0, 1, 1001)

    def error(cells):
        space = Space.uniform({"x": (0, 1)}, cells, degree, periodic=["x"])
        spline = Spline.interpolating(space, lambda x: np.sin(2 * np.pi * x))
        return np.abs(spline(x) - np.sin(2 * np.pi * x)).max()

    assert np.log2(error(32) / error(64)) == pytest.approx(degree + 1, abs=0.1)


def test_a_polynomial_is_integrated_differentiated_and_converted_exactly():
    space = Space.uniform({"x": (0, 1), "y": (1, 3)}, [3, 4], degree=3)
    spline = Spline.interpolating(space, lambda x, y: x**3 * y**2)
    assert spline.integral() == pytest.approx(26 / 12)
    assert spline.derivative("x").integral() == pytest.approx(26 / 3)
    assert spline.derivative("x").derivative("y")(0.5, 2) == pytest.approx(3)
    again = Spline.from_relu_weights(space, spline.relu_weights())
    np.testing.assert_allclose(again.coefficients, spline.coefficients, atol=1e-10)


def test_points_outside_are_refused():
    spline = Spline(Space.uniform({"x": (0, 1)}, 2), [0, 1, 2])
    with pytest.raises(InputError, match="outside"):
        spline(1.5)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("breaks", [[], [0.25], np.arange(1, 40, 3) / 40])
@pytest.mark.parametrize("degree", [1, 4])
def test_a_band_matrix_multiplies_as_its_sparse_twin_does(degree, breaks, periodic):
    axis = Axis(np.linspace(0, 1, 121), degree, breaks=breaks, periodic=periodic)
    random = np.random.default_rng(0)
    even, uneven = np.linspace(0, 1, 361), np.sort(random.uniform(size=200))
    for sparse in [axis.matrix(even), axis.matrix(even).T, axis.matrix(uneven)]:
        size = sparse.shape[1]
        for shape in [(3, size, 20), (40, size, 1)]:
            array = random.normal(size=shape)
            expected = np.einsum("ij,pjq->piq", sparse.toarray(), array)
            np.testing.assert_allclose(BandMatrix(sparse).product(array), expected, atol=1e-13)
            np.testing.assert_allclose(along(BandMatrix(sparse), array, 1), expected, atol=1e-13)


@given(st.lists(st.tuples(*[st.integers(0, 1)] * 4), min_size=1, max_size=6))
def test_shared_steps_leave_a_sum_of_products_as_it_is(picks):
    random = np.random.default_rng(0)
    matrices = [random.normal(size=(2, rows, 4)) for rows in (3, 6, 5)]
    matrices = [list(pair) for pair in matrices]
    arrays = [random.normal(size=(4, 4, 4)), random.normal(size=(4, 1, 4))]
    choices = [[own[i] for own, i in zip(matrices, pick, strict=False)] for pick in picks]
    products = [(own, arrays[pick[3]]) for own, pick in zip(choices, picks, strict=True)]
    np.testing.assert_allclose(
        apply_sum(products), sum(apply(*own) for own in products), atol=1e-12
    )
    expected = [apply(own, arrays[0]) for own in choices]
    np.testing.assert_allclose(apply_each(choices, arrays[0]), expected, atol=1e-12)
