"""Loads and held values as sums g_1(t) b_1 + g_2(t) b_2 + ..., so that each is assembled once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.loads import assemble_load
from fem_relu.assembly.system import System
from fem_relu.errors import NotFiniteError
from fem_relu.expressions import (
    ONE,
    ZERO,
    Expression,
    Operation,
    Points,
    Program,
    call,
    substitute,
    symbol,
    walk,
    where,
)

MAX_PARTS = 8

Parts = dict[Expression, Expression]
"""Functions of space, by the function of t that multiplies each."""


@dataclass
class Forcing:
    """sum_j factors[j](t) vectors[j]"""

    factors: list[Expression]
    vectors: Array

    def __post_init__(self) -> None:
        self._program = Program(self.factors)
        self.is_constant = not any(factor.names for factor in self.factors)
        self._constants = self._amplitudes(0.0) if self.is_constant else None

    def _amplitudes(self, time: float) -> Array:
        return np.array(self._program.finite(Points({"t": np.float64(time)})), dtype=float)

    def amplitudes(self, time: float) -> Array:
        return self._amplitudes(time) if self._constants is None else self._constants

    def __call__(self, time: float) -> Array:
        return self.amplitudes(time) @ self.vectors


def split_load(system: System) -> Forcing | None:
    """The load of a linear system, if it is such a sum."""
    terms = system.load_terms()

    def assemble(coefficients: Sequence[Expression]) -> Array:
        own = [replace(t, coefficient=c) for t, c in zip(terms, coefficients, strict=True)]
        kept = [term for term in own if term.coefficient is not ZERO]
        return assemble_load(system.space, kept, system.components)

    return _split(system, [term.coefficient for term in terms], assemble)


def split_held(system: System) -> Forcing | None:
    """The held values, if they are such a sum."""
    values = []
    for trace in system.traces:
        # On a side one coordinate is a number, which often leaves less to split.
        name, planes = (
            system.space.names[trace.face.index],
            trace.face.region.planes[trace.face.index],
        )
        if planes and len(planes) == 1 and in_time(trace.value) is None:
            values.append(substitute(trace.value, {symbol(name): planes[0]}))
        else:
            values.append(trace.value)
    return _split(system, values, system.held_from)


def _split(
    system: System,
    formulas: Sequence[Expression],
    assemble: Callable[[Sequence[Expression]], Array],
) -> Forcing | None:
    found = [parts for parts in map(in_time, formulas) if parts is not None]
    factors = list(dict.fromkeys(factor for parts in found for factor in parts))
    if len(found) < len(formulas) or len(factors) > MAX_PARTS:
        return None
    try:
        vectors = {f: assemble([parts.get(f, ZERO) for parts in found]).ravel() for f in factors}
    except NotFiniteError:
        return None
    vectors = {factor: vector for factor, vector in vectors.items() if vector.any()}
    size = system.components * system.space.size
    return Forcing(list(vectors), np.array(list(vectors.values())).reshape(-1, size))


def in_time(expression: Expression) -> Parts | None:
    """The expression as a sum of products g(t) f(x), if its tree shows it to be one.

    >>> from fem_relu.expressions import parse
    >>> in_time(parse("x * (1 + sin(t))", ["x", "t"]))
    {(1 + sin(t)): x}
    """
    sums: dict[Expression, Parts | None] = {}
    for node in walk(expression):
        if "t" not in node.names:
            sums[node] = {ONE: node}
        elif len(node.names) == 1:
            sums[node] = {node: ONE}
        elif isinstance(node, Operation):
            operands = [own for part in node.operands if (own := sums[part]) is not None]
            found = _combine(node, operands) if len(operands) == len(node.operands) else None
            sums[node] = found if found and len(found) <= MAX_PARTS else None
        else:
            sums[node] = None
    return sums[expression]


def _plus(*sums: Parts) -> Parts:
    total: Parts = {}
    for parts in sums:
        for factor, shape in parts.items():
            total[factor] = total.get(factor, ZERO) + shape
    return {factor: shape for factor, shape in total.items() if shape is not ZERO}


def _times(left: Parts, right: Parts) -> Parts:
    return _plus(*({g * h: a * b} for g, a in left.items() for h, b in right.items()))


def _combine(node: Operation, operands: list[Parts]) -> Parts | None:
    first, last, condition = operands[0], operands[-1], node.operands[0]
    match node.name:
        case "+":
            return _plus(first, last)
        case "-":
            return _plus(first, {factor: -shape for factor, shape in last.items()})
        case "*":
            return _times(first, last)
        case "/" if len(last) == 1:
            return _times(first, {1 / factor: 1 / shape for factor, shape in last.items()})
        case "and" if len(first) == len(last) == 1:
            (g, a), (h, b) = *first.items(), *last.items()
            return {where(g, 1, 0) * where(h, 1, 0): where(a, 1, 0) * where(b, 1, 0)}
        case "where" if len(first) == 1:
            # The condition is g(t) and a(x). A branch may be undefined where it is not taken.
            ((g, a),) = first.items()
            taken = {where(g, h, 0): where(a, b, 0) for h, b in operands[1].items()}
            if "t" not in condition.names:
                return _plus(taken, {h: where(a, 0, b) for h, b in last.items()})
            idle = {where(g, 0, h): b for h, b in last.items()}
            return _plus(taken, idle, {where(g, h, 0): where(a, 0, b) for h, b in last.items()})
        case "sin" | "cos" if len(first) == 2 and ONE in first:
            # A travelling wave, with one speed.
            ((g, a),) = ((factor, shape) for factor, shape in first.items() if factor is not ONE)
            if not a.names:
                sine, cosine = call("sin", first[ONE]), call("cos", first[ONE])
                pair = (sine, cosine) if node.name == "sin" else (cosine, -sine)
                return {call("cos", a * g): pair[0], call("sin", a * g): pair[1]}
    return None
