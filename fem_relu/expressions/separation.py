"""Write an expression as a short sum of products of functions of one variable each."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import mul

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions.evaluation import Program
from fem_relu.expressions.tree import (
    ONE,
    ZERO,
    Constant,
    Expression,
    Operation,
    Points,
    call,
    lift,
    walk,
    where,
)

MAX_RANK = 16
MAX_CANCELLATION = 1e3


@dataclass(frozen=True)
class Product:
    """scale * f(x) * g(y) * ..., with the factors by variable."""

    scale: float
    factors: Mapping[str, Expression]

    def __mul__(self, other: Product) -> Product:
        names = sorted({*self.factors, *other.factors})
        factors = {n: self.factors.get(n, ONE) * other.factors.get(n, ONE) for n in names}
        return Product(self.scale * other.scale, factors)

    def expression(self) -> Expression:
        return reduce(mul, self.factors.values(), lift(self.scale))


Sum = list[Product]
_MINUS = [Product(-1.0, {})]


def separate(expression: Expression, samples: Mapping[str, Array]) -> Sum | None:
    """The expression as a sum of products, or None if it is none, or if that form loses digits.

    `samples` holds the positions along each axis at which the factors will be evaluated.
    """
    # Sums and products seldom fail, so a look at the other nodes first often spares them.
    doubtful = [node for node in walk(expression) if len(node.names) > 1 and not _is_ring(node)]
    sums: dict[Expression, Sum] = {}
    for node in walk(*doubtful, expression):
        found = None
        if isinstance(node, Constant):
            found = [Product(node.value, {})]
        elif len(node.names) == 1:
            found = [Product(1.0, dict.fromkeys(node.names, node))]
        elif isinstance(node, Operation):
            found = _combine(node, [sums[part] for part in node.operands])
        if not found or len(found) > MAX_RANK:
            return None
        sums[node] = found
    products = sums[expression]
    is_accurate = len(expression.names) < 2 or _is_accurate(expression, products, samples)
    return products if is_accurate else None


def _is_ring(node: Expression) -> bool:
    return isinstance(node, Operation) and node.name in ("+", "-", "*")


def _times(left: Sum, right: Sum) -> Sum:
    return _gather([a * b for a in left for b in right])


def _gather(products: Sum) -> Sum:
    """Merge the products that differ in one factor only."""
    merged: Sum = []
    for new in products:
        for index, old in enumerate(merged):
            names = {*old.factors, *new.factors}
            different = [n for n in names if old.factors.get(n) is not new.factors.get(n)]
            if not different:
                merged[index] = Product(old.scale + new.scale, old.factors)
                break
            if len(different) == 1:
                name = different[0]
                total = sum(p.scale * p.factors.get(name, ONE) for p in (old, new)) + ZERO
                merged[index] = Product(1.0, {**old.factors, name: total})
                break
        else:
            merged.append(new)
    return merged


def _each_factor(name: str, product: Product, *arguments: float) -> Sum:
    """Apply a function for which f(a b) = f(a) f(b)."""
    scale = call(name, product.scale, *arguments)
    assert isinstance(scale, Constant)
    factors = {axis: call(name, factor, *arguments) for axis, factor in product.factors.items()}
    return [Product(scale.value, factors)]


def _single(function: str, product: Product) -> Sum:
    value = call(function, product.expression())
    if isinstance(value, Constant):
        return [Product(value.value, {})]
    return [Product(1.0, dict.fromkeys(product.factors, value))]


def _combine(node: Operation, operands: list[Sum]) -> Sum | None:
    first, last = operands[0], operands[-1]
    exponent = node.operands[-1].value if isinstance(node.operands[-1], Constant) else None
    additive = all(len(product.factors) <= 1 for product in first)
    match node.name:
        case "+":
            return _gather(first + last)
        case "-":
            return _gather(first + _times(_MINUS, last))
        case "*":
            return _times(first, last)
        case "/" if len(last) == 1:
            return _times(first, _each_factor("^", last[0], -1))
        case "^" if exponent is not None and len(first) == 1:
            return _each_factor("^", first[0], exponent)
        case "^" if exponent in (2, 3):
            return reduce(_times, [first] * int(exponent))
        case "abs" | "sqrt" if len(first) == 1:
            return _each_factor(node.name, first[0])
        case "exp" if additive:
            return reduce(_times, (_single("exp", part) for part in first))
        case "sin" | "cos" if additive and len(first) <= 4:
            sine, cosine = _single("sin", first[0]), _single("cos", first[0])
            for part in first[1:]:
                s, c = _single("sin", part), _single("cos", part)
                sine, cosine = (
                    _times(sine, c) + _times(cosine, s),
                    _times(cosine, c) + _times(_MINUS, _times(sine, s)),
                )
            return sine if node.name == "sin" else cosine
        case "and" if len(first) == len(last) == 1:
            return _times(_indicator(first[0]), _indicator(last[0]))
        case "where" if len(node.operands[0].names) == 1 or (len(first) == 1 and exponent == 0):
            otherwise = [] if exponent == 0 else _times(_single("not", first[0]), last)
            return _gather(_times(_indicator(first[0]), operands[1]) + otherwise)
    return None


def _indicator(product: Product) -> Sum:
    factors = {name: where(factor, 1, 0) for name, factor in product.factors.items()}
    return [Product(float(product.scale != 0), factors)]


def _is_accurate(expression: Expression, products: Sum, samples: Mapping[str, Array]) -> bool:
    """Whether no factor overflows, as in exp(1000 (x - y)), and no large products cancel."""
    pairs = [(name, factor) for product in products for name, factor in product.factors.items()]
    sizes = {}
    for name in expression.names:
        own = [factor for axis, factor in pairs if axis == name]
        for factor, column in zip(own, Program(own)(Points({name: samples[name]})), strict=True):
            sizes[factor] = float(np.abs(column).max())
    if not all(size == 0 or 1e-60 < size < 1e60 for size in sizes.values()):
        return False
    if not all(1e-100 < abs(product.scale) < 1e100 for product in products):
        return False
    if len(products) == 1:
        return True
    random = np.random.default_rng(0)
    points = Points({name: random.choice(samples[name], 256) for name in sorted(expression.names)})
    whole, *parts = Program([expression, *(product.expression() for product in products)])(points)
    return bool(sum(np.abs(part).max() for part in parts) <= MAX_CANCELLATION * np.abs(whole).max())
