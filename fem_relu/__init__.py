"""Finite elements on ReLU tensor-product bases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fem_relu.errors import InputError, SolveError

if TYPE_CHECKING:
    from fem_relu.basis import Axis, ReluBasis, Space, Spline
    from fem_relu.studies.solving import solve

# Names load on first use, so that the command line starts at once.
_HOMES = {
    "Axis": "basis",
    "ReluBasis": "basis",
    "Space": "basis",
    "Spline": "basis",
    "solve": "studies.solving",
}

__all__ = ["Axis", "InputError", "ReluBasis", "SolveError", "Space", "Spline", "solve"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
