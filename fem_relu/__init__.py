"""Finite elements on ReLU tensor-product bases."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fem_relu.errors import InputError, ShortfallError, SolveError

if TYPE_CHECKING:
    from fem_relu import approximation, forms
    from fem_relu.approximation import approximate, integrate
    from fem_relu.assembly.field import Field
    from fem_relu.basis import Axis, ReluBasis, Space, Spline
    from fem_relu.export.formats import write
    from fem_relu.export.saved import load_solution, save_solution
    from fem_relu.problem.observer import Observer
    from fem_relu.problem.result import Result
    from fem_relu.studies.convergence import Study, study
    from fem_relu.studies.solving import solve

__all__ = [
    "Axis",
    "Field",
    "InputError",
    "Observer",
    "ReluBasis",
    "Result",
    "ShortfallError",
    "SolveError",
    "Space",
    "Spline",
    "Study",
    "approximate",
    "approximation",
    "forms",
    "integrate",
    "load_solution",
    "save_solution",
    "solve",
    "study",
    "write",
]

# Names load on first use, so that the command line starts at once.
_MODULES = {
    "approximation": ("approximate", "integrate"),
    "assembly.field": ("Field",),
    "basis": ("Axis", "ReluBasis", "Space", "Spline"),
    "export.formats": ("write",),
    "export.saved": ("load_solution", "save_solution"),
    "problem.observer": ("Observer",),
    "problem.result": ("Result",),
    "studies.convergence": ("Study", "study"),
    "studies.solving": ("solve",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
