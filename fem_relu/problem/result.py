"""A solved problem: its fields, its report and how it was found."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import NORMS, Field, VectorField, norms
from fem_relu.assembly.forms import ds, dx
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import at_state
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, substitute
from fem_relu.physics.fluxes import side_fluxes
from fem_relu.physics.model import Model
from fem_relu.problem.reports import Request
from fem_relu.problem.scope import highest_rate
from fem_relu.problem.setup import Setup
from fem_relu.solvers.settings import Statistics


@dataclass
class Answer:
    """What an analysis finds on one mesh."""

    state: list[Array]
    """The coefficients of u and, in time, of its rates. For an eigenproblem, the first mode."""
    statistics: Statistics
    reactions: Callable[[], Array] | None = None
    """F(u; B_i), if there is a quicker way to it than assembling."""
    time: float | None = None
    eigenvalues: list[float] = field(default_factory=list)
    history: Mapping[str, list[float]] = field(default_factory=dict)
    """In time, the column "t" and one for each report quantity."""
    fields: dict[str, Any] = field(default_factory=dict)
    """More fields to look at, by name, each a `Field` or a list of them: modes, contact forces."""
    details: dict[str, dict[str, Any]] = field(default_factory=dict)
    """More sections for the summary, each of plain numbers and text."""
    notes: list[str] = field(default_factory=list)


class Result:
    """The numbers are worked out when they are first asked for."""

    def __init__(self, setup: Setup, model: Model, system: System, answer: Answer) -> None:
        self.setup, self.model, self.system, self.answer = setup, model, system, answer
        self.problem, self.mesh, self.unknowns = setup.problem, system.mesh, system.unknowns
        self.solver, self.time = answer.statistics, answer.time
        self.eigenvalues, self.history = answer.eigenvalues, answer.history
        self.notes = [*self.mesh.notes, *model.notes, *answer.notes]
        self.seconds: dict[str, float] = {}
        self._splines = [system.splines(part) for part in answer.state]
        self._errors: dict[str, float] = {}

    def __repr__(self) -> str:
        return f"Result of {self.problem.name}: {self.unknowns} unknowns, report {self.report}"

    def plot(
        self, names: Sequence[str] | None = None, *, at: Mapping[str, float] | None = None
    ) -> Any:
        """A Matplotlib figure of the main fields, or of the fields and formulas in `names`."""
        from fem_relu.export.pictures import plot_result

        return plot_result(self, names, at=at)

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def solved(self, expression: Expression) -> Expression:
        """The expression with the solution, and the time, put in."""
        return at_state(substitute(expression, self.model.recovered), self._splines, self.time)

    def field(self, formula: Any, name: str = "field") -> Any:
        """A formula such as "diff(u, x)^2" as a field, or a list of formulas as a list of them."""
        if isinstance(formula, list | np.ndarray):
            labels = zip(formula, self.mesh.domain.physical, strict=False)
            return [self.field(part, f"{name}{label}") for part, label in labels]
        expression = self.setup.scope.formula(name, formula, data=False)
        return Field(self.mesh, self.solved(expression), name)

    @cached_property
    def u(self) -> Any:
        """The solution: a field, or a vector field whose items are its components."""
        solution = self.field(self.setup.equation.unknown, "u")
        return VectorField(solution) if isinstance(solution, list) else solution

    @cached_property
    def fields(self) -> dict[str, Any]:
        """Everything worth looking at, by name: each a field, or a list of them for a vector."""
        equation = self.setup.equation
        outputs = dict(equation.outputs)
        if equation.exact is not None:
            outputs |= {"exact": equation.exact, "error": equation.unknown - equation.exact}
        return {
            name: self.field(value, name) for name, value in outputs.items()
        } | self.answer.fields

    @property
    def errors(self) -> dict[str, float]:
        """The "l2", "h1" (of the gradient) and "max" errors; none without an exact solution."""
        return {} if self.setup.equation.exact is None else self._error_norms(*NORMS)

    def _error_norms(self, *kinds: str) -> dict[str, float]:
        equation = self.setup.equation
        if missing := [kind for kind in kinds if kind not in self._errors]:
            differences = map(self.solved, np.ravel(equation.unknown - equation.exact))
            with self.setup.scope.naming_culprits():
                self._errors |= norms(self.mesh, list(differences), missing)
        return {kind: self._errors[kind] for kind in kinds}

    @cached_property
    def fluxes(self) -> dict[str, float]:
        """What flows in through each side."""
        answer = self.answer
        reactions = (
            answer.reactions() if answer.reactions else -self.system.load(answer.state, self.time)
        )
        return side_fluxes(self.model, self.system, reactions, self.solved)

    @cached_property
    def report(self) -> dict[str, float]:
        with self.setup.scope.naming_culprits():
            return {request.name: self.measure(request) for request in self.setup.report}

    def measure(self, request: Request) -> float:
        if self.time == 0 and highest_rate(request.expression) >= len(self._splines):
            raise InputError(f"report.{request.name}: diff(u, t) is not known at t = 0")
        entry, own = request.entry, Field(self.mesh, self.solved(request.expression))
        if entry.flux is not None:
            return sum(self.fluxes[side] for side in self.mesh.side_names(entry.flux)) + 0.0
        if entry.error is not None:
            return self._error_norms(entry.error)[entry.error]
        if entry.eigenvalue is not None:
            return float(self.eigenvalues[entry.eigenvalue - 1])
        if entry.kind == "integral":
            return own.integral(dx if entry.on is None else ds(entry.on))
        value = float(own(*request.at) if request.at else getattr(own, entry.kind)())
        if not np.isfinite(value):
            raise InputError(f"report.{request.name}: the formula is not a finite number there")
        return value

    @property
    def misses(self) -> list[str]:
        """A line for each `expect` that the report does not meet."""
        return [
            f"report.{request.name} = {self.report[request.name]:.10g}, "
            f"not {request.expect:.10g} within {request.within:.3g}"
            for request in self.setup.report
            if not request.is_met(self.report[request.name])
        ]

    def summary(self) -> dict[str, Any]:
        """The result in plain numbers and text, as `--json` prints it."""
        space = self.mesh.space
        return {
            "problem": self.problem.name,
            "degree": space.degree,
            "cells": list(space.cells),
            "unknowns": self.unknowns,
            "report": self.report,
            "errors": self.errors,
            **({"eigenvalues": list(map(float, self.eigenvalues))} if self.eigenvalues else {}),
            "solver": asdict(self.solver),
            **self.answer.details,
            "notes": self.notes,
            "seconds": self.seconds,
        }
