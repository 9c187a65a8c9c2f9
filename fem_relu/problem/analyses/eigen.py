"""The lowest modes of a linear equation."""

import numpy as np

from fem_relu.assembly.field import Field
from fem_relu.assembly.system import System
from fem_relu.errors import InputError
from fem_relu.physics.model import Model
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Answer
from fem_relu.problem.setup import Setup
from fem_relu.solvers.eigen.modes import solve_modes


def run(setup: Setup, model: Model, system: System, observer: Observer) -> Answer:
    assert setup.tables.eigen is not None
    if setup.constraints:
        raise InputError("constraint: cannot be combined with [eigen]")
    modes = solve_modes(
        system,
        setup.tables.eigen.count,
        setup.settings,
        lambda iterations: observer.progress(f"Modes, iteration {iterations}"),
    )
    answer = Answer([modes.shapes[0]], modes.statistics, eigenvalues=modes.eigenvalues.tolist())
    for number, shape in enumerate(modes.shapes, start=1):
        name = f"mode_{number}"
        parts = [Field(system.mesh, spline, name) for spline in system.splines(shape)]
        answer.fields[name] = parts if np.ndim(setup.equation.unknown) else parts[0]
    return answer
