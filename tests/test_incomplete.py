import numpy as np
import pytest

from fem_relu.assembly.domain import Domain
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import dx, unknowns
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import diff, dot, grad
from fem_relu.assembly.system import System
from fem_relu.solvers.incomplete import incomplete_inverse


@pytest.mark.parametrize("degree", [1, 3])
def test_on_a_band_there_is_no_fill_to_drop_and_the_inverse_is_exact(degree):
    domain = Domain({"x": (0, 1)})
    u, v = unknowns(domain)
    form = (dot(grad(u), grad(v)) + 9 * diff(u, "x") * v) * dx
    system = System(Mesh.over(domain, 12, degree), form, [Fixed(u)])
    operator, free = system.operator(), system.free
    wanted = free * np.random.default_rng(0).normal(size=system.shape)
    np.testing.assert_allclose(
        incomplete_inverse(operator, free)(operator @ wanted), wanted, atol=1e-12
    )
