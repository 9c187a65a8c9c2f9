"""A steady linear problem with constraints."""

from fem_relu.assembly.system import System
from fem_relu.physics.model import Model
from fem_relu.problem.constraints import describe, discretise
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Answer
from fem_relu.problem.setup import Setup
from fem_relu.solvers.constrained.solver import solve_constrained

FLOATING = "No boundary or constraint holds some motion of u, so it has mean zero in that motion."
ADRIFT = (
    "The loads balance and only inequalities hold u, so it could shift away from them at no cost; "
    "this is one solution of many."
)


def run(setup: Setup, model: Model, system: System, observer: Observer) -> Answer:
    constraints = discretise(setup, system)
    solution = solve_constrained(system, constraints, setup.settings, model.find_kernel)
    contact = describe(setup, system, constraints, solution.coefficients, solution.forces)
    model.inflows += contact.inflows
    return Answer(
        [solution.coefficients],
        solution.statistics,
        lambda: solution.reactions,
        fields=contact.fields,
        details=contact.details,
        notes=[FLOATING] * solution.floating + [ADRIFT] * solution.adrift + contact.notes,
    )
