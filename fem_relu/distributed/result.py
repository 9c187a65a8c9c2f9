"""A result of which each rank has a part, with numbers that are those of the whole."""

import resource
import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property

import numpy as np

from fem_relu.assembly.collapse import single_valued, with_limits
from fem_relu.assembly.field import Field, norms
from fem_relu.assembly.forms import ds, dx
from fem_relu.assembly.system import System
from fem_relu.basis import Spline
from fem_relu.distributed.sharing import Functions
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, evaluate
from fem_relu.physics.fluxes import side_fluxes
from fem_relu.physics.model import Model
from fem_relu.problem.reports import Request
from fem_relu.problem.result import Answer, Result
from fem_relu.problem.setup import Setup


class SharedResult(Result):
    """Its fields are right on this rank's block only. All ranks must ask for a number together."""

    def __init__(
        self, setup: Setup, model: Model, system: System, answer: Answer, functions: Functions
    ) -> None:
        super().__init__(setup, model, system, answer)
        self.block, self.team = functions.block, functions.team
        self.mesh = self.block.around.whole
        self._owned = functions.owned_in_surroundings(functions.owned)
        self._on_block = Spline(self.block.space, answer.state[0][0][functions.places])
        living = answer.state[0][0][self._owned & system.mesh.active]
        high, low = living.max(initial=-np.inf), living.min(initial=np.inf)
        self._spread = self.team.max(high) + self.team.max(-low)
        self.unknowns = self.team.sum(np.count_nonzero(system.free[0] & self._owned))
        # Ranks that note the same thing each name a place of their own, after the colon.
        notes = {
            note.partition(":")[0]: note for own in self.team.gather(self.notes) for note in own
        }
        self.notes = list(notes.values())

    def solved(self, expression: Expression) -> Expression:
        return single_valued(self.block.around, super().solved(expression), self._spread)

    def note_memory(self) -> None:
        """Add to the summary the most memory that any rank has held so far."""
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        unit = 1 if sys.platform == "darwin" else 1024
        self.answer.details["mpi"]["megabytes_per_rank"] = round(self.team.max(peak) * unit / 1e6)

    def _error_norms(self, *kinds: str) -> dict[str, float]:
        if missing := [kind for kind in kinds if kind not in self._errors]:
            equation, own = self.setup.equation, dict.fromkeys(missing, 0.0)
            if not self.block.is_empty:
                with self.setup.scope.naming_culprits():
                    own = norms(
                        self.block, [self.solved(equation.unknown - equation.exact)], missing
                    )
            for kind in missing:
                combine = np.maximum if kind == "max" else np.hypot
                self._errors[kind] = float(combine.reduce(self.team.gather(own[kind])))
        return {kind: self._errors[kind] for kind in kinds}

    @cached_property
    def fluxes(self) -> dict[str, float]:
        """Natural conditions are shared out by cell, and held values by function."""
        assert self.answer.reactions is not None
        by_cell, by_function = copy(self.system), copy(self.system)
        by_cell.mesh, by_cell.traces = self.block, []
        by_function.traces = [
            replace(trace, held=trace.held & self._owned[trace.index])
            for trace in self.system.traces
        ]
        reactions, solved = self.answer.reactions(), super().solved
        natural = side_fluxes(self.model, by_cell, reactions, solved)
        held = side_fluxes(replace(self.model, inflows=[]), by_function, reactions, solved)
        totals = self.team.sum([natural[side] + held[side] for side in natural])
        return dict(zip(natural, totals, strict=True))

    def _probe(self, expression: Expression, place: Sequence[float]) -> float:
        """The value at a point if that is on this block, and else zero."""
        around = self.block.around
        point = around.locate(place)[0]
        if not around.owns(point):
            return 0.0
        return float(with_limits(around, expression, point, evaluate(expression, point)))

    def measure(self, request: Request) -> float:
        entry, team, block = request.entry, self.team, self.block
        if entry.flux is not None:
            return sum(self.fluxes[side] for side in block.side_names(entry.flux)) + 0.0
        if entry.error is not None:
            return super().measure(request)
        # On the block's own space, the search for the peak of a multilinear u is much quicker.
        is_plain = request.expression is self.setup.equation.unknown
        is_plain &= not block.domain.collapsed_sides
        field = Field(block, self._on_block if is_plain else self.solved(request.expression))
        if entry.kind == "integral":
            return team.sum(field.integral(dx if entry.on is None else ds(entry.on)))
        if request.at:
            value = team.sum(self._probe(field.expression, request.at))
        else:
            sign = 1 if entry.kind == "max" else -1
            value = sign * team.max(
                -np.inf if block.is_empty else sign * getattr(field, entry.kind)()
            )
        if not np.isfinite(value):
            raise InputError(f"report.{request.name}: the formula is not a finite number there")
        return value
