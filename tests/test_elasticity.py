import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fem_relu
from fem_relu import InputError

EXACT = {
    1: ["exp(x)*sin(3*x)"],
    2: ["exp(x*y)*sin(2*x + y)", "cos(x - 2*y)"],
    3: ["sin(x + y*z)", "cos(x - 2*y + z)", "exp(x*z - y)"],
}
LEFT = {"on": "xmin", "value": 0}
RING = {
    "box": {"s": [1, 2], "a": [0, "2*pi"]},
    "periodic": ["a"],
    "map": {"x": "s*cos(a)", "y": "s*sin(a)"},
}


def problem(domain, cells, degree, boundary, **equation):
    if isinstance(domain, int):
        domain = {"box": {name: [0, 1] for name in "xyzw"[:domain]}}
    if "exact" in equation:
        equation.setdefault("force", "manufactured")
    return {
        "domain": domain,
        "grid": {"cells": cells, "degree": degree},
        "equation": {"type": "elasticity", "poisson": 0.3, **equation},
        "boundary": boundary,
    }


def solve(*arguments, more=None, **equation):
    return fem_relu.solve(problem(*arguments, **equation), more)


def orders(domain, cells, degree, boundary, **equation):
    coarse, fine = (
        solve(domain, np.multiply(n, cells), degree, boundary, **equation).errors for n in (1, 2)
    )
    return [np.log2(coarse[norm] / fine[norm]) for norm in ("l2", "h1")]


def mixed(side):
    return [{"on": side, "value": "exact"}, {"on": "all", "traction": "exact"}]


@pytest.mark.parametrize(
    ("dimension", "cells", "degree"), [(1, 8, 2), (2, 12, 1), (2, 8, 2), (2, 8, 3), (3, 5, 1)]
)
def test_orders_with_a_varying_modulus_and_tractions(dimension, cells, degree):
    found = orders(dimension, cells, degree, mixed("xmin"), exact=EXACT[dimension], young="2 + x")
    assert found == pytest.approx([degree + 1, degree], abs=0.3)


def test_order_about_an_axis_that_the_body_touches():
    domain = {"box": {"z": [0, 1], "r": [0, 1]}, "coordinates": "cylindrical"}
    exact = ["cos(r)*exp(z)", "sin(r)*cos(2*z)"]
    assert orders(domain, 6, 2, mixed("zmin"), exact=exact) == pytest.approx([3, 2], abs=0.3)


@pytest.mark.parametrize(
    ("dimension", "plane", "along", "across"),
    [(2, "stress", 1, -0.3), (2, "strain", 0.91, -0.39), (3, None, 1, -0.3)],
)
def test_a_bar_on_rollers_follows_hooke(dimension, plane, along, across):
    rollers = [{"on": f"{name}min", "value": {name: 0}} for name in "xyz"[:dimension]]
    boundary = [*rollers, {"on": "xmax", "pressure": -6}]
    result = solve(dimension, 2, 1, boundary, young=3, plane=plane)
    corner = [1] * dimension
    assert result.u(*corner)[:2] == pytest.approx([2 * along, 2 * across])
    third = 1.8 * (plane == "strain")
    wanted = {"sxx": 6, "syy": 0, "sxy": 0, "szz": third, "s1": 6, "s2": third, "s3": 0}
    wanted |= {"ezz": 0 if third else -0.6, "von_mises": (36 - 6 * third + third**2) ** 0.5}
    wanted |= {"energy": 6 * along, "mean_stress": 2 + third / 3}
    assert {name: result.field(name)(*corner) for name in wanted} == pytest.approx(wanted, abs=1e-6)


@given(st.lists(st.integers(-9, 9), min_size=9, max_size=9))
def test_principal_stresses_are_the_eigenvalues(entries):
    from fem_relu.assembly.notation import tensor
    from fem_relu.physics.elasticity import principal_stresses

    stress = np.reshape(entries, (3, 3)) + np.reshape(entries, (3, 3)).T
    found = [own.value for own in principal_stresses(tensor(stress))]
    assert found == pytest.approx(np.linalg.eigvalsh(stress)[::-1], abs=1e-6)


def test_nafems_le1():
    domain = {
        "box": {"s": [0, 1], "a": [0, "pi/2"]},
        "map": {"x": "(2 + 1.25*s)*cos(a)", "y": "(1 + 1.75*s)*sin(a)"},
    }
    rollers = [{"on": "amin", "value": {"y": 0}}, {"on": "amax", "value": {"x": 0}}]
    boundary = [*rollers, {"on": "smax", "pressure": -10e6}]
    result = solve(domain, 20, 4, boundary, young=210e9, plane="stress")
    assert result.field("syy")(2, 0) == pytest.approx(92.7e6, abs=0.15e6)


@pytest.mark.parametrize(("coordinates", "hoop"), [("cylindrical", 5 / 3), ("spherical", 5 / 7)])
def test_lame_on_one_axis(coordinates, hoop):
    domain = {"box": {"r": [1, 2]}, "coordinates": coordinates}
    result = solve(domain, 16, 4, [{"on": "rmin", "pressure": 1}])
    assert [result.field(name)(1) for name in ("srr", "shoop")] == pytest.approx([-1, hoop], 1e-4)


def test_stresses_on_the_axis_are_finite():
    domain = {"box": {"r": [0, 1], "z": [0, 1]}, "coordinates": "cylindrical"}
    result = solve(domain, 3, 1, [{"on": "all", "pressure": 2}])
    assert [result.field(name)(0, 0.5) for name in ("srr", "shoop", "szz")] == pytest.approx(
        [-2] * 3
    )


def test_point_forces_are_reciprocal():
    def pushed(at, strength):
        return solve(2, 6, 2, [LEFT], more={"point_source": [{"at": at, "strength": strength}]}).u

    one, other = [0.9, 0.3], [0.4, 1]
    assert pushed(one, [1, 0])(*other)[1] == pytest.approx(pushed(other, [0, 1])(*one)[0])


def test_layers_break_the_basis():
    boundary = [LEFT, {"on": "xmax", "traction": {"x": 1}}]
    result = solve(2, 3, 2, boundary, young="where(x < 0.4, 1, 10)", poisson=0)
    assert result.u(1, 0.5) == pytest.approx([0.46, 0], abs=1e-12)


@pytest.mark.parametrize("poisson", [0.4999, 0.4999999])
def test_degree_one_does_not_lock(poisson):
    more = {"grid.degree": 1, "grid.cells": 32, "equation.plane": "strain"}
    more |= {"equation.poisson": poisson, "equation.young": 240.565, "report": {}}
    result = fem_relu.solve("cook-membrane", more | {"boundary[1].traction": [0, 6.25]})
    assert result.u(48, 60)[1] == pytest.approx(8.07, rel=0.02)


def test_a_rubber_tube_has_the_right_stresses_at_degree_one():
    domain = {"box": {"r": [1, 2], "z": [0, 1]}, "coordinates": "cylindrical"}
    boundary = [{"on": "rmin", "pressure": 1}, {"on": ["zmin", "zmax"], "value": {"z": 0}}]
    result = solve(domain, [32, 2], 1, boundary, poisson=0.49999)
    radii = np.linspace(1, 2, 50)
    assert result.u(radii, 0.3)[0] == pytest.approx(2 / radii, rel=2e-3)
    assert result.field("shoop")(radii, 0.3) == pytest.approx((1 + 4 / radii**2) / 3, rel=0.02)


def test_order_of_a_nearly_incompressible_body_at_degree_one():
    exact = ["sin(2*x)*cos(2*y)", "-cos(2*x)*sin(2*y)"]
    found = orders(2, 8, 1, mixed("xmin"), exact=exact, poisson=0.499999)
    assert found == pytest.approx([2, 1], abs=0.2)


@pytest.mark.parametrize(("dimension", "cells", "degree"), [(2, 3, 2), (2, 100, 1), (3, 10, 1)])
def test_a_free_body_under_pressure_shrinks_about_its_centre(dimension, cells, degree):
    result = solve(dimension, cells, degree, [{"on": "all", "pressure": 1}], poisson=0)
    assert result.u(*[1] * dimension) == pytest.approx([-0.5] * dimension, rel=1e-7)


@pytest.mark.parametrize(("degree", "cells"), [(1, [4, 32]), (3, [4, 16])])
def test_a_free_ring_keeps_its_order_though_it_cannot_turn_exactly(degree, cells):
    exact, boundary = ["x*y^2 - x", "x^2*y + y/2"], [{"on": "all", "traction": "exact"}]
    found = orders(RING, cells, degree, boundary, exact=exact)
    assert found[0] > degree + 0.7
    assert found[1] > degree - 0.3


PULLED = {"on": "xmax", "traction": [1, 0]}
COUPLE = [{"on": "xmin", "traction": [0, -1]}, {"on": "xmax", "traction": [0, 1]}]
PIN = {"on": "xmin", "where": "y == 0.5", "value": 0}


@pytest.mark.parametrize(
    ("domain", "boundary"),
    [
        (2, [PULLED]),
        (2, COUPLE),
        (2, [{"on": "ymin", "value": {"y": 0}}, PULLED]),
        (2, [PIN, COUPLE[1]]),
        (3, [{"on": "xmin", "where": "y == 0", "value": 0}, {"on": "ymax", "pressure": 1}]),
        (RING, [{"on": "smax", "traction": ["-y", "x"]}]),
        (RING, [{"on": "smax", "pressure": "1 + 1e-3*x"}]),
    ],
)
def test_unbalanced_loads_on_a_free_body_are_refused(domain, boundary):
    with pytest.raises(InputError, match="free to move"):
        solve(domain, 8, 1, boundary)


def test_a_partly_held_body_is_solved_if_its_loads_balance():
    result = solve(2, 4, 1, [{"on": "xmin", "value": {"x": 0}}, PULLED], plane="stress")
    assert result.u(1, 1) == pytest.approx([1, -0.15])
    assert solve(2, 8, 1, [PIN, PULLED]).u(1, 0.5)[1] == pytest.approx(0, abs=1e-10)


def test_springs_hold_a_body_along_their_direction_only():
    springs = {"on": "xmin", "traction": ["-4*ux", 0]}
    assert solve(2, 2, 1, [springs, PULLED], poisson=0).u(1, 1) == pytest.approx([1.25, 0])


def test_a_periodic_strip_can_shift_but_not_turn():
    domain = {"box": {"x": [0, 1], "y": [0, 1]}, "periodic": ["x"]}
    boundary = [{"on": "ymin", "traction": [-1, 0]}, {"on": "ymax", "traction": [1, 0]}]
    assert solve(domain, 4, 2, boundary).u(0.3, 1) == pytest.approx([1.3, 0])


def test_an_image_with_zeros_is_the_same_as_a_cut_out():
    image = np.ones((4, 4))
    image[2:, 2:] = 0
    cut = {"box": {"x": [0, 1], "y": [0, 1]}, "keep": "x < 0.5 or y < 0.5"}
    one, other = (solve(d, 8, 2, [LEFT], young=e, force=[0, -1]) for d, e in [(2, image), (cut, 1)])
    assert one.u(1, 0.2) == pytest.approx(other.u(1, 0.2))


def test_a_uniform_pressure_on_a_staircase_is_exactly_hydrostatic():
    domain = {"box": {"x": [0, 1], "y": [0, 1]}, "keep": "hypot(x - 0.43, y - 0.56) > 0.2"}
    result = solve(domain, 16, 1, [{"on": "all", "pressure": 1}], plane="stress")
    assert result.field("sxx")([0.1, 0.7], 0.5) == pytest.approx([-1, -1])


def test_a_part_that_hangs_by_a_corner_turns_about_it():
    image = np.eye(2)
    with pytest.raises(InputError, match="free to move"):
        solve(2, 4, 1, [LEFT], young=image, force=[0, -1])
    result = solve(2, 4, 1, [LEFT], young=image, force=[1, 1])
    assert result.field("sxx")(0.9, 0.6) == pytest.approx(result.field("syy")(0.6, 0.9))


@given(st.integers(0, 10**6), st.sampled_from([(6, 5), (3, 3, 3)]), st.booleans(), st.booleans())
def test_rigid_modes_are_the_whole_null_space(seed, shape, is_held, is_periodic):
    from fem_relu.assembly.system import System
    from fem_relu.problem.loading import load
    from fem_relu.problem.setup import Setup

    image = (np.random.default_rng(seed).random(shape) < 0.4) * 1.0
    image.flat[0] = 1
    data = problem(
        len(shape), shape, 1 + seed % 2 * (len(shape) == 2), [LEFT] * is_held, young=image
    )
    setup = Setup(load(data, {"domain.periodic": ["y"] * is_periodic}))
    mesh = setup.stated_mesh()
    model = setup.equation.model(mesh)
    system = System(mesh, model.form, model.fixed)
    operator, free = system.operator(), system.free.ravel()
    kernel, matrix = model.find_kernel(system, operator), operator.to_sparse().toarray()
    if kernel is not None:
        assert np.abs(matrix[free] @ kernel.modes).max() < 1e-9
        assert kernel.pins.sum() == np.linalg.matrix_rank(kernel.modes.toarray()[free])
        free = free & ~kernel.pins.ravel()
    assert np.linalg.eigvalsh(matrix[free][:, free])[0] > 1e-10


@pytest.mark.parametrize(("dimension", "cells", "degree"), [(2, 32, 1), (2, 16, 3), (3, 8, 1)])
def test_iterations_do_not_grow_with_the_grid(dimension, cells, degree):
    options = {"force": [1] * dimension, "more": {"solver.method": "fast-diagonalisation"}}
    coarse, fine = (
        solve(dimension, n * cells, degree, [LEFT], **options).solver.iterations for n in (1, 3)
    )
    assert fine <= min(coarse + 8, 45)


@pytest.mark.parametrize(
    ("lengths", "cells", "degree", "held"),
    [
        ([100, 1], [200, 4], 2, "xmin"),
        ([50, 1, 1], [20, 2, 2], 2, "xmin"),
        ([1, 1, 0.02], [12, 12, 2], 1, "xmin"),
        ([1, 1, 0.1], [24, 24, 4], 1, "all"),
    ],
)
def test_iterations_do_not_grow_with_slenderness(lengths, cells, degree, held):
    domain = {"box": {name: [0, length] for name, length in zip("xyz", lengths, strict=False)}}
    data = problem(domain, cells, degree, [{"on": held, "value": 0}], force=[1] * len(cells))
    fast, slow = (
        fem_relu.solve(data, {"solver.method": method})
        for method in ("fast-diagonalisation", "banded")
    )
    assert fast.solver.iterations <= 50
    assert fast.u[-1].error(slow.u[-1]) <= 1e-6 * slow.u[-1].error(0)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"equation.poisson": 0.5}, "equation.poisson.*0.4999"),
        ({"equation.poisson": "x - 2"}, "equation.poisson.* at x ="),
        ({"equation.young": -1}, "equation.young: must be positive"),
        ({"equation.young": np.zeros((2, 2))}, "equation.young: is zero"),
        ({"equation.source": 1}, "equation.force, a vector"),
        ({"equation.force": 1}, "equation.force: needs a list of 2"),
        ({"equation.force": "manufactured"}, "needs equation.exact"),
        ({"equation.diffusion": 1}, "equation.diffusion: has no effect"),
        ({"boundary[0].value": {"z": 0}}, r"boundary\[0\].value.z: is no component"),
        ({"boundary[0].value": {}}, "names no component"),
        ({"boundary[0].value": [0, 0, 0]}, "needs 2 entries"),
        ({"boundary": [{"on": "all", "flux": 1}]}, "use value or traction or pressure"),
        ({"domain.box.z": [0, 1], "equation.plane": "stress"}, "equation.plane: has no effect"),
        ({"domain.box.z": [0, 1], "domain.box.w": [0, 1]}, "1 to 3 axes"),
        ({"domain": RING, "domain.box.a": [0, 1]}, "repeating sector"),
        ({"report.pull": {"integral": "sxx*nx"}}, "normal"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        solve(2, 2, 1, [LEFT], more=changes)
