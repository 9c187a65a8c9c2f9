"""The command line: the only layer that prints."""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from fem_relu.cli import commands, mpi
from fem_relu.cli.terminal import say
from fem_relu.errors import InputError, SolveError


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fem-relu {version('fem-relu')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Solve PDEs with finite elements built from powers of ReLU."""


def build_application(wanted: str | None) -> typer.Typer:
    """Each module of `commands` gives its name to the function `command` in it.

    Setting a command up takes time, so if the one that is `wanted` exists, it is the only one.
    """
    application = typer.Typer(
        name="fem-relu", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    application.callback()(_options)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        application.command(name)(import_module(f"{commands.__name__}.{name}").command)
    return application


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 when there is no trustworthy answer, and 2 on bad input."""
    if arguments is None:
        arguments = sys.argv[1:]
        # Imports make many objects and no garbage; searching them took a tenth of a small run.
        gc.set_threshold(30_000)
        # Idle BLAS threads spin for a tenth of a second, on cores that have other work.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
        atexit.register(gc.freeze)
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    with mpi.quiet_unless_first():
        try:
            own, petsc = mpi.split_arguments(arguments) if mpi.is_launched() else (arguments, None)
            build_application(next(iter(own), None))(own, prog_name="fem-relu", obj=petsc)
        except (InputError, SolveError, OSError) as error:
            say(f"error: {error}")
            sys.exit(2 if isinstance(error, InputError) else 1)
        except MemoryError:
            say("error: out of memory; use fewer cells or a lower degree")
            sys.exit(1)
