"""The command line under mpiexec: `solve` alone, with rank 0 speaking for all."""

import os
import re
import sys
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import takewhile
from time import perf_counter

import typer

from fem_relu.cli.options import (
    DEFAULT_OUT,
    JsonOption,
    NoFilesOption,
    OutOption,
    ProblemArgument,
    SetOption,
)
from fem_relu.cli.summary import require_expectations, show_result
from fem_relu.cli.terminal import say, show_json
from fem_relu.cli.viewing import SamplesOption, SliceOption, read_slices
from fem_relu.errors import InputError, SolveError

RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
PETSC_OPTION = re.compile(r"-[A-Za-z]\w+")


def _launcher_says(variables: tuple[str, ...]) -> int | None:
    texts = (os.environ.get(name, "") for name in variables)
    return next((int(text) for text in texts if text.isdecimal()), None)


def is_launched() -> bool:
    """Whether mpiexec, or a scheduler in its place, started this process."""
    return _launcher_says(RANK_VARIABLES) is not None


def quiet_unless_first() -> ExitStack:
    """A context in which only rank 0 prints, and only it ends with a status other than 0.

    A launcher may kill all ranks once one has failed, before the first has said why.
    """
    stack = ExitStack()
    if _launcher_says(RANK_VARIABLES):
        stack.push(lambda kind, error, trace: kind is SystemExit)
        stack.enter_context(redirect_stdout(StringIO()))
        stack.enter_context(redirect_stderr(StringIO()))
    return stack


def run(arguments: list[str]) -> None:
    """Everything from the first option with a single dash, as in -ksp_type, goes to PETSc."""
    own = list(takewhile(lambda word: not PETSC_OPTION.fullmatch(word), arguments))
    if late := [word for word in arguments[len(own) :] if word.startswith("--")]:
        raise InputError(f"{late[0]}: must come before PETSc's options, which go last")
    if own[:1] != ["solve"]:
        raise InputError("under mpiexec only `fem-relu solve` runs; run the others without it")
    application = typer.Typer(add_completion=False, rich_markup_mode=None)
    application.command()(_solve)
    application(own[1:], prog_name="fem-relu solve", obj=arguments[len(own) :])


def _start_petsc(options: list[str]) -> None:
    # The ranks fill the cores already.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    try:
        import petsc4py
        from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"a run under mpiexec needs petsc4py and mpi4py ({str(error).splitlines()[0]}); "
            "install the extra fem-relu[mpi] or both from conda-forge, or run without mpiexec"
        ) from None
    if (launched := _launcher_says(SIZE_VARIABLES)) not in (None, MPI.COMM_WORLD.size):
        raise InputError(
            f"mpiexec started {launched} ranks, but mpi4py sees {MPI.COMM_WORLD.size}; "
            "use the mpiexec of the MPI library that it was built with"
        )
    try:
        petsc4py.init(["fem-relu", *options])
    except RuntimeError:
        # Only rank 0 reads a file of options, and the others are waiting for it.
        _abort(InputError("PETSc cannot start with these options; its reason is above"))


def _abort(error: Exception) -> None:
    """End all ranks by force, for an error that they cannot be told of."""
    from mpi4py import MPI

    with redirect_stderr(sys.__stderr__):
        say(f"error: {error}")
    MPI.COMM_WORLD.Abort(2 if isinstance(error, InputError) else 1)


def _solve(
    context: typer.Context,
    problem: ProblemArgument,
    settings: SetOption = None,
    out: OutOption = DEFAULT_OUT,
    samples: SamplesOption = None,
    slices: SliceOption = None,
    no_files: NoFilesOption = False,
    as_json: JsonOption = False,
) -> None:
    """Solve a problem on all ranks. PETSc's options, such as -ksp_monitor, may follow."""
    if no_files and (slices or samples is not None):
        raise InputError("--samples and --slice have no effect with --no-files")
    _start_petsc(context.obj)
    from fem_relu.distributed.pieces import write_pieces
    from fem_relu.distributed.solving import solve
    from fem_relu.distributed.team import StrandedError, Team
    from fem_relu.export.dataset import Sampling
    from fem_relu.export.files import prepare_folder
    from fem_relu.problem.loading import load, read_settings

    team, files, unwritten = Team(), [], None
    try:
        with team.together():
            changes, sampling = read_settings(settings), Sampling(samples, read_slices(slices))
            loaded = load(problem, changes)
            if not no_files:
                prepare_folder(out)
            result = solve(team, loaded, sampling.at)
        try:
            with team.together():
                if not no_files:
                    start = perf_counter()
                    files = write_pieces(result, out, sampling)
                    result.seconds["files"] = perf_counter() - start
                result.note_memory()
        except (InputError, SolveError) as error:
            # The numbers of a long run are worth having without its files.
            unwritten = error
    except StrandedError as stranded:
        _abort(stranded.error)
    if as_json:
        show_json({**result.summary(), "files": list(map(str, files))})
    else:
        show_result(result, files)
    if unwritten:
        raise unwritten
    require_expectations(result, changes)
