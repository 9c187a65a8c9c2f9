"""A steady linear problem."""

from fem_relu.assembly.system import System
from fem_relu.physics.model import Model
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Answer
from fem_relu.problem.setup import Setup
from fem_relu.solvers.steady import solve_steady

FLOATING_NOTE = "Nothing fixes the level of u, or some motion of it, so its mean there is zero."


def run(setup: Setup, model: Model, system: System, observer: Observer) -> Answer:
    solution = solve_steady(system, setup.settings, model.find_kernel)
    notes = [FLOATING_NOTE] if solution.floating else []
    return Answer([solution.coefficients], solution.statistics, solution.reactions, notes=notes)
