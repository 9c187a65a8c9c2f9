"""Errors where there is no exact solution: distances to a solution that is much better."""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import norms
from fem_relu.basis.axis import MAX_DEGREE, Axis
from fem_relu.expressions import where
from fem_relu.problem.driver import solve_on
from fem_relu.problem.observer import Observer
from fem_relu.problem.result import Result
from fem_relu.problem.schema import MAX_STEPS
from fem_relu.problem.setup import Setup
from fem_relu.studies.comparison import counterpart, solution_of, spare_modes
from fem_relu.studies.grading import looks_singular, marks_of, poles_of
from fem_relu.studies.smoothness import Smoothness
from fem_relu.studies.spacing import denser, graded, sides_of
from fem_relu.studies.sweep import Run

MORE_STEPS = 4
FEW_SIDES = 16


def solve_reference(runs: Sequence[Run], results: Sequence[Result], observer: Observer) -> Result:
    """A solve that is finer than all the rows of one variant, in whatever they refine.

    What they do not refine stays as it is, so that its error cancels.
    """
    variant, steps = runs[0].variant, {run.steps for run in runs}
    eigen, dimension = variant.setup.tables.eigen, variant.setup.domain.dimension
    finest = max(results, key=lambda own: (own.mesh.space.degree, np.prod(own.mesh.space.cells)))
    space = finest.mesh.space
    most = max(count or 0 for count in steps)
    setup = variant.changed(
        {
            "time.steps": min(MORE_STEPS * most, MAX_STEPS) if len(steps) > 1 else most or None,
            "time.tolerance": variant.step_tolerance(space.degree, 2 * max(space.cells)),
            "eigen.count": eigen and eigen.count + spare_modes(dimension),
        }
    )
    if len({(own.mesh.space.degree, own.mesh.space.cells) for own in results}) == 1:
        return solve_on(setup, finest.mesh, observer)
    degree, factor = space.degree, 2.0 if dimension <= 2 else 1.5
    if variant.smoothness is Smoothness.STAIRCASE:
        degree = min(own.mesh.space.degree for own in results)
        factor = 8 if dimension <= 2 else 4
    elif variant.smoothness is Smoothness.FRONT or setup.voxels:
        factor = 4 if dimension <= 2 else 2
    else:
        degree = min(degree + 1, MAX_DEGREE)
    spaces = [[axis.knots for axis in result.mesh.space] for result in results]
    knots = [
        _finer_knots(setup, finest, index, max((own[index] for own in spaces), key=len), factor)
        for index in range(dimension)
    ]
    return solve_on(setup, setup.mesh(degree, knots), observer)


def _finer_knots(setup: Setup, finest: Result, index: int, knots: Array, factor: float) -> Array:
    """More knots, graded towards singularities: there even twice the cells gain little."""
    name, levels = setup.domain.names[index], 6 if setup.domain.dimension <= 2 else 3
    # On a line, a point source only makes a kink, for which there is a break.
    poles = poles_of(setup)[name] if setup.domain.dimension > 1 else []
    breaks = knots[np.unique(Axis(knots).nearest_knots(marks_of(setup, name, [])))]
    finer, sides = denser(knots, breaks, factor), sides_of(breaks)
    if len(sides) <= FEW_SIDES:
        finer = graded(finer, sides, levels * looks_singular(solution_of(finest), index, sides))
    for pole in np.intersect1d(marks_of(setup, name, poles)[1:-1], poles):
        finer = np.union1d(finer[np.abs(finer - pole) > 1e-7 * np.ptp(finer)], pole)
        finer = graded(finer, np.array([[pole, -1], [pole, 1]]), levels)
    return finer


def distances(result: Result, reference: Result) -> dict[str, float]:
    """The norms of the difference, where both grids keep the domain. Modes count as one vector."""
    pairs = zip(solution_of(result), counterpart(result, reference), strict=True)
    return norms(reference.mesh, [where(result.mesh.inside, a - b, 0) for a, b in pairs])
