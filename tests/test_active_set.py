"""The constrained solvers against plain cvxopt, and their parts against slow twins."""

import cvxopt
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

from fem_relu import solve
from fem_relu.basis import Axis, Space, Spline
from fem_relu.basis.limited import limited_coefficients
from fem_relu.basis.tensor import open_grid
from fem_relu.problem.constraints import discretise
from fem_relu.solvers.constrained.coarsening import GalerkinOperator, refinement
from fem_relu.solvers.constrained.constraints import Constraints
from fem_relu.solvers.constrained.levels import Level
from fem_relu.solvers.constrained.solver import ConstrainedSolver
from fem_relu.solvers.inverses.quadratic import to_cvxopt
from fem_relu.solvers.settings import Settings

BOTH = [{"lower": "-0.02 - 0.02*x", "upper": 0.03}]
ROWS = [{"integral": "x*u", "lower": 0.002}, {"at": [0.3, 0.4], "value": 0.01}]
POLAR = {
    "box": {"r": [0.5, 1], "a": [0, "2*pi"]},
    "periodic": ["a"],
    "map": {"x": "r*cos(a)", "y": "r*sin(a)"},
}
CASES = {
    "linear": {},
    "cubic": {"grid.degree": 3},
    "stretched": {"grid.cells": [90, 5]},
    "skewed": {"equation.diffusion": [[1, 0.9], [0.9, 1]]},
    "jumps": {"equation.diffusion": "where(hypot(x, y) < 0.6, 0.01, 1)"},
    "cut": {"domain.keep": "x < 0.5 or y < 0.5", "grid.degree": 2},
    "polar": {"domain": POLAR, "grid.degree": 2},
    "rows": {"constraint": BOTH + ROWS},
    "floating": {"boundary": []},
    "three axes": {"domain.box.z": [0, 1], "grid.cells": [8, 9, 7]},
}
WAVY = {
    "domain": {"box": {"x": [0, 1], "y": [0, 1]}},
    "grid": {"cells": [21, 17], "degree": 1},
    "equation": {"source": "20*sin(7*x + 1)*cos(4*y)"},
    "boundary": [{"on": "all", "value": 0}],
    "constraint": BOTH,
}


def by_cvxopt(result):
    """The free coefficients from cvxopt's own sparse solver, with no scaling or shortcut."""
    system, free = result.system, result.system.free.ravel()
    limits = discretise(result.setup, system)
    rows = scipy.sparse.vstack([scipy.sparse.eye_array(free.size, format="csr")[free], limits.rows])
    rows = rows.tocsr()[:, free]
    lower = np.append(limits.lower.ravel()[free], limits.row_lower)
    upper = np.append(limits.upper.ravel()[free], limits.row_upper)
    equal = lower == upper
    below, above = np.isfinite(lower) & ~equal, np.isfinite(upper) & ~equal
    parts = (
        system.operator().to_sparse()[free][:, free],
        -system.load().ravel()[free],
        scipy.sparse.vstack([-rows[below], rows[above]]),
        np.append(-lower[below], upper[above]),
        *([rows[equal], lower[equal]] if equal.any() else []),
    )
    options = {"show_progress": False, "abstol": 1e-14, "reltol": 1e-13}
    answer = cvxopt.solvers.qp(*map(to_cvxopt, parts), options=options)
    assert answer["status"] == "optimal"
    return np.ravel(answer["x"])


@pytest.mark.parametrize("case", CASES)
def test_every_method_agrees_with_cvxopt(case):
    methods = ("auto", "multigrid", "qp")
    results = [solve(WAVY, {**CASES[case], "solver.method": method}) for method in methods]
    expected = by_cvxopt(results[0])
    assert results[1].solver.method == "active-set+multigrid"
    for result in results:
        assert result.summary()["contact"]["size"] > 0
        assert result.answer.state[0][result.system.free] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("method", ["auto", "multigrid", "qp"])
def test_convection_meets_the_complementarity_conditions(method):
    result = solve(WAVY, {"equation.velocity": [8, -3], "solver.method": method})
    system, values = result.system, result.answer.state[0]
    limits = discretise(result.setup, system)
    forces = system.operator() @ values - system.load()
    assert np.abs(values - (values - forces).clip(limits.lower, limits.upper))[
        system.free
    ].max() == pytest.approx(0, abs=1e-10)


@pytest.mark.parametrize("method", ["auto", "qp"])
def test_an_active_set_that_cycles_hands_over_to_cvxopt(method):
    # Plain active-set steps go round a cycle on this matrix, which is definite but no M-matrix.
    matrix = np.array([[4.0, 5, -5], [5, 9, -5], [-5, -5, 7]])
    line = solve(WAVY, {"domain.box": {"x": [0, 1]}, "grid.cells": 2, "equation.source": 0})
    operator = GalerkinOperator(
        line.mesh.space, scipy.sparse.csr_array(matrix), line.system.operator()
    )
    solver = ConstrainedSolver(operator, np.ones((1, 3), bool), Settings(method))
    ceiling = Constraints.none((1, 3)).with_bounds(upper=0)
    values, statistics, _ = solver.solve(np.array([[-2.0, -1, 3]]), np.zeros((1, 3)), ceiling)
    assert values[0] == pytest.approx([-0.5, 0, 0])
    assert statistics.method.startswith("qp")


@pytest.mark.parametrize("degree", [1, 2])
def test_steps_do_not_grow_with_the_grid(degree):
    for cells in (32, 256):
        result = solve("obstacle", {"grid.cells": cells, "grid.degree": degree, "report": None})
        assert result.solver.method.startswith("active-set")
        assert result.solver.iterations <= 6


@pytest.mark.parametrize("method", ["banded", "multigrid"])
def test_a_warm_start_follows_a_changing_load(method):
    result = solve(WAVY)
    system, values = result.system, result.answer.state[0]
    limits, operator = discretise(result.setup, system), system.operator()
    solver = ConstrainedSolver(operator, system.free, Settings(method))
    for factor in (1.05, 1.1, -1):
        values, _, forces = solver.solve(factor * system.load(), values, limits)
        cold = solve(WAVY, {"equation.source": f"{factor}*{WAVY['equation']['source']}"})
        assert values == pytest.approx(cold.answer.state[0], abs=1e-9)
        left = operator @ values - factor * system.load() - forces.total
        assert np.abs(left[system.free]).max() < 1e-9


@pytest.mark.parametrize("case", ["linear", "cubic", "jumps", "polar", "three axes"])
def test_truncated_operators_are_galerkin_products_after_each_change(case):
    operator = solve(WAVY, CASES[case]).system.operator()
    level = Level(operator, np.zeros(operator.size, bool), ["multigrid"])
    random, free = np.random.default_rng(0), np.ones(operator.size, bool)
    for _ in range(3):
        free = free ^ (random.random(operator.size) < 0.05)
        free[: operator.size // 10] = False
        level.inverse(free)(1.0 * free, 0.1)
        cut = scipy.sparse.diags_array(1.0 * free) @ level.transfer.matrix
        difference = level.faces.matrices[0].copy() - cut.T @ operator.to_sparse() @ cut
        assert abs(difference).max() < 1e-11


@st.composite
def axes(draw):
    widths = draw(st.lists(st.floats(0.2, 1), min_size=4, max_size=9))
    knots = np.cumsum([0, *widths])
    degree, periodic, broken = draw(st.integers(1, 5)), draw(st.booleans()), draw(st.booleans())
    return Axis(knots, degree, breaks=knots[2:3] if broken else (), periodic=periodic)


@given(axes())
def test_refinement_keeps_the_spline(coarse):
    fine = coarse.changed(np.union1d(coarse.knots, coarse.subdivided(2)[1::4]))
    x = np.linspace(coarse.start, coarse.end, 50)
    difference = fine.matrix(x) @ refinement(coarse, fine) - coarse.matrix(x)
    assert abs(difference).max() < 1e-9


@given(axes())
def test_limited_coefficients_reproduce_polynomials(axis):
    line = Axis(axis.knots, axis.degree, breaks=axis.breaks)
    space = Space([line, Axis([0, 0.3, 1], axis.degree, name="y")])

    def polynomial(x, y):
        return (x / line.length - 0.4) ** axis.degree * (1 - 2 * y**axis.degree)

    found = limited_coefficients(space, polynomial(*open_grid(space.greville)))
    assert found == pytest.approx(Spline.interpolating(space, polynomial).coefficients, abs=1e-9)
