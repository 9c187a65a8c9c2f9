"""A weak form with its held values on a mesh: all that a solver needs to know."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Fixed, find_traces, held_mask, held_values
from fem_relu.assembly.forms import TRIAL, Form
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.residual import Residual
from fem_relu.assembly.terms import Term, arguments, frozen, is_linear, linearised, terms_of
from fem_relu.basis import Spline
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, Operation, walk


class System:
    """F(t, u, u_t, u_tt; v) = 0 for each v that vanishes where u is held.

    A `state` lists the coefficient arrays of u, u_t, ...; those that it leaves out are zero.
    """

    def __init__(self, mesh: Mesh, form: Form, fixed: Sequence[Fixed] = ()) -> None:
        self.mesh, self.space, self.form, self.fixed = mesh, mesh.space, form, list(fixed)
        self.terms = terms_of(form, mesh)
        coefficients = [term.coefficient for term in self.terms]
        trials = arguments(coefficients, TRIAL)
        slots = [term.test for term in self.terms] + [trial.slot for trial in trials]
        if not self.terms:
            raise InputError("the form is zero, so it determines nothing")
        self.components = 1 + max(slot.component for slot in slots)
        self.shape = (self.components, *self.space.shape)
        self.is_linear = is_linear(coefficients)
        self.time_order = max((trial.rate for trial in trials), default=0)
        self.traces = find_traces(mesh, fixed)
        self._counts = held_mask(mesh, self.traces, self.components)
        self._jacobians: dict[tuple, list[Term]] = {}

    @cached_property
    def held(self) -> Array:
        return self._counts > 0

    @cached_property
    def free(self) -> Array:
        """The coefficients to be found: those that live in the domain and are not held."""
        return ~self.held if self.mesh.kept is None else ~self.held & self.mesh.active

    def held_values(self, time: float | None = None) -> Array:
        return held_values(self.mesh, self.traces, self._counts, time)

    def held_from(self, values: Sequence[Expression], time: float | None = None) -> Array:
        """The same with other formulas, one for each of the `traces`."""
        traces = [replace(own, value=v) for own, v in zip(self.traces, values, strict=True)]
        return held_values(self.mesh, traces, self._counts, time)

    def splines(self, coefficients: Array) -> list[Spline]:
        return [Spline(self.space, part) for part in coefficients]

    def jacobian_terms(
        self,
        state: Sequence[Array] = (),
        time: float | None = None,
        weights: Mapping[int, float] | None = None,
    ) -> list[Term]:
        """The terms of sum_n weights[n] dF/du^(n); by default those of dF/du."""
        key = tuple((weights or {0: 1.0}).items())
        if key not in self._jacobians:
            self._jacobians = {key: linearised(self.terms, dict(key), self.mesh)}
        return frozen(self._jacobians[key], [self.splines(part) for part in state], time)

    def operator(
        self,
        state: Sequence[Array] = (),
        time: float | None = None,
        weights: Mapping[int, float] | None = None,
    ) -> Operator:
        """The Jacobian: the stiffness by default, and the mass with weights {1: 1}."""
        return Operator(self.mesh, self.jacobian_terms(state, time, weights), self.components)

    def load_terms(self, state: Sequence[Array] = (), time: float | None = None) -> list[Term]:
        terms = frozen(self.terms, [self.splines(part) for part in state], time)
        return [replace(term, coefficient=-term.coefficient) for term in terms]

    def load(self, state: Sequence[Array] = (), time: float | None = None, extra: int = 0) -> Array:
        """-F at a state. For a linear form at the zero state, that is b in A u = b."""
        return assemble_load(self.space, self.load_terms(state, time), self.components, extra)

    @cached_property
    def residual(self) -> Residual:
        """`load` as a function of (state, time), which is quicker if it is called many times."""
        return Residual(self.space, self.terms, self.components)

    def require_finite_data(self, time: float | None = None) -> None:
        """Raise `NotFiniteError` if some part of the form that does not name u has no value."""
        for term in self.terms:
            nodes = walk(term.coefficient, through=frozenset([TRIAL]))
            parts = [
                part
                for node in nodes
                if isinstance(node, Operation) and node.name in "+-*/"
                for part in node.operands
            ]
            is_guarded = any(
                isinstance(node, Operation) and node.name == "where" and TRIAL in node.names
                for node in walk(term.coefficient)
            )
            data = [p for p in [term.coefficient, *parts] if TRIAL not in p.names and p.names]
            if not is_guarded:
                own = [replace(term, coefficient=part) for part in data]
                Residual(self.space, own, self.components)((), time)

    @property
    def unknowns(self) -> int:
        return int(np.count_nonzero(self.free))
