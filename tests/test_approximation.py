import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RegularGridInterpolator, make_interp_spline

import fem_relu.approximation as approximation
from fem_relu.approximation import (
    BASES,
    Samples,
    approximate,
    integrate,
    lp_error,
    modulus_of_smoothness,
    quadrature_weights,
    value_matrix,
    weight_matrix,
    zuo_cui_modulus,
)
from fem_relu.approximation.norms import gauss_integral
from fem_relu.errors import InputError, SolveError

RUNGE = "1/(1 + 25*x^2)"
SMOOTH = ["sigmoid", "softplus", "swish", "softswish"]
LOCAL = [name for name in BASES if name not in ("relu", "hinge")]
INTERPOLATING = [name for name in BASES if name not in ("hinge", "softswish-operator")]


def uneven(count, seed=0):
    return np.cumsum(np.random.default_rng(seed).uniform(0.2, 1, count))


def worst(formula, box, cells, **options):
    return lp_error(formula, approximate(formula, box, cells, **options), np.inf)


def test_the_matrices_are_the_printed_ones():
    n = 5
    second_differences = np.eye(n + 1) - 2 * np.eye(n + 1, k=1) + np.eye(n + 1, k=2)
    ramps = np.maximum(np.arange(n + 1) + 1 - np.arange(n + 1)[:, None], 0)
    np.testing.assert_array_equal(weight_matrix(n).toarray(), second_differences)
    np.testing.assert_array_equal(value_matrix(n).toarray(), ramps)
    np.testing.assert_array_equal(value_matrix(n, 2).toarray(), np.kron(ramps, ramps))
    second_differences[-2, -1], ramps[:, -1] = -1, 1
    np.testing.assert_array_equal(weight_matrix(n, constant=True).toarray(), second_differences)
    np.testing.assert_array_equal(value_matrix(n, constant=True).toarray(), ramps)


def test_kronecker_powers_apply_to_millions_of_values():
    values = np.random.default_rng(0).integers(0, 9, 101**3)
    np.testing.assert_array_equal(value_matrix(100, 3) @ (weight_matrix(100, 3) @ values), values)


def test_proposition_2_3_with_its_constant():
    x, y = uneven(7), np.random.default_rng(1).normal(size=7)
    matrix = weight_matrix(x, constant=True)
    ratio = (x[2] - x[0]) / (x[2] - x[1])
    np.testing.assert_allclose(matrix.toarray()[0, :3], [1, -ratio, ratio - 1])
    weights, at = matrix @ y, np.linspace(x[0], x[-1], 50)
    network = np.maximum((x[1:] - at[:, None]) / np.diff(x), 0) @ weights[:-1] + weights[-1]
    np.testing.assert_allclose(network, np.interp(at, x, y), atol=1e-13)
    np.testing.assert_allclose(approximate(y, points=x).relu_weights(), weights)


def test_section_4_sum_of_products_is_multilinear_interpolation():
    n, random = 4, np.random.default_rng(0)
    values, at = random.normal(size=(n + 1,) * 3), random.random((30, 3))
    units = np.maximum(np.arange(n + 1) + 1 - n * at.T[..., None], 0)
    network = np.einsum("ijk,pi,pj,pk->p", weight_matrix(n, 3) @ values, *units)
    twin = RegularGridInterpolator([np.linspace(0, 1, n + 1)] * 3, values)(at)
    np.testing.assert_allclose(network, twin, atol=1e-11)
    np.testing.assert_allclose(approximate(values)(*at.T), twin, atol=1e-14)


@pytest.mark.parametrize("degree", [2, 3, 4, 5, 9])
def test_powers_of_relu_agree_with_scipy(degree):
    x, y = uneven(14), np.random.default_rng(1).normal(size=14)
    at = np.linspace(x[0], x[-1], 50)
    twin = make_interp_spline(x, y, degree)(at)
    np.testing.assert_allclose(approximate(y, points=x, degree=degree)(at), twin, atol=1e-10)


@pytest.mark.parametrize("points", ["equispaced", "chebyshev"])
@pytest.mark.parametrize(
    ("basis", "degree", "order"),
    [("heaviside", 1, 1), ("hinge", 1, 2), *(("relu", k, k + 1) for k in (1, 2, 3, 4, 5))],
)
def test_orders_of_convergence(basis, degree, order, points):
    coarse, fine = (
        worst("exp(2*x)", (0, 1), n, basis=basis, degree=degree, points=points) for n in (40, 80)
    )
    assert np.log2(coarse / fine) == pytest.approx(order, abs=0.1)


@pytest.mark.parametrize("basis", SMOOTH)
def test_the_default_converges_where_the_papers_construction_stalls(basis):
    errors = [worst(RUNGE, (-1, 1), n, basis=basis) for n in (10, 20, 100, 1000)]
    assert (np.array(errors) < [0.12, 2e-3, 1e-7, 1e-8]).all()
    assert errors[3] < errors[2] / 10
    for n in (100, 1000):
        assert 2e-4 < worst(RUNGE, (-1, 1), n, basis=f"paper-{basis}") < 1.3e-3


@pytest.mark.parametrize("basis", SMOOTH)
def test_smooth_bases_converge_on_random_points(basis):
    def error(count):
        x = np.append(np.random.default_rng(0).uniform(-1, 1, count), [-1, 1])
        return worst(RUNGE, None, None, points=x, basis=basis)

    assert error(4000) < error(100) / 10 < 0.02


@pytest.mark.parametrize("basis", SMOOTH)
def test_the_papers_construction_is_its_dense_system(basis):
    n, activation = 12, getattr(approximation, basis)
    values, units = np.cos(np.arange(n + 1)), np.arange(n + 1)
    twin = np.linalg.solve(activation(units + 1 - units[:, None]), values)
    np.testing.assert_allclose(approximate(values, basis=f"paper-{basis}").weights(), twin, 1e-8)


@pytest.mark.parametrize("basis", INTERPOLATING)
def test_samples_come_back_on_unequal_axes(basis):
    x, y = uneven(90), uneven(5, seed=1)
    values = np.random.default_rng(2).normal(size=(90, 5))
    approximant = approximate(values, points=[x, y], basis=basis)
    np.testing.assert_allclose(approximant(x[:, None], y[None]), values, atol=1e-10)
    np.testing.assert_allclose(approximant(*np.meshgrid(x, y)), values.T, atol=1e-10)


@pytest.mark.parametrize("count", [2, 9, 100])
@pytest.mark.parametrize("basis", LOCAL)
def test_local_functions_equal_the_network_and_its_integral(basis, count):
    x, y = uneven(count), uneven(4, seed=1)
    approximant = approximate("cos(x/9) + x*y/50", points=[x, y], basis=basis)
    random = np.random.default_rng(3)
    at = [random.uniform(nodes[0], nodes[-1], 40) for nodes in (x, y)]
    units = [functions.units(p) for functions, p in zip(approximant.bases, at, strict=True)]
    network = np.einsum("ij,pi,pj->p", approximant.weights(), *units)
    np.testing.assert_allclose(approximant(*at), network, atol=1e-8)
    line = approximate(np.cos(x), points=x, basis=basis)
    network = line.bases[0].units(at[0]) @ line.weights()
    np.testing.assert_allclose(line(at[0]), network, atol=1e-9)
    # The coefficients alternate and can reach hundreds, so their sum sets the rounding.
    rounding = 2 * np.finfo(float).eps * np.abs(line.coefficients) @ np.abs(line.bases[0].integrals)
    assert line.integral() == pytest.approx(gauss_integral(line, [x], 9), abs=1e-13 + rounding)


def test_a_smooth_basis_that_cannot_hold_the_samples_says_so():
    noise = np.random.default_rng(0).normal(size=(10,) * 5)
    with pytest.raises(SolveError, match="too rough"):
        approximate(noise, basis="softplus")
    smooth = approximate("exp(x1 - x2*x3 + x4*x5)", [(0, 1)] * 5, 9, basis="softplus")
    assert smooth(*[0.5] * 5) == pytest.approx(np.exp(0.5), rel=1e-6)


def test_softswish_operator_is_the_normalised_sum_and_converges():
    def bump(t):
        return (approximation.softswish(t + 1) - approximation.softswish(t - 1)) / 2

    n, at = 60, np.linspace(-1, 1, 77)
    k = np.arange(-n, n + 1)
    bumps = bump(n * at[:, None] - k)
    operator = approximate("exp(x)", (-1, 1), 2 * n, basis="softswish-operator")
    np.testing.assert_allclose(operator(at), bumps @ np.exp(k / n) / bumps.sum(axis=1), atol=1e-13)
    errors = [worst(RUNGE, (-1, 1), 2 * n, basis="softswish-operator") for n in (10, 100, 1000)]
    np.testing.assert_allclose(errors, [8.9e-2, 6.6e-3, 7.4e-5], rtol=0.01)


def test_activations_do_not_overflow():
    x = np.array([-1e308, -800, 0, 800, 1e308])
    with np.errstate(over="raise", invalid="raise"):
        np.testing.assert_array_equal(approximation.sigmoid(x), [0, 0, 0.5, 1, 1])
        np.testing.assert_array_equal(approximation.softswish(x), [0, 0, 0.5, 1, 1])
        np.testing.assert_array_equal(approximation.swish(x), approximation.relu(x))
        np.testing.assert_array_equal(approximation.softplus(x), [0, 0, np.log(2), 800, 1e308])


def test_heaviside_holds_each_value_up_to_the_next_point():
    steps = approximate(np.arange(11.0), (0, 10 * 0.1), basis="heaviside")
    np.testing.assert_array_equal(steps([0, 0.05, 0.3, 0.7, 0.999, 1]), [0, 0, 3, 7, 9, 10])


def test_hinge_is_proposition_2_5():
    n, x = 20, np.linspace(0, 1, 101)
    weights = weight_matrix(n) @ (3 * np.cos(3 * np.linspace(0, 1, n + 1)))
    hinges = np.maximum(np.arange(n + 1) + 1 - n * x[:, None], 0) ** 2
    printed = -hinges @ weights / (2 * n) + np.sin(3) + weights[-1] / (2 * n)
    np.testing.assert_allclose(approximate("sin(3*x)", basis="hinge")(x), printed, atol=1e-13)
    from_calls = approximate(lambda x: np.sin(3 * x), basis="hinge")
    np.testing.assert_allclose(from_calls(x), printed, atol=1e-10)


def test_hinge_gives_biquadratics_back_from_any_source():
    def f(x, y):
        return x**2 * y**2 - 3 * x * y + y**2 + 2

    x, y = uneven(6), uneven(3, seed=1)
    for source in (f, "x^2*y^2 - 3*x*y + y^2 + 2", f(x[:, None], y)):
        assert lp_error(f, approximate(source, points=[x, y], basis="hinge"), np.inf) < 1e-9
    assert worst("where(x < 0.5, 0, (x - 0.5)^2)", (0, 1), 4, basis="hinge") < 1e-15


@pytest.mark.parametrize("basis", BASES)
def test_units_and_offsets_do_not_matter(basis):
    values, x = np.cos(np.arange(30) / 4), np.linspace(0.01, 0.99, 53)
    plain, tiny = (
        approximate(values, basis=basis),
        approximate(values * 1e-200, (0, 1e-9), basis=basis),
    )
    np.testing.assert_allclose(tiny(x * 1e-9) * 1e200, plain(x), atol=1e-11)
    if not basis.startswith("paper"):
        ripple = approximate(300 + 1e-3 * values, basis=basis)
        np.testing.assert_allclose((ripple(x) - 300) * 1e3, plain(x), atol=1e-8)


@given(st.permutations(range(14)))
def test_rows_in_any_order_with_repeats_give_the_grid(order):
    x, y = (np.resize(a.ravel(), 14)[order] for a in np.meshgrid([0, 0.3, 1], [1, 2, 4, 5]))
    x[x.argmax() :] = np.where(x == 0.3, 3 * 0.1, x)[x.argmax() :]
    for points in ({"x": x, "y": y}, [x, y], np.column_stack([x, y])):
        assert approximate(x * y, points=points)(0.7, 3) == pytest.approx(2.1)


def test_unsorted_axes_and_functions_of_one_point_work():
    assert approximate([[3, 2], [1, 0]], points=[[1, 0], [1, 0]])(1, 0) == 2
    assert approximate(math.exp, points=[1, 0, 0.5])(0.5) == math.exp(0.5)
    assert approximate(lambda x, y: x if x > y else y, [(0, 1)] * 2)(0.25, 0.5) == 0.5
    assert approximate("x + 0*y").space.names == ("x", "y")
    assert integrate(lambda x: 2) == pytest.approx(2)
    assert integrate("x1*x4", [(0, 2)] * 4, 1) == pytest.approx(16)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda: approximate([1, 2, 3], points=[0, 1, 1]), "at x = 1 disagree"),
        (lambda: approximate([1, np.nan, 3]), "is nan at x = 0.5"),
        (lambda: approximate(np.ma.masked_equal([1, 2, 3], 2)), "is nan at x = 0.5"),
        (lambda: approximate([1, 2, 3], points=[0, np.nan, 1]), "position 2 is nan"),
        (lambda: approximate([1, 2, 3], points=[0, 1]), "shape"),
        (lambda: approximate([1j, 2]), "complex"),
        (lambda: approximate([1]), "two or more"),
        (lambda: approximate([1, 2], cells=4), "cells: has no effect"),
        (lambda: approximate("1/x"), "is inf at x = 0"),
        (lambda: approximate("log(x)", (-1, 1), 3, basis="hinge"), "is nan at x = -1"),
        (lambda: approximate("sqrt(x)", basis="hinge"), "finite slopes"),
        (lambda: approximate("x + (x > 0.33)", basis="hinge"), "jump at 0.33"),
        (lambda: approximate("x")(1.1), "outside"),
        (lambda: approximate("x", basis="swish")(-0.1), "outside"),
        (lambda: approximate("x", basis="heaviside")(np.nan), "outside"),
        (lambda: approximate("x", (1, 0)), "lower first"),
        (lambda: approximate("x", cells=2.5), "cells"),
        (lambda: approximate("x*y*z", cells=10**5), "memory"),
        (lambda: approximate("x", cells=2, degree=3), "needs 4 points"),
        (lambda: approximate("x", degree=0), "degree"),
        (lambda: approximate("x", basis="sigmoid", degree=2), "no effect"),
        (lambda: approximate("x", basis="sigmod"), "did you mean 'sigmoid'"),
        (lambda: approximate("x", points="chebychev"), "did you mean 'chebyshev'"),
        (lambda: Samples.from_rows({"x": [0, 0, 1], "y": [0, 1, 0]}, [1] * 3), "x = 1, y = 1"),
        (lambda: approximate(np.ones(9999), points=[uneven(9999)] * 3), "must fill a grid"),
        (lambda: lp_error("x", approximate("x"), 0), "p: must"),
    ],
)
def test_bad_input_is_named(work, message):
    with pytest.raises(InputError, match=message):
        work()


@pytest.mark.parametrize("basis", [name for name in BASES if name != "hinge"])
def test_quadrature_weights_give_the_integral(basis):
    points, degree = [uneven(7), uneven(5, seed=1)], 3 if basis == "relu" else 1
    values = np.random.default_rng(0).normal(size=(7, 5))
    weights = quadrature_weights(points, basis=basis, degree=degree)
    expected = integrate(values, points=points, basis=basis, degree=degree)
    assert np.vdot(weights, values) == pytest.approx(expected, abs=1e-9)  # 3 digits an axis


def test_the_relu_rule_is_the_trapezoidal_rule_in_any_dimension():
    values = np.random.default_rng(0).normal(size=(4, 5, 6))
    expected = np.trapezoid(np.trapezoid(np.trapezoid(values, dx=1 / 5), dx=1 / 4), dx=1 / 3)
    assert integrate(values) == pytest.approx(expected, abs=1e-15)


@pytest.mark.parametrize("p", [0.1, 0.5, 1, 2, 7, 400])
def test_lp_errors_of_a_parabola(p):
    # On each cell the error is h^2 s (1 - s), whose p-th power integrates to a beta function.
    expected = 0.01 * math.exp((2 * math.lgamma(p + 1) - math.lgamma(2 * p + 2)) / p)
    assert lp_error("x^2", approximate("x^2", cells=10), p) == pytest.approx(expected, rel=1e-4)
    plane = approximate("1e200*x^2", [(0, 1), (0, 2)], [10, 1])
    assert lp_error("1e200*x^2", plane, p) == pytest.approx(1e200 * 2 ** (1 / p) * expected, 3e-3)


def test_the_maximum_error_is_found_between_the_samples():
    assert worst("x^3 + y^3", [(0, 1)] * 2, 1) == pytest.approx(4 / 27**0.5, rel=1e-12)


def test_classical_moduli():
    assert modulus_of_smoothness("sqrt(x)", 0.04) == pytest.approx(0.2)
    assert modulus_of_smoothness("abs(x)", 0.1, (-1, 1), order=2) == pytest.approx(0.2, rel=1e-6)
    assert modulus_of_smoothness("x > 0.5", 0.1, p=0.5) == pytest.approx(0.01, rel=2e-3)
    assert modulus_of_smoothness("3*x - 4*y", 0.1) == pytest.approx(0.5, rel=1e-4)
    assert modulus_of_smoothness("x", 5) == pytest.approx(1)
    assert modulus_of_smoothness("x", 5, p=1) == pytest.approx(0.25)
    assert modulus_of_smoothness(approximate([0, 2, 0], (0, 4)), 0.5) == pytest.approx(0.5)


def test_the_printed_modulus_does_not_vanish_with_t():
    assert zuo_cui_modulus(RUNGE, 1e-6, (-1, 1)) == pytest.approx(1)
    assert zuo_cui_modulus("3", 1e-6, p=0.5, constant=12) == pytest.approx(0.5)
    assert zuo_cui_modulus("x + y", 0.5, [(-1, 1)] * 2) == pytest.approx(5)
    assert zuo_cui_modulus(approximate([1, 2, 3]), 0.5) == pytest.approx(9)
