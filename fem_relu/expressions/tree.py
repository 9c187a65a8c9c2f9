"""Expression trees. Equal trees are one object, so `is` compares them and shared work is shared."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import lru_cache
from numbers import Real
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.expressions.functions import FUNCTIONS


class Points(dict[str, Any]):
    """Coordinates by name, as arrays that broadcast together.

    On a face, data that jump are read from behind the outward normal, whose sign along an axis
    is in `sides`.
    """

    def __init__(
        self, coordinates: Mapping[str, Any], sides: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(coordinates)
        self.sides = sides or {}

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*map(np.shape, self.values()))

    def at(self, flat_index: int) -> dict[str, float]:
        """The coordinates of one point."""
        shape = self.shape
        index = np.unravel_index(flat_index, shape)
        return {name: float(np.broadcast_to(x, shape)[index]) for name, x in self.items()}


def _operator(name: str, swapped: bool = False) -> Callable[[Algebra, Any], Expression]:
    def method(self: Algebra, other: Any) -> Expression:
        if not isinstance(other, (Algebra, float, int, Real)):
            if isinstance(other, str | FunctionType):
                given = repr(other) if isinstance(other, str) else "the function"
                raise InputError(f"{given} is no expression yet; wrap it in domain.formula(...)")
            return NotImplemented
        return call(name, other, self) if swapped else call(name, self, other)

    return method


class Algebra:
    """Arithmetic for anything that stands for an expression. `&`, `|` and `~` join conditions."""

    def as_expression(self) -> Expression:
        raise NotImplementedError

    __add__, __radd__ = _operator("+"), _operator("+", swapped=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", swapped=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", swapped=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", swapped=True)
    __pow__, __rpow__ = _operator("^"), _operator("^", swapped=True)
    __lt__, __gt__ = _operator("<"), _operator("<", swapped=True)
    __le__, __ge__ = _operator("<="), _operator("<=", swapped=True)
    __and__, __or__ = _operator("and"), _operator("or")

    def __neg__(self) -> Expression:
        return call("*", -1, self)

    def __abs__(self) -> Expression:
        return call("abs", self)

    def __invert__(self) -> Expression:
        return call("not", self)

    def __bool__(self) -> bool:
        raise TypeError(
            "an expression is not true or false; join conditions with & and |, and choose with "
            "where, minimum or maximum from fem_relu.forms"
        )

    def __float__(self) -> float:
        raise TypeError("an expression is no number; use sin, exp and the rest from fem_relu.forms")


def _method(name: str) -> Callable[..., Expression]:
    return lambda *arguments: call(name, *arguments)


# On an object, numpy.sin(x) calls x.sin().
for _name, _function in FUNCTIONS.items():
    if isinstance(_function, np.ufunc) and _name.isidentifier() and _name not in ("min", "max"):
        setattr(Algebra, _function.__name__, _method(_name))


class Expression(Algebra):
    """A node of a tree. `names` holds every variable on which its value depends."""

    operands: tuple[Expression, ...] = ()
    names: frozenset[str] = frozenset()

    def as_expression(self) -> Expression:
        return self


class Constant(Expression):
    def __init__(self, value: float) -> None:
        self.value = value

    def __repr__(self) -> str:
        return f"{self.value:g}"


class Symbol(Expression):
    def __init__(self, name: str) -> None:
        self.name = name
        self.names = frozenset([name])

    def __repr__(self) -> str:
        return self.name


class Operation(Expression):
    def __init__(self, name: str, operands: tuple[Expression, ...]) -> None:
        self.name = name
        self.operands = operands
        self.names = operands[0].names.union(*[operand.names for operand in operands[1:]])

    def __repr__(self) -> str:
        if not self.name[0].isalpha():
            return f"({self.operands[0]!r} {self.name} {self.operands[1]!r})"
        return f"{self.name}({', '.join(map(repr, self.operands))})"


class Leaf(Expression):
    """Data that vary over the axes in `names`: an image, a spline or a Python function."""

    stepwise = False
    """Whether the value is constant between the cuts."""

    def values(self, points: Points) -> Array:
        raise NotImplementedError

    def derivative(self, name: str) -> Expression:
        raise NotImplementedError

    def substituted(self, replacements: Mapping[Any, Any]) -> Expression:
        """The leaf after a substitution, which matters only if it hides an expression."""
        return self

    def cuts(self, name: str) -> Array:
        """Positions along an axis where the data are not smooth, so that quadrature stops there."""
        return np.empty(0)


_NODES: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()


def unique[Node: Expression](kind: Callable[..., Node], *arguments: Hashable) -> Node:
    """The one node `kind(*arguments)`."""
    key = (kind, *arguments)
    node = _NODES.get(key)
    if node is None:
        node = _NODES[key] = kind(*arguments)
    return node


def constant(value: float) -> Constant:
    return unique(Constant, float(value))


def symbol(name: str) -> Symbol:
    return unique(Symbol, name)


ZERO, ONE = constant(0), constant(1)


def lift(value: Any) -> Expression:
    """A number, or anything with arithmetic on expressions, as an expression."""
    return value.as_expression() if isinstance(value, Algebra) else constant(value)


def call(name: str, *arguments: Any) -> Expression:
    """The operation `name` on expressions or numbers, with constants folded."""
    operands = tuple([own if isinstance(own, Expression) else lift(own) for own in arguments])
    numbers = [operand.value for operand in operands if isinstance(operand, Constant)]
    if len(numbers) == len(operands):
        return _folded(name, *numbers)
    simpler = _simplify(name, operands) if numbers or name == "where" else None
    return unique(Operation, name, operands) if simpler is None else simpler


@lru_cache(1024)
def _folded(name: str, *numbers: float) -> Constant:
    with np.errstate(all="ignore"):
        return constant(float(FUNCTIONS[name](*map(np.float64, numbers))))


def _simplify(name: str, operands: tuple[Expression, ...]) -> Expression | None:
    """Drop zeros and ones. Nothing is regrouped, so a formula keeps the rounding that it had."""
    first, last = operands[0], operands[-1]
    match name:
        case "+" | "-" if last is ZERO:
            return first
        case "+" | "or" if first is ZERO:
            return last
        case "-" if first is ZERO:
            return -last
        case "*" | "and" if first is ZERO or last is ZERO:
            return ZERO
        case "*" | "and" if first is ONE:
            return last
        case "*" | "/" | "^" | "and" if last is ONE:
            return first
        case "/" if first is ZERO:
            return ZERO
        case "^" if last is ZERO:
            return ONE
        case "where" if isinstance(first, Constant):
            return operands[1] if first.value else last
        case "where" if operands[1] is last:
            return last
    return None


def where(condition: Any, if_true: Any, if_false: Any) -> Expression:
    """Choose by a condition. The branch that is not taken may be undefined."""
    return call("where", condition, if_true, if_false)


def walk(*roots: Expression, through: frozenset[str] | None = None) -> Iterator[Expression]:
    """Each node once, operands first; with `through`, only nodes that depend on those names."""
    seen: set[Expression] = set()
    path: list[Expression] = []
    pending = [iter(roots)]
    while pending:
        for node in pending[-1]:
            if node in seen or (through is not None and through.isdisjoint(node.names)):
                continue
            seen.add(node)
            if node.operands:
                path.append(node)
                pending.append(iter(node.operands))
                break
            yield node
        else:
            pending.pop()
            if path:
                yield path.pop()
