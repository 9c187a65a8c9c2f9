"""Solve a steady linear scalar problem on all ranks."""

from collections.abc import Mapping
from functools import partial
from time import perf_counter

from fem_relu.assembly.system import System
from fem_relu.distributed.floating import find_floating_pieces
from fem_relu.distributed.layout import SharedLayout
from fem_relu.distributed.meshes import Block
from fem_relu.distributed.reading import read_share
from fem_relu.distributed.result import SharedResult
from fem_relu.distributed.sharing import Functions
from fem_relu.distributed.team import Team
from fem_relu.errors import InputError
from fem_relu.export.lattice import sliced
from fem_relu.problem.analyses.steady import FLOATING_NOTE
from fem_relu.problem.driver import analysis_of
from fem_relu.problem.loading import Problem
from fem_relu.problem.result import Answer
from fem_relu.solvers.steady import Solution, solve_laid_out

SCOPE = "under MPI only steady linear scalar problems in 2D and 3D are solved"


def solve(team: Team, problem: Problem, slices: Mapping[str, float] | None = None) -> SharedResult:
    """Every rank must call this with the same problem, inside `team.together()`.

    The `slices` that will be written are checked before the work starts.
    """
    start = perf_counter()
    _require_scope(problem)
    setup, around = read_share(team, problem)
    sliced(setup.domain, slices or {}, most=3)
    with setup.scope.naming_culprits():
        for request in setup.report:
            request.check(around)
        model = setup.equation.model(around)
        system = System(around, model.form, model.fixed)
        if analysis_of(setup, system) != "steady":
            raise _refusal("equation", "a coefficient depends on u")
        functions = Functions(Block(around))
        layout = SharedLayout(system, functions)
        with layout.solvers:
            solution = solve_laid_out(layout, setup.settings, partial(find_floating_pieces, layout))
        answer = _answer(functions, solution)
    result = SharedResult(setup, model, system, answer, functions)
    result.seconds["solve"] = perf_counter() - start
    result.summary()
    result.seconds["total"] = perf_counter() - start
    return result


def _require_scope(problem: Problem) -> None:
    tables = problem.tables
    for table in ("time", "eigen", "constraint"):
        if getattr(tables, table):
            raise _refusal(table, "this one has that table")
    if tables.equation.type != "diffusion":
        raise _refusal("equation.type", f"this one is of type {tables.equation.type!r}")
    if (axes := len(tables.domain.box)) not in (2, 3):
        raise _refusal("domain.box", f"this one is in {axes}D")
    if tables.solver.method != "auto":
        raise InputError(
            f"solver.method: {tables.solver.method!r} does not run under MPI; leave it out, and "
            "choose with PETSc's options -ksp_type and -pc_type"
        )


def _refusal(key: str, fault: str) -> InputError:
    return InputError(f"{key}: {SCOPE}, but {fault}; run it without mpiexec")


def _answer(functions: Functions, solution: Solution) -> Answer:
    """The solution on the surroundings, where reports and files can look across a block's faces."""
    state = functions.to_surroundings(solution.coefficients[0])[None]
    reactions = functions.owned_in_surroundings(solution.reactions()[0])[None]
    blocks = " x ".join(str(len(runs)) for runs in functions.block.around.partition)
    details = {"mpi": {"ranks": functions.team.size, "blocks": blocks}}
    notes = [FLOATING_NOTE] if solution.floating else []
    return Answer([state], solution.statistics, reactions.copy, details=details, notes=notes)
