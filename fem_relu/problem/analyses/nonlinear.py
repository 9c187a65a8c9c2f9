"""A steady problem whose data name the solution."""

from fem_relu.assembly.system import System
from fem_relu.physics.model import Model
from fem_relu.problem.constraints import describe, discretise
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Answer
from fem_relu.problem.setup import Setup
from fem_relu.solvers.nonlinear import solve_nonlinear

NOT_ISOLATED = (
    "The equation holds to rounding, but hardly feels some change of u, such as the place of a "
    "thin layer; that part of the solution comes from the first guess."
)


def run(setup: Setup, model: Model, system: System, observer: Observer) -> Answer:
    constraints = discretise(setup, system) if setup.constraints else None
    solution = solve_nonlinear(
        system,
        setup.settings,
        setup.timing.guess,
        constraints,
        lambda iterations: observer.progress(f"Newton's method, step {iterations}"),
    )
    answer = Answer([solution.coefficients], solution.statistics, solution.reactions)
    if constraints is not None and solution.forces is not None:
        contact = describe(setup, system, constraints, solution.coefficients, solution.forces)
        model.inflows += contact.inflows
        answer.fields, answer.details, answer.notes = contact.fields, contact.details, contact.notes
    answer.notes += [NOT_ISOLATED] * (not solution.is_isolated)
    return answer
