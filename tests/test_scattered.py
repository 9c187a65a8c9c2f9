import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fem_relu.approximation import approximate
from fem_relu.approximation.banded import solve_banded_along
from fem_relu.approximation.splines import interpolating_axis
from fem_relu.basis import Axis, Space, Spline
from fem_relu.basis.scattered import (
    KERNEL_POINTS,
    evaluate_compiled,
    evaluate_scattered,
    interpolate_compiled,
)
from fem_relu.errors import InputError


@st.composite
def spaces(draw):
    axes, dimension = [], draw(st.integers(1, 4))
    for index in range(dimension):
        widths = 10.0 ** np.array(draw(st.lists(st.integers(-6, 0), min_size=1, max_size=9)))
        knots = np.cumsum([draw(st.floats(-3, 3)), *widths])
        breaks = knots[draw(st.lists(st.integers(0, len(widths)), max_size=2))]
        degree, periodic = draw(st.integers(1, 10 // dimension)), draw(st.booleans())
        axes.append(Axis(knots, degree, breaks=breaks, periodic=periodic, name=f"x{index}"))
    return Space(axes)


@given(spaces(), st.data())
def test_the_kernels_agree_with_numpy_inside_cells_and_on_either_side_of_knots(space, data):
    random = np.random.default_rng(0)
    unfolded = space.unfold(random.normal(size=space.shape))
    points = []
    for axis in space:
        places = random.uniform(0, axis.cells, 300)
        places[::2] = places[::2].round()
        points.append(np.interp(places, np.arange(axis.cells + 1), axis.knots))
    orders = [data.draw(st.integers(0, 2)) for _ in space]
    sides = [data.draw(st.integers(-1, 1)) for _ in space]
    expected = evaluate_scattered(space, unfolded, points, orders, sides)
    found = evaluate_compiled(space, unfolded, points, orders, sides)
    term_sizes = [
        np.abs(axis.local_values(*axis.locate(x, side), order)).max(axis=1)
        for axis, x, order, side in zip(space, points, orders, sides, strict=True)
    ]
    assert (np.abs(found - expected) <= 1e-12 * np.prod(term_sizes, axis=0)).all()


def test_many_points_give_a_polynomial_back_and_one_outside_is_refused():
    space = Space.uniform({"x": (0, 1), "y": (0, 1)}, [7, 5], degree=2)
    spline = Spline.interpolating(space, lambda x, y: x**2 * y)
    x, y = np.random.default_rng(0).random((KERNEL_POINTS + 1, 2)).T
    np.testing.assert_allclose(spline(x, y), x**2 * y, atol=1e-14)
    for wrong in (1.01, np.nan):
        y[-1] = wrong
        with pytest.raises(InputError, match="outside"):
            spline(x, y)


def test_few_points_load_no_compiler():
    script = (
        "import sys, numpy; from fem_relu.basis import Space, Spline;"
        "Spline(Space.uniform({'x': (0, 1)}, 1), [0, 1])(numpy.linspace(0, 1, 10**5));"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@given(st.integers(2, 10), st.integers(11, 300), st.integers(0, 99))
def test_elimination_without_pivoting_equals_the_banded_solve(degree, count, seed):
    random = np.random.default_rng(seed)
    x = np.cumsum(10 ** random.uniform(-1, 0, count))
    axis, values = interpolating_axis(x, degree, "x"), random.normal(size=(count, 2))
    plain = solve_banded_along(axis.matrix(x), values, 0)
    assert np.abs(interpolate_compiled(axis, x, values) - plain).max() < 1e-9 * np.abs(plain).max()


def test_a_long_unsorted_cubic_is_reproduced():
    x = np.random.default_rng(0).permutation(np.linspace(0, 1, KERNEL_POINTS) ** 1.5)
    cubic = approximate(x**3 - x, points=x, degree=3)
    assert cubic([0.1, 0.75]) == pytest.approx([-0.099, -0.328125], abs=1e-13)
