"""Find the narrow peaks and the poles of a problem's data, which a coarse grid would step over.

Sampling cannot find a peak of any width, but the formula can: exp(-q), 1/q, q < c and
max(0, c - q) all do their work where the broad function q is nearest to zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis.tensor import open_grid
from fem_relu.expressions import (
    Constant,
    Expression,
    Operation,
    Points,
    Program,
    Sampled,
    substitute,
    symbol,
    walk,
)
from fem_relu.expressions.jumps import Box, find_jumps
from fem_relu.problem.setup import Setup

SAMPLES = 2**12
OPAQUE_SAMPLES = 2**18
MOMENTS = 5
NARROW = 1 / 50
"""A feature that is wider than this share of its axis shows on the first grid anyway."""
STEPS = 2.0 ** -np.arange(2, 30)
"""The shares of an axis at which a feature is probed. One that is narrower is a pole."""
BROAD = frozenset({"+", "-", "*", "and", "or", "not", "==", "where", "sign", "floor", "sin", "cos"})


@dataclass(frozen=True)
class Feature:
    """A place on one axis. The width of a pole is zero."""

    axis: str
    position: float
    width: float


def find_features(setup: Setup) -> list[Feature]:
    box = setup.domain.bounds
    formulas = list(_in_space(setup))
    varying = [node for node in walk(*formulas) if node.names and node.names <= box.keys()]
    nodes = [node for node in varying if _objectives(node)]
    # The grid has breaks where other data jump, but not where an initial value does.
    starts = [f for key, f in setup.scope.formulas.items() if key.startswith("time")]
    edges = find_jumps(starts, box, kinks=False).planes
    features = [Feature(name, float(x), 0.0) for name in box for x in edges[name]]
    for objective in dict.fromkeys(own for node in nodes for own in _objectives(node)):
        is_opaque = any(isinstance(leaf, Sampled) for leaf in walk(objective))
        place = _lowest(objective, box, OPAQUE_SAMPLES if is_opaque else SAMPLES)
        features += _probe([node for node in nodes if node.names <= place.keys()], place, box)
    return list(dict.fromkeys(features))


def _in_space(setup: Setup) -> Iterator[Expression]:
    """The data, with those that change in time taken at a few moments."""
    scope, time = setup.scope, setup.tables.time
    starts = [f for key, f in scope.formulas.items() if key.startswith(("time", "constraint"))]
    for formula in [*scope.data, *starts]:
        if time and scope.varies_in_time(formula):
            for moment in np.linspace(0, scope.number("time.end", time.end), MOMENTS):
                yield substitute(formula, {symbol("t"): moment})
        else:
            yield formula


def _objectives(node: Expression) -> list[Expression]:
    """Functions that are least where a node may be narrow."""
    if isinstance(node, Sampled):
        return [node, -node]
    if not isinstance(node, Operation) or node.name in BROAD:
        return []
    first, last = node.operands[0], node.operands[-1]
    match node.name:
        case "hypot" | "atan2":
            return [first**2 + last**2]
        case "^" if isinstance(last, Constant) and last.value in (2, 3, 4):
            return []
        case "/":
            return [abs(last)] if last.names else []
        case "<" | "<=" | "min" | "max":
            # Along one axis, the grid has breaks at the switches already.
            return [first - last, last - first] if len(node.names) > 1 else []
    return [abs(first if first.names else last)]


def _lowest(objective: Expression, box: Box, samples: int) -> dict[str, float]:
    """Where an expression is least: the best point of a lattice, and of ever finer ones on it."""
    names, program = [name for name in box if name in objective.names], Program([objective])
    start, end = np.array([box[name] for name in names]).T
    low, high = start, end
    count = max(5, int(samples ** (1 / len(names))) | 1)
    while True:
        lines = np.linspace(low, high, count, axis=1)
        points = Points(dict(zip(names, open_grid(list(lines)), strict=True)))
        values = np.broadcast_to(np.nan_to_num(program(points)[0], nan=np.inf), points.shape)
        best = points.at(int(values.argmin()))
        centre, reach = np.array(list(best.values())), 1.5 * (high - low) / (count - 1)
        if (reach < 1e-14 * (end - start)).all():
            return best
        low, high = np.maximum(centre - reach, start), np.minimum(centre + reach, end)
        count = {1: 257, 2: 33, 3: 13}.get(len(names), 5)
        if (high - low <= 8 * np.spacing(np.abs(centre))).all():
            return best


def _probe(nodes: list[Expression], place: dict[str, float], box: Box) -> Iterator[Feature]:
    """How far from a place, along each axis, each node has made a good part of its change."""
    program = Program(nodes)
    for name, centre in place.items():
        start, end = box[name]
        line = np.append(centre + (end - start) * np.outer([-1, 1], STEPS), centre)
        points = Points(
            {**{n: np.array([x]) for n, x in place.items()}, name: line.clip(start, end)}
        )
        for values in program(points):
            if (width := _width(np.broadcast_to(values, line.shape))) < NARROW:
                yield Feature(name, centre, float(width * (end - start)))


def _width(values: Array) -> float:
    """The width of a peak from its values at the STEPS to either side and, last, at its centre."""
    around, centre = values[:-1].reshape(2, -1), values[-1]
    if not np.isfinite(centre):
        return 0.0 if np.isfinite(around).all(axis=1).any() else np.inf
    changes = np.abs(around - centre).max(axis=0)
    if not np.isfinite(changes).all() or changes.max() <= 1e-9 * np.abs(around).max():
        return np.inf
    width = STEPS[changes >= 0.3 * changes.max()][-1]
    if width == STEPS[-1]:
        # A jump is as sharp as a pole, but bounded, and it is found by other means.
        return 0.0 if abs(centre) > 100 * np.abs(around[:, 0]).min() > 0 else np.inf
    # A root such as r^0.6 is broad, but its slope grows without bound.
    is_root = changes[-2] < 1.9 * changes[-1] and changes[-1] > 1e-8 * changes.max()
    return 0.0 if is_root else width
