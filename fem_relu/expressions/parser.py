"""Read a formula into a tree. The grammar has numbers, names and calls, and so cannot run code."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NoReturn

import numpy as np

from fem_relu.errors import InputError, suggestion
from fem_relu.expressions.calculus import derivative
from fem_relu.expressions.functions import UNARY
from fem_relu.expressions.series import INDEX, series
from fem_relu.expressions.tree import (
    Constant,
    Expression,
    Symbol,
    call,
    constant,
    lift,
    symbol,
    where,
)

MAX_LENGTH = 50_000
MAX_NESTING = 60
MAX_DERIVATIVES = 4
MAX_TERMS = 10_000

type Differentiate = Callable[[Expression, str], Expression]

NAME = re.compile(r"[^\W\d]\w*")
_TOKEN = re.compile(
    rf"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<name>{NAME.pattern})"
    r"|(?P<mark>\*\*|[<>=!]=|[-+*/^<>(),%])|(?P<stray>\S)"
)
# What a word processor or a paper puts in place of the plain signs.
_TYPOGRAPHY = {
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{EM DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "\N{MIDDLE DOT}": "*",
    "\N{DIVISION SIGN}": "/",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{SUPERSCRIPT TWO}": "^2",
    "\N{SUPERSCRIPT THREE}": "^3",
    "=": "==",
    "&": "and",
    "|": "or",
    "!": "not",
    "[": "(",
    "]": ")",
    "{": "(",
    "}": ")",
}
_CONSTANTS = {"pi": math.pi, "\N{GREEK SMALL LETTER PI}": math.pi, "e": math.e}
_COMPARISONS: dict[str, Callable[[Expression, Expression], Expression]] = {
    "<": lambda a, b: a < b,
    "<=": lambda a, b: a <= b,
    ">": lambda a, b: a > b,
    ">=": lambda a, b: a >= b,
    "==": lambda a, b: call("==", a, b),
    "!=": lambda a, b: ~call("==", a, b),
}


def _modulo(a: Expression, b: Expression) -> Expression:
    return a - b * call("floor", a / b)


def _plain(name: str) -> Callable[..., Expression]:
    return lambda *operands: call(name, *operands)


def _folded(name: str) -> Callable[..., Expression]:
    return lambda *operands: reduce(_plain(name), operands)


# Each function's number of arguments (None: two or more), and how it is built.
_CALLS: dict[str, tuple[int | None, Callable[..., Expression]]] = {
    **{name: (1, _plain(name)) for name in UNARY},
    **{f"arc{name[1:]}": (1, _plain(name)) for name in UNARY if name[0] == "a" and name != "abs"},
    **{name: (None, _folded(name)) for name in ("min", "max", "hypot")},
    "ln": (1, _plain("log")),
    "ceil": (1, lambda x: -call("floor", -x)),
    "relu": (1, lambda x: call("max", x, 0)),
    "heaviside": (1, lambda x: x > 0),
    "sech": (1, lambda x: 2 * call("exp", -abs(x)) / (1 + call("exp", -2 * abs(x)))),
    "atan2": (2, _plain("atan2")),
    "arctan2": (2, _plain("atan2")),
    "pow": (2, _plain("^")),
    "mod": (2, _modulo),
    "where": (3, where),
}
RESERVED = frozenset({"and", "or", "not", "pi"})
"""Words that cannot name a parameter or an axis."""


@dataclass(frozen=True)
class _Token:
    kind: str
    text: str
    column: int


def parse(
    text: str,
    names: Mapping[str, Any] | Iterable[str] = (),
    differentiate: Differentiate | None = None,
) -> Expression:
    """Parse a formula in the given variables, or with names bound to numbers and expressions.

    `differentiate(f, "x")` gives the meaning of `diff(f, x)`, and raises `KeyError` where x is
    not a coordinate. By default it is the partial derivative.

    >>> parse("-x^2 + 2*pi", ["x"])
    ((-1 * (x ^ 2)) + 6.28319)
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"the formula has {len(text)} characters; the limit is {MAX_LENGTH}")
    bound = names if isinstance(names, Mapping) else {name: symbol(name) for name in names}

    def partial(expression: Expression, name: str) -> Expression:
        if not isinstance(variable := bound[name], Symbol):
            raise KeyError(name)
        return derivative(expression, variable)

    return _Parser(text, bound, differentiate or partial).formula()


class _Parser:
    """Recursive descent, with one method for each level of precedence, the loosest first."""

    def __init__(self, text: str, names: Mapping[str, Any], differentiate: Differentiate) -> None:
        self.text, self.names, self.differentiate = text, names, differentiate
        self.tokens = [_Token(m.lastgroup or "", m[0], m.start()) for m in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text.rstrip())))
        self.position = self.depth = self.derivatives = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> str:
        """Step past the next token if it is one of `texts`, and return it; else return ""."""
        text = self.next.text
        if text not in texts:
            return ""
        self.position += 1
        return text

    def fail(self, cause: str, token: _Token) -> NoReturn:
        start = max(0, token.column - 40)
        shown = "".join(c if c.isprintable() else " " for c in self.text[start : token.column + 30])
        pointer = " " * (token.column - start) + "^"
        raise InputError(f"{cause}, at column {token.column + 1}\n    {shown}\n    {pointer}")

    def unexpected(self, wanted: str) -> NoReturn:
        token = self.next
        if token.text in _TYPOGRAPHY:
            self.fail(f"write {_TYPOGRAPHY[token.text]!r} in place of {token.text!r}", token)
        found = "the formula ends" if token.kind == "end" else f"found {token.text!r}"
        self.fail(f"expected {wanted}, but {found}", token)

    def close(self, closer: str, wanted: str) -> None:
        token = self.next
        if token.text == closer:
            self.position += 1
        elif token.kind in ("number", "name") or token.text == "(":
            self.fail(f"an operator such as '*' is missing before {token.text!r}", token)
        elif token.text == ",":
            self.fail("unexpected comma; decimals are written with a point", token)
        else:
            self.unexpected(wanted)

    def nested(self, level: Callable[[], Expression]) -> Expression:
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(f"the formula is nested more than {MAX_NESTING} deep", self.next)
        result = level()
        self.depth -= 1
        return result

    def formula(self) -> Expression:
        result = self.disjunction()
        self.close("", "an operator")
        return result

    def disjunction(self) -> Expression:
        result = self.conjunction()
        while self.take("or"):
            result |= self.conjunction()
        return result

    def conjunction(self) -> Expression:
        result = self.comparison()
        while self.take("and"):
            result &= self.comparison()
        return result

    def comparison(self) -> Expression:
        if self.take("not"):
            return ~self.nested(self.comparison)
        left, links = self.sum(), []
        while sign := self.take(*_COMPARISONS):
            right = self.sum()
            links.append(_COMPARISONS[sign](left, right))
            left = right
        return reduce(_plain("and"), links) if links else left

    def sum(self) -> Expression:
        result = self.product()
        while sign := self.take("+", "-"):
            result = call(sign, result, self.product())
        return result

    def product(self) -> Expression:
        result = self.power()
        while sign := self.take("*", "/", "%"):
            right = self.power()
            result = _modulo(result, right) if sign == "%" else call(sign, result, right)
        return result

    def power(self) -> Expression:
        if sign := self.take("+", "-"):
            operand = self.nested(self.power)
            return operand if sign == "+" else -operand
        base = self.atom()
        return base ** self.nested(self.power) if self.take("^", "**") else base

    def atom(self) -> Expression:
        token = self.next
        if self.take("("):
            result = self.nested(self.disjunction)
            self.close(")", "')'")
            return result
        if token.kind not in ("number", "name"):
            self.unexpected("a number, a name or '('")
        self.position += 1
        if token.kind == "number":
            if math.isinf(value := float(token.text)):
                self.fail("the number is too large", token)
            return constant(value)
        is_function = token.text in _CALLS or token.text in ("diff", "sum")
        if self.next.text == "(" and (is_function or not self.is_value(token.text)):
            self.position += 1
            special = {"diff": self.derivative, "sum": self.series}
            return special.get(token.text, self.function)(token)
        if self.is_value(token.text):
            return lift(self.names.get(token.text, _CONSTANTS.get(token.text)))
        if is_function:
            self.fail(f"{token.text} needs brackets, as in {token.text}(x)", token)
        self.unknown(token)

    def is_value(self, name: str) -> bool:
        return name in self.names or name in _CONSTANTS

    def unknown(self, token: _Token) -> NoReturn:
        name = token.text
        for index, letter in enumerate(name):
            if letter in _TYPOGRAPHY:
                spot = _Token("stray", letter, token.column + index)
                self.fail(f"write {_TYPOGRAPHY[letter]!r} in place of {letter!r}", spot)
        for cut in range(1, min(len(name), 40)):
            if self.is_value(name[:cut]) and self.is_value(name[cut:]):
                self.fail(f"unknown name {name!r} (did you mean {name[:cut]}*{name[cut:]}?)", token)
        self.fail(f"unknown name {name!r} ({suggestion(name, [*self.names, 'pi'])})", token)

    def function(self, token: _Token) -> Expression:
        name = token.text
        if name not in _CALLS:
            self.fail(f"unknown function {name!r} ({suggestion(name, list(_CALLS))})", token)
        operands = [self.nested(self.disjunction)]
        while self.take(","):
            operands.append(self.nested(self.disjunction))
        self.close(")", "')'")
        count, build = _CALLS[name]
        if len(operands) != (count or max(2, len(operands))):
            self.fail(f"{name} takes {count or '2 or more'} arguments, not {len(operands)}", token)
        return build(*operands)

    def series(self, token: _Token) -> Expression:
        """sum(n, first, last, term) or sum(n, first, last, step, term)."""
        index, outer = self.next, self.names
        if index.kind != "name" or index.text in outer or INDEX in outer.values():
            self.fail("write sum(n, first, last, term), with a new name n and no sum inside", index)
        self.position += 1
        self.names, operands = {**outer, index.text: INDEX}, []
        while self.take(","):
            operands.append(self.nested(self.disjunction))
        self.names = outer
        self.close(")", "')'")
        limits = [part.value for part in operands[:-1] if isinstance(part, Constant)]
        if len(operands) not in (3, 4) or len(limits) != len(operands) - 1:
            self.fail("write sum(n, first, last, term) or sum(n, first, last, step, term)", token)
        first, last, step = (*limits, 1)[:3]
        if not (step > 0 and 0 <= (last - first) / step < MAX_TERMS):
            self.fail(f"a sum runs upward over 1 to {MAX_TERMS} terms", token)
        if any(name.startswith("@") for name in operands[-1].names - INDEX.names):
            self.fail("a sum cannot hold the solution", token)
        # A step such as 0.1 reaches the last value only up to round-off.
        count = math.floor((last - first) / step + 1e-9) + 1
        return series(operands[-1], first + step * np.arange(count))

    def derivative(self, token: _Token) -> Expression:
        """diff(f, x), diff(f, x, y) or diff(f, x, 2)."""
        outer, self.derivatives = self.derivatives, 0
        result = self.nested(self.disjunction)
        variables: list[_Token] = []
        while self.take(","):
            if variables and self.next.text.isascii() and self.next.text.isdigit():
                times = int(min(float(self.next.text), MAX_DERIVATIVES + 1))
                if not times:
                    self.fail("the order of a derivative is 1 or more", self.next)
                variables += variables[-1:] * (times - 1)
            elif self.next.kind == "name":
                variables.append(self.next)
            else:
                self.unexpected("a coordinate")
            self.position += 1
        if not variables:
            self.unexpected("a coordinate, as in diff(u, x)")
        self.close(")", "')'")
        # Each derivative can multiply the size of the tree.
        order = self.derivatives + len(variables)
        if order > MAX_DERIVATIVES:
            self.fail(f"derivatives go up to order {MAX_DERIVATIVES}", token)
        self.derivatives = max(outer, order)
        for variable in variables:
            try:
                result = self.differentiate(result, variable.text)
            except KeyError:
                self.fail(f"{variable.text!r} is not a coordinate", variable)
        return result
