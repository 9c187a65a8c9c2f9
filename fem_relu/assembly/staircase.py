"""The true surface behind a staircase of cells.

A staircase converges to a curved cut, but its area does not: round a circle it stays 4 / pi times
too long. Weighted by |n_a|, the faces across the axes a add up to the true area.
"""

import numpy as np

from fem_relu.assembly.domain import Domain
from fem_relu.expressions import (
    ZERO,
    Expression,
    Leaf,
    Operation,
    call,
    derivative,
    symbol,
    walk,
    where,
)


def true_surface(domain: Domain, index: int) -> tuple[Expression, list[Expression]] | None:
    """The area element and the outward normal for cut faces across one axis, if `keep` has them."""
    if (found := _nearest_edge(domain.keep, domain.names)) is None:
        return None
    _, *in_box = found
    vector = list(domain.map.cofactors.T @ np.array(in_box))
    length = _length(vector)
    area = where(length > 0, domain.weight * length * abs(in_box[index]), 0)
    return area, [where(length > 0, entry / length, 0) for entry in vector]


def _nearest_edge(condition: Expression, names: tuple[str, ...]) -> list[Expression] | None:
    """About how far outside a condition a point is, and then the outward unit normal in the box."""
    if not isinstance(condition, Operation) or any(isinstance(n, Leaf) for n in walk(condition)):
        return None
    if condition.name in ("<", "<="):
        level = condition.operands[0] - condition.operands[1]
        slopes = [derivative(level, symbol(name)) for name in names]
        length = _length(slopes)
        return [level / length, *(slope / length for slope in slopes)]
    if condition.name not in ("and", "or", "not"):
        return None
    first, last = (_nearest_edge(condition.operands[end], names) for end in (0, -1))
    if first is None or last is None:
        return None
    if condition.name == "not":
        return [-entry for entry in first]
    rules = first[0] >= last[0] if condition.name == "and" else first[0] <= last[0]
    return [where(rules, one, other) for one, other in zip(first, last, strict=True)]


def _length(vector: list[Expression]) -> Expression:
    return call("sqrt", sum((entry**2 for entry in vector), ZERO))
