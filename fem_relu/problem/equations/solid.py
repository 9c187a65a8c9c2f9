"""What the readers of elasticity and of plates share."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.forms import TRIAL
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import angles
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression, Points, Program, Steps, call, evaluate, where
from fem_relu.problem.checks import require_definite
from fem_relu.problem.scope import Scope


class Material:
    """A stiffness under the name `modulus`, Poisson's ratio and the density.

    The voxels where an image of the stiffness is zero are cut out. `inertia` is the density
    under [time] or [eigen], and zero without them.
    """

    def __init__(self, scope: Scope, modulus: str) -> None:
        self.scope, self.key, tables = scope, f"equation.{modulus}", scope.problem.tables
        self.stiffness = scope.formula(self.key, getattr(tables.equation, modulus), default=1)
        if isinstance(self.stiffness, Steps) and not self.stiffness.array.all():
            if not self.stiffness.array.any():
                raise InputError(f"{self.key}: is zero on every voxel, so nothing is left")
            scope.domain.void = call("==", self.stiffness, 0)
        self.poisson = scope.formula("equation.poisson", tables.equation.poisson)
        self.density = scope.formula("equation.density", tables.equation.density, default=1)
        self.inertia = self.density if tables.time or tables.eigen else ZERO
        self.notes = []
        if tables.equation.density is not None and self.inertia is ZERO:
            self.notes.append("The density counts only under [time] or [eigen]; it adds no weight.")

    def check(self, mesh: Mesh, may_keep_volume: bool) -> None:
        """Refuse a material whose energy is not positive. Only a thin body may keep its volume."""
        require_definite(self.scope, mesh, self.key, self.stiffness, strict=True)
        if self.inertia is not ZERO:
            require_definite(self.scope, mesh, "equation.density", self.density, strict=True)
        if TRIAL in self.poisson.names:
            return
        points = mesh.survey()
        if isinstance(self.poisson, Steps):
            points = mesh.grid([(own[1:] + own[:-1]) / 2 for own in self.poisson.edges.values()])
        points = Points({"t": np.zeros(()), **points})
        (ratios,) = Program([where(mesh.inside, self.poisson, 0)]).finite(points)
        bad = (ratios <= -1) | (ratios > 0.5 if may_keep_volume else ratios >= 0.5)
        if bad.any():
            found = f"{ratios[bad][0]:.6g}"
            if self.poisson.names:
                first = int(np.broadcast_to(bad, points.shape).argmax())
                found += f" at {self.scope.place(points.at(first))}"
            hint = "; for an incompressible material use 0.4999" * bool(ratios[bad][0] == 0.5)
            raise InputError(f"equation.poisson: must lie between -1 and 0.5, not {found}{hint}")


def read_vector(scope: Scope, key: str, value: Any, **options: Any) -> Array:
    """A list with an entry for each coordinate; on a line, the entry alone will do."""
    alone = scope.domain.dimension == 1 and not isinstance(value, list | tuple)
    return scope.vector(key, [value] if alone else value, **options)


def entries_by_name(
    letter: str, matrix: Array, domain: Domain
) -> Iterator[tuple[str, Expression, bool]]:
    """The entries of a symmetric matrix, as "sxy" or "shoop", and whether each is worth showing."""
    names = list(domain.physical)
    for (i, first), (j, second) in product(enumerate(names), repeat=2):
        yield f"{letter}{first}{second}", matrix[i, j], i <= j
    if angles(domain):
        yield f"{letter}hoop", matrix[len(names), len(names)], True
    if len(matrix) == 3 == len(names) + angles(domain) + 1 and "z" not in names:
        yield f"{letter}zz", matrix[2, 2], matrix[2, 2] is not ZERO


def sides_on_axis(domain: Domain) -> list[str]:
    """The sides where the radius is zero."""
    if not angles(domain):
        return []
    radius, points, found = domain.physical["r"], domain.map.survey(), []
    for label, (index, side) in domain.sides.items():
        name = domain.names[index]
        on_side = Points({**points, name: np.array(domain.bounds[name][side > 0])})
        if evaluate(radius, on_side).max() <= 1e-12 * evaluate(radius, points).max():
            found.append(label)
    return found
