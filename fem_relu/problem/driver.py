"""Solve a problem on one mesh."""

from importlib import import_module
from time import perf_counter

from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.errors import InputError
from fem_relu.parallel import serial_blas
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.setup import Setup


def analysis_of(setup: Setup, system: System) -> str:
    """The module of `analyses` that solves this problem. It refuses what it cannot combine."""
    tables = setup.tables
    if tables.time and tables.eigen:
        raise InputError("eigen: cannot be combined with [time]")
    if tables.equation.guess is not None and (system.is_linear or tables.time):
        raise InputError("equation.guess: has no effect unless the problem is steady and nonlinear")
    if tables.eigen:
        return "eigen"
    if tables.time:
        return "transient"
    if not system.is_linear:
        return "nonlinear"
    return "constrained" if setup.constraints else "steady"


def solve_on(setup: Setup, mesh: Mesh, observer: Observer | None = None) -> Result:
    start = perf_counter()
    with setup.scope.naming_culprits(), serial_blas():
        for request in setup.report:
            request.check(mesh)
        model = setup.equation.model(mesh)
        system = System(mesh, model.form, model.fixed)
        analysis = import_module(f"fem_relu.problem.analyses.{analysis_of(setup, system)}")
        answer = analysis.run(setup, model, system, observer or Observer())
    result = Result(setup, model, system, answer)
    result.seconds["solve"] = perf_counter() - start
    return result
