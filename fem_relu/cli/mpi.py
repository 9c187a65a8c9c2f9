"""The command line under mpiexec: `solve` alone, with rank 0 speaking for all."""

import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stderr, redirect_stdout
from io import StringIO
from itertools import takewhile
from pathlib import Path
from time import perf_counter, sleep
from typing import TYPE_CHECKING

from fem_relu.cli.terminal import say
from fem_relu.errors import InputError, SolveError

if TYPE_CHECKING:
    from fem_relu.export.dataset import Sampling
    from fem_relu.problem.loading import Problem
    from fem_relu.problem.result import Result

RANK_VARIABLES = ("PMI_RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK")
SIZE_VARIABLES = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")
PETSC_OPTION = re.compile(r"-[A-Za-z]\w+")
FORWARDING_SECONDS = 0.5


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


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Ours, and PETSc's: all from the first option with a single dash, as in -ksp_type."""
    own = list(takewhile(lambda word: not PETSC_OPTION.fullmatch(word), arguments))
    if late := [word for word in arguments[len(own) :] if word.startswith("--")]:
        raise InputError(f"{late[0]}: must come before PETSc's options, which go last")
    if own[:1] != ["solve"]:
        raise InputError("under mpiexec only `fem-relu solve` runs; run the others without it")
    return own, arguments[len(own) :]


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
    # A launcher drops what it has not yet passed on when the abort reaches it.
    sleep(FORWARDING_SECONDS)
    MPI.COMM_WORLD.Abort(2 if isinstance(error, InputError) else 1)


def solve_on_all_ranks(
    petsc_options: list[str], read: Callable[[], tuple[Problem, Sampling | None]], out: Path
) -> tuple[Result, list[Path], Exception | None]:
    """The result, its files if `read` gives a sampling, and what kept those from being written."""
    _start_petsc(petsc_options)
    from fem_relu.distributed.solving import solve
    from fem_relu.distributed.team import StrandedError, Team
    from fem_relu.distributed.writing import write_pieces
    from fem_relu.export.files import prepare_folder

    team, files, unwritten = Team(), [], None
    try:
        with team.together():
            problem, sampling = read()
            if sampling:
                prepare_folder(out)
            result = solve(team, problem, sampling.at if sampling else None)
        try:
            with team.together():
                if sampling:
                    start = perf_counter()
                    files = write_pieces(result, out, sampling)
                    result.seconds["files"] = perf_counter() - start
                result.note_memory()
        except (InputError, SolveError) as error:
            unwritten = error
    except StrandedError as stranded:
        _abort(stranded.error)
    return result, files, unwritten
