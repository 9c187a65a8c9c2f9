"""Forms as data: lists of terms, each a coefficient with a test and a trial derivative."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import TEST, TRIAL, Argument, Form, Slot, midpoints
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import Quadrature, Region
from fem_relu.basis import Spline
from fem_relu.errors import InputError
from fem_relu.expressions import (
    ZERO,
    Expression,
    Operation,
    Points,
    Program,
    Steps,
    derivative,
    substitute,
    symbol,
    walk,
)


@dataclass(frozen=True)
class Term:
    """The integral over `region` of coefficient * D^test v, times D^trial u if there is one."""

    coefficient: Expression
    region: Region
    test: Slot
    trial: Slot | None = None

    @property
    def pair(self) -> tuple[Slot, Slot]:
        assert self.trial is not None
        return self.test, self.trial

    @property
    def orders(self) -> list[tuple[int, int]]:
        """The test and the trial order along each axis."""
        return list(zip(*(slot.orders for slot in self.pair), strict=True))

    def transposed(self) -> Term:
        return Term(self.coefficient, self.region, *reversed(self.pair))


def arguments(expressions: Iterable[Expression], role: str) -> list[Argument]:
    nodes = walk(*expressions, through=frozenset([role]))
    return sorted((n for n in nodes if isinstance(n, Argument)), key=lambda n: (n.rate, n.slot))


def terms_of(form: Form, mesh: Mesh) -> list[Term]:
    """The form's terms by test derivative. Their coefficients may still hold the trial function."""
    terms = []
    for region, integrand in form.by_region(mesh).items():
        tests = arguments([integrand], TEST)
        if (
            not is_linear([integrand], TEST)
            or substitute(integrand, dict.fromkeys(tests, 0)) is not ZERO
        ):
            raise InputError("every term of a form must be linear in the test function")
        terms += [Term(derivative(integrand, test), region, test.slot) for test in tests]
    return [term for term in terms if term.coefficient is not ZERO]


def linearised(terms: Sequence[Term], weights: Mapping[int, float], mesh: Mesh) -> list[Term]:
    """The Jacobian sum_n weights[n] dF/du^(n), where u^(n) is the n-th derivative in time."""
    found: dict[tuple[Region, Slot, Slot], Expression] = {}
    for term in terms:
        for trial in arguments([term.coefficient], TRIAL):
            if weight := weights.get(trial.rate):
                slope = mesh.domain.map.simplified(derivative(term.coefficient, trial))
                key = (term.region, term.test, trial.slot)
                found[key] = found.get(key, ZERO) + weight * slope
    return [
        Term(coefficient, *key) for key, coefficient in found.items() if coefficient is not ZERO
    ]


def at_state(
    expression: Expression, state: Sequence[Sequence[Spline]], time: float | None = None
) -> Expression:
    """Put `state[n][c]` for component c's n-th derivative in time, and zero where there is none."""
    replacements: dict[Expression, Any] = {} if time is None else {symbol("t"): time}
    for trial in arguments([expression], TRIAL):
        component, orders = trial.slot
        known = trial.rate < len(state)
        replacements[trial] = state[trial.rate][component].differentiated(orders) if known else 0
    return substitute(expression, replacements)


def frozen(
    terms: Sequence[Term], state: Sequence[Sequence[Spline]], time: float | None = None
) -> list[Term]:
    """The terms with `at_state` applied to each coefficient."""
    found = [replace(term, coefficient=at_state(term.coefficient, state, time)) for term in terms]
    return [term for term in found if term.coefficient is not ZERO]


def is_linear(expressions: Iterable[Expression], role: str = TRIAL) -> bool:
    """Whether the expressions are affine in the trial (or test) function and its derivatives."""
    for node in walk(*expressions, through=frozenset([role])):
        if isinstance(node, Operation):
            holds = [role in operand.names for operand in node.operands]
            allowed = {"+": True, "-": True, "*": not all(holds), "/": not holds[-1]}
            if not allowed.get(node.name, node.name == "where" and not holds[0]):
                return False
    return True


def is_symmetric(terms: Sequence[Term], mesh: Mesh) -> bool:
    """Whether each term has its transpose, with a coefficient that agrees at sample points."""
    coefficients = {(term.region, *term.pair): term.coefficient for term in terms}
    random = np.random.default_rng(0)
    for (region, test, trial), coefficient in coefficients.items():
        partner = coefficients.get((region, trial, test))
        if partner is None:
            return False
        if partner is not coefficient and test < trial:
            samples = {
                axis.name: random.choice(planes, 512)
                if planes
                else random.uniform(axis.start, axis.end, 512)
                for axis, planes in zip(mesh.space, region.planes, strict=True)
            }
            one, other = Program([coefficient, partner])(Points(samples))
            if np.abs(one - other).max() > 1e-12 * np.abs(one).max():
                return False
    return True


def by_region(terms: Iterable[Term]) -> dict[Region, list[Term]]:
    groups: dict[Region, list[Term]] = {}
    for term in terms:
        groups.setdefault(term.region, []).append(term)
    return groups


def tested(terms: Sequence[Term], tile: Quadrature, values: Sequence[Array]) -> dict[int, Array]:
    """The terms' integrals over a tile for each test component, from their coefficients' values."""
    fluxes: dict[int, list[tuple[tuple[int, ...], Array]]] = {}
    for term, own in zip(terms, values, strict=True):
        fluxes.setdefault(term.test.component, []).append((term.test.orders, own))
    return {component: tile.moments(own) for component, own in fluxes.items()}


def with_solution(expression: Expression, solution: Sequence[Expression]) -> Expression:
    """Put formulas, one for each component, in place of the trial function."""
    replacements = {}
    for trial in arguments([expression], TRIAL):
        value = solution[trial.slot.component]
        for name, order in zip(
            (*trial.domain.names, "t"), (*trial.slot.orders, trial.rate), strict=True
        ):
            for _ in range(order):
                value = derivative(value, symbol(name))
        replacements[trial] = value
    return substitute(expression, replacements)


def at_midpoints(expression: Expression, mesh: Mesh) -> Expression:
    """On each cell of a mesh of degree 1, the value that an expression has at its middle."""
    middles = {a.name: Steps(midpoints(a), {a.name: a.knots}) for a in mesh.space}
    replacements: dict[Expression, Expression] = {symbol(n): x for n, x in middles.items()}
    for trial in arguments([expression], TRIAL):
        value: Expression = trial
        # The trial function is linear along each axis, so one step of Taylor's series is exact.
        for (name, middle), order in zip(middles.items(), trial.slot.orders, strict=True):
            if not order:
                value += (middle - symbol(name)) * derivative(value, symbol(name))
        replacements[trial] = value
    return substitute(expression, replacements)
