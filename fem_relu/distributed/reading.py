"""Read a problem on each rank, with only a part of each image, and agree on its grid."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from math import prod
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.grids import build_space
from fem_relu.basis import Axis, Space
from fem_relu.distributed.axes import distances, interpolation_reach
from fem_relu.distributed.meshes import Surroundings
from fem_relu.distributed.partition import arrange, block_of
from fem_relu.distributed.team import Team
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Steps, call, walk
from fem_relu.memory import require_memory
from fem_relu.problem.equations.diffusion import DiffusionEquation
from fem_relu.problem.loading import Problem
from fem_relu.problem.schema import Image
from fem_relu.problem.scope import Scope
from fem_relu.problem.setup import Setup

BYTES_PER_ENTRY = 30
"""The least that an entry of the matrix takes, between SciPy's copy and PETSc's."""

type Choice = Callable[[Sequence[Array]], list[Array]]
"""From the edges of an image's voxels along each axis, the indices of those to read."""


class PartialScope(Scope):
    """A scope whose images hold only the voxels that `choose` picks, and are wrong elsewhere."""

    def __init__(self, problem: Problem, choose: Choice) -> None:
        self._choose = choose
        self.shapes: dict[Steps, tuple[int, ...]] = {}
        """The shape of the whole of each image."""
        super().__init__(problem)

    def image(self, key: str, table: Image, part: Any = None) -> Steps:
        edges: dict[str, Array] = {}
        shape: list[int] = []

        def chosen(voxels: Array) -> Array:
            shape.extend(voxels.shape)
            bounds = self.domain.bounds
            every = [np.linspace(*bounds[n], k + 1) for n, k in zip(bounds, shape, strict=True)]
            lines = self._choose(every)
            for name, own, line in zip(bounds, every, lines, strict=True):
                # Round a period the voxels come in two runs, and the gap joins the first.
                edges[name] = own[np.append(line, line[-1] + 1)]
            return np.ascontiguousarray(voxels[np.ix_(*lines)])

        if Path(table.image).suffix.lower() == ".npy":
            image = Steps(super().image(key, table, chosen), edges)
        else:
            # A picture is decoded whole, and what its labels mean depends on all its colours.
            image = Steps(chosen(super().image(key, table)), edges)
        self.shapes[image] = tuple(shape)
        return image


def read_share(team: Team, problem: Problem) -> tuple[Setup, Surroundings]:
    """The problem and its mesh as this rank sees them.

    The grid depends on where the images jump, and a rank's part of them on the grid. So each
    first looks through an even share of the voxels, and then reads those under its block.
    """
    scope = PartialScope(problem, partial(_even_share, team))
    setup = Setup(problem, scope)
    space = _agreed_space(team, setup, scope)
    # The value at the centre of a disc is a mean all round it, so one rank takes every angle.
    merged = {index for own in setup.domain.collapsed_sides.values() for index in own}
    if (runs := arrange(space.cells, team.size, merged)) is None:
        kept = "".join(f", and {space.names[index]} stays whole" for index in sorted(merged))
        raise InputError(
            f"grid.cells: {' x '.join(map(str, space.cells))} cells cannot be cut into "
            f"{team.size} blocks{kept}; use fewer ranks"
        )
    block = block_of(runs, team.rank)
    entries = prod(float(min(2 * axis.degree + 1, axis.size)) * axis.size for axis in space)
    need = BYTES_PER_ENTRY * entries * team.on_machine / team.size
    require_memory(need, f"the part of the matrix on one machine ({team.on_machine} ranks)")
    margins = _margins(setup, space, block)
    if scope.shapes:
        del setup
        scope = PartialScope(problem, partial(_under_cells, space, block, margins))
        setup = Setup(problem, scope)
    if team.any(setup.domain.void is not ZERO):
        # The voxels read here may all conduct, though others do not.
        assert isinstance(setup.equation, DiffusionEquation)
        diagonal = np.atleast_2d(setup.equation.physics.diffusion).diagonal()
        setup.domain.void = reduce(and_, (call("==", entry, 0) for entry in diagonal))
    return setup, Surroundings(team, setup.domain, space, runs, margins, bool(scope.shapes))


def _agreed_space(team: Team, setup: Setup, scope: PartialScope) -> Space:
    followed = [scope.shapes[node] for node in walk(*scope.data) if node in scope.shapes]
    setup.voxels = voxels = np.lcm.reduce(followed).tolist() if followed else None
    if setup.is_adaptive:
        raise InputError("grid: under MPI the grid must be stated; give grid.cells or grid.knots")
    domain, degree = setup.domain, setup.tables.grid.degree or 1
    axes: list[Axis] = []
    for index, (name, cells) in enumerate(zip(domain.names, setup.stated_cells(), strict=True)):
        # One axis at a time, since the whole space would be refused as too large for a machine.
        line = Domain({name: list(domain.box[name])}, periodic=[name] * (name in domain.periodic))
        breaks = {name: team.union(setup.breaks[name])}
        axes += build_space(line, degree, [cells], breaks, voxels=voxels and [voxels[index]]).axes
    return Space(axes)


def _margins(setup: Setup, space: Space, block: Sequence[slice]) -> list[int]:
    """How many cells round its block a rank must see along each axis.

    Its functions reach `degree` cells out, and those that they meet there as far again.
    """
    held = [
        own for key, own in setup.scope.formulas.items() if key.endswith(("].value", ".ambient"))
    ]
    interpolates = space.degree > 1 and any(value.names for value in held)
    return [
        2 * axis.degree + 1 + (interpolation_reach(axis, run) if interpolates else 0)
        for axis, run in zip(space, block, strict=True)
    ]


def _even_share(team: Team, edges: Sequence[Array]) -> list[Array]:
    """A block of voxels and the next layer, so that every face between two is seen by some rank."""
    shape = [len(own) - 1 for own in edges]
    runs = arrange(shape, team.size)
    block = block_of(runs, team.rank) if runs else [slice(0, count) for count in shape]
    return [np.arange(count)[r.start : r.stop + 1] for count, r in zip(shape, block, strict=True)]


def _under_cells(
    space: Space, block: Sequence[slice], margins: Sequence[int], edges: Sequence[Array]
) -> list[Array]:
    lines = []
    for axis, run, margin, own in zip(space, block, margins, edges, strict=True):
        seen = np.append(0, np.cumsum(distances(axis, run) <= margin))
        first, last = axis.locate(own[:-1])[0], axis.locate(own[1:], side=1)[0]
        lines.append(np.flatnonzero(seen[last + 1] > seen[first]))
    return lines
