"""Derivatives of expressions, and substitution into them."""

from collections.abc import Callable, Mapping
from math import log, pi, sqrt
from typing import Any

from fem_relu.expressions.functions import CONDITIONS
from fem_relu.expressions.tree import (
    ONE,
    ZERO,
    Expression,
    Leaf,
    Operation,
    Symbol,
    call,
    lift,
    walk,
    where,
)

# f'(x), given x and f = f(x).
_SLOPES: dict[str, Callable[[Expression, Expression], Expression]] = {
    "sin": lambda x, f: call("cos", x),
    "cos": lambda x, f: -call("sin", x),
    "tan": lambda x, f: 1 + f**2,
    "asin": lambda x, f: 1 / call("sqrt", 1 - x**2),
    "acos": lambda x, f: -1 / call("sqrt", 1 - x**2),
    "atan": lambda x, f: 1 / (1 + x**2),
    "sinh": lambda x, f: call("cosh", x),
    "cosh": lambda x, f: call("sinh", x),
    "tanh": lambda x, f: 1 - f**2,
    "asinh": lambda x, f: 1 / call("sqrt", x**2 + 1),
    "acosh": lambda x, f: 1 / call("sqrt", x**2 - 1),
    "atanh": lambda x, f: 1 / (1 - x**2),
    "exp": lambda x, f: f,
    "expm1": lambda x, f: call("exp", x),
    "log": lambda x, f: 1 / x,
    "log1p": lambda x, f: 1 / (1 + x),
    "log2": lambda x, f: 1 / (log(2) * x),
    "log10": lambda x, f: 1 / (log(10) * x),
    "sqrt": lambda x, f: 0.5 / f,
    "cbrt": lambda x, f: 1 / (3 * f**2),
    "abs": lambda x, f: call("sign", x),
    "sign": lambda x, f: ZERO,
    "floor": lambda x, f: ZERO,
    "erf": lambda x, f: 2 / sqrt(pi) * call("exp", -(x**2)),
    "erfc": lambda x, f: -2 / sqrt(pi) * call("exp", -(x**2)),
    "j0": lambda x, f: -call("j1", x),
    "j1": lambda x, f: where(call("==", x, 0), 0.5, call("j0", x) - f / x),
    "i0": lambda x, f: call("i1", x),
    "i1": lambda x, f: where(call("==", x, 0), 0.5, call("i0", x) - f / x),
}


def _chain_rule(node: Operation, slopes: list[Expression]) -> Expression:
    a, b = node.operands[0], node.operands[-1]
    da, db = slopes[0], slopes[-1]
    match node.name:
        case "+" | "-":
            return call(node.name, da, db)
        case "*":
            return da * b + a * db
        case "/":
            return (da - node * db) / b
        case "^":
            return b * a ** (b - 1) * da + (ZERO if db is ZERO else node * call("log", a) * db)
        case "hypot":
            return where(node > 0, (a * da + b * db) / node, 0)
        case "atan2":
            return (b * da - a * db) / (a**2 + b**2)
        case "min":
            return where(a <= b, da, db)
        case "max":
            return where(b <= a, da, db)
        case "where":
            return where(a, slopes[1], db)
        case name if name in CONDITIONS:
            return ZERO
    return _SLOPES[node.name](a, node) * da


def derivative(expression: Expression, variable: Expression) -> Expression:
    """The derivative along a symbol, or with respect to a leaf taken as a variable.

    >>> from fem_relu.expressions import symbol
    >>> x = symbol("x")
    >>> derivative(call("sin", 3 * x), x)
    (cos((3 * x)) * 3)
    """
    slopes: dict[Expression, Expression] = {}
    for node in walk(expression, through=variable.names):
        if node is variable:
            slopes[node] = ONE
        elif isinstance(node, Operation):
            inner = [slopes.get(operand, ZERO) for operand in node.operands]
            if any(slope is not ZERO for slope in inner):
                slopes[node] = _chain_rule(node, inner)
        elif isinstance(node, Leaf) and isinstance(variable, Symbol):
            slopes[node] = node.derivative(variable.name)
    return slopes.get(expression, ZERO)


def substitute(expression: Expression, replacements: Mapping[Any, Any]) -> Expression:
    """The expression with some of its nodes replaced by expressions or numbers."""
    rebuilt: dict[Expression, Expression] = {}
    for node in walk(expression):
        if node in replacements:
            rebuilt[node] = lift(replacements[node])
        elif isinstance(node, Operation) and any(operand in rebuilt for operand in node.operands):
            rebuilt[node] = call(node.name, *(rebuilt.get(part, part) for part in node.operands))
        elif isinstance(node, Leaf) and (changed := node.substituted(replacements)) is not node:
            rebuilt[node] = changed
    return rebuilt.get(expression, expression)
