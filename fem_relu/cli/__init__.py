"""The command line: the only layer that prints."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from fem_relu.cli import commands
from fem_relu.cli.terminal import say
from fem_relu.errors import InputError, SolveError


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"fem-relu {version('fem-relu')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Solve PDEs with finite elements built from powers of ReLU."""


def build_application() -> typer.Typer:
    """Each module of `commands` gives its name to the function `command` in it."""
    application = typer.Typer(
        name="fem-relu", no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    application.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        application.command(module.name)(command)
    return application


def main(arguments: list[str] | None = None) -> None:
    """Exit with 0 when done, 1 when there is no trustworthy answer, and 2 on bad input."""
    try:
        build_application()(arguments, prog_name="fem-relu")
    except (InputError, SolveError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        say("error: out of memory; use fewer cells or a lower degree")
        sys.exit(1)
