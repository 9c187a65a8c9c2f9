"""Formulas as trees: parsed, differentiated, evaluated and split by axis, but never executed."""

from fem_relu.expressions.calculus import derivative, substitute
from fem_relu.expressions.data import Sampled, Steps
from fem_relu.expressions.evaluation import Program, evaluate
from fem_relu.expressions.parser import parse
from fem_relu.expressions.tree import (
    ONE,
    ZERO,
    Algebra,
    Constant,
    Expression,
    Leaf,
    Operation,
    Points,
    Symbol,
    call,
    constant,
    lift,
    symbol,
    walk,
    where,
)

__all__ = [
    "ONE",
    "ZERO",
    "Algebra",
    "Constant",
    "Expression",
    "Leaf",
    "Operation",
    "Points",
    "Program",
    "Sampled",
    "Steps",
    "Symbol",
    "call",
    "constant",
    "derivative",
    "evaluate",
    "lift",
    "parse",
    "substitute",
    "symbol",
    "walk",
    "where",
]
