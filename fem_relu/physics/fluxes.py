"""What flows in through the sides, taken from the discrete equations so that it balances."""

from collections.abc import Callable

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Trace
from fem_relu.assembly.forms import TRIAL, Measure, Slot
from fem_relu.assembly.loads import assemble_load, integrate
from fem_relu.assembly.notation import dot
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import Term, arguments
from fem_relu.expressions import ONE, Expression, substitute, where
from fem_relu.physics.model import Model


def side_fluxes(
    model: Model, system: System, reactions: Array, solved: Callable[[Expression], Expression]
) -> dict[str, float]:
    """The inflow through each side. `solved` puts the solution in place of the trial function.

    A natural condition gives its own integral, and a held side the residuals of its functions.
    A function that two held sides share gives each the flux of the gradient there, and the small
    remainder is split by area.
    """
    mesh = system.mesh
    fluxes = dict.fromkeys([*mesh.domain.sides, *mesh.side_names("all")], 0.0)
    for inflow, measure in model.inflows:
        for side in mesh.side_names(measure.on) if measure.on is not None else []:
            fluxes[side] += _natural(system, inflow, measure(side, measure.where), solved)

    def tested(trace: Trace, integrand: Expression) -> Array:
        area = mesh.domain.surface(trace.face.index, trace.face.region.side)[0]
        coefficient = where(trace.face.indicator & trace.where, integrand * area, 0)
        term = Term(coefficient, trace.face.region, Slot(0, (0,) * mesh.space.dimension))
        return assemble_load(mesh.space, [term])[0][trace.index] * trace.held

    remainders, total_areas = reactions[0].copy(), np.zeros(mesh.space.shape)
    areas = []
    for trace in system.traces:
        # The floor gives a held point, which has no area, its whole residual.
        areas.append(np.maximum(tested(trace, ONE), 1e-300 * trace.held))
        total_areas[trace.index] += areas[-1]
    for trace, area in zip(system.traces, areas, strict=True):
        if model.conduction is not None and (total_areas[trace.index] > area)[trace.held].any():
            direction = mesh.domain.surface(trace.face.index, trace.face.region.side)[1]
            direct = tested(trace, solved(dot(model.conduction, direction)))
            remainders[trace.index] -= direct
            fluxes[trace.face.name] += float(direct.sum())
    for trace, area in zip(system.traces, areas, strict=True):
        shares = np.divide(
            area, total_areas[trace.index], out=np.zeros(area.shape), where=trace.held
        )
        fluxes[trace.face.name] += float((shares * remainders[trace.index]).sum())
    return fluxes


def _natural(
    system: System, inflow: Expression, measure: Measure, solved: Callable[[Expression], Expression]
) -> float:
    """The integral of an inflow, each part by the rule that the solve took for it.

    A large h would magnify the difference between two rules for h ambient and h u.
    """
    mesh, slot = system.mesh, Slot(0, (0,) * system.space.dimension)
    if not system.is_linear:
        return integrate(mesh, [solved(inflow)], measure, 0)[0]
    given = substitute(inflow, dict.fromkeys(arguments([inflow], TRIAL), 0))
    terms = [Term(own, region, slot) for region, own in measure.pieces(mesh, solved(given))]
    load = float(assemble_load(mesh.space, terms).sum())
    if given is inflow:
        return load
    return load + integrate(mesh, [solved(inflow - given)], measure, 0)[0]
