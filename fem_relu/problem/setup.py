"""A problem with all its formulas read, ready to be laid on any grid."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from fem_relu.arrays import Array
from fem_relu.assembly.grids import build_space, find_breaks, voxel_counts
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError, suggestion
from fem_relu.problem.constraints import read_constraints
from fem_relu.problem.equations import read_equation
from fem_relu.problem.loading import Problem
from fem_relu.problem.reports import read_report
from fem_relu.problem.scope import Scope
from fem_relu.problem.timing import read_timing
from fem_relu.solvers.settings import Settings


class Setup:
    """Everything about a problem that does not depend on the grid."""

    def __init__(self, problem: Problem, scope: Scope | None = None) -> None:
        self.problem, self.tables = problem, problem.tables
        self.scope = scope or Scope(problem)
        self.domain = self.scope.domain
        self.equation = read_equation(self.scope)
        self.constraints = read_constraints(self.scope, self.equation)
        self.timing = read_timing(self.scope, self.equation)
        self.report = read_report(self.scope, self.equation)
        self.settings = Settings(self.tables.solver.method, self.tables.solver.tolerance)

    @cached_property
    def breaks(self) -> dict[str, Array]:
        return find_breaks(self.domain, self.scope.data)

    @cached_property
    def voxels(self) -> list[int] | None:
        return voxel_counts(self.domain, self.scope.data)

    @property
    def is_adaptive(self) -> bool:
        """Whether the solver chooses the grid, to meet a tolerance."""
        grid = self.tables.grid
        return bool(grid.tolerance) or not (grid.given("cells", "knots") or self.voxels)

    def mesh(self, degree: int, cells: Sequence[int | Array]) -> Mesh:
        """The mesh with a number of cells, or the knots, for each axis, and with the breaks."""
        continuity = self.equation.continuity
        if degree <= continuity:
            raise InputError(
                f"grid.degree: the equation is of fourth order and needs continuous slopes, which "
                f"ReLU^{degree} lacks; use degree {continuity + 1} or more"
            )
        space = build_space(self.domain, degree, cells, self.breaks, continuity, self.voxels)
        return Mesh(self.domain, space)

    def stated_mesh(self) -> Mesh:
        """The mesh that [grid] states, or that the images do."""
        return self.mesh(
            self.tables.grid.degree or self.equation.continuity + 1, self.stated_cells()
        )

    def stated_cells(self) -> list[Any]:
        grid, names = self.tables.grid, self.domain.names
        cells: list[Any] = [*self.voxels] if self.voxels else [None] * len(names)
        if grid.cells is not None:
            counts = self.scope.numbers("grid.cells", grid.cells)
            if len(counts) not in (1, len(names)):
                raise InputError(
                    f"grid.cells: give one number, or one for each of {', '.join(names)}"
                )
            if not all(count >= 1 and count.is_integer() for count in counts):
                raise InputError("grid.cells: must be whole numbers, 1 or more")
            cells = [int(count) for count in counts] * (len(names) // len(counts))
        for name, knots in (grid.knots or {}).items():
            if name not in names:
                raise InputError(f"grid.knots.{name}: is no axis; {suggestion(name, names)}")
            cells[names.index(name)] = self.scope.numbers(f"grid.knots.{name}", knots)
        if grid.cells is not None and len(grid.knots or ()) == len(names):
            raise InputError("grid.cells: has no effect when grid.knots covers every axis")
        if None in cells:
            raise InputError(
                f"grid.knots: axis {names[cells.index(None)]!r} needs knots or grid.cells"
            )
        return cells
