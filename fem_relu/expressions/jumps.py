"""Find the axis-aligned planes across which a formula jumps or kinks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import pi

import numpy as np

from fem_relu.arrays import Array
from fem_relu.expressions.calculus import derivative
from fem_relu.expressions.data import Sampled, Steps
from fem_relu.expressions.evaluation import Program, evaluate
from fem_relu.expressions.tree import Expression, Leaf, Operation, Points, call, symbol, walk

type Box = Mapping[str, tuple[float, float]]

SAMPLES = 2049
LINES = 24
SAME_PLACE = 1e-11
"""Positions closer than this share of an axis are one."""


@dataclass
class Jumps:
    """Where some formulas are not smooth."""

    planes: dict[str, Array] = field(default_factory=dict)
    """The positions of the axis-aligned jumps and kinks, by axis."""
    curved: bool = False
    """Whether some jump follows no such plane."""


def find_jumps(expressions: Sequence[Expression], box: Box, kinks: bool = True) -> Jumps:
    """The planes inside `box` where an expression jumps or, with `kinks`, where its slope does.

    A plane is a zero of a switch that stands at one position on several lines along the axis.
    That also finds `hypot(x, y) < 2` under a polar map, which no look at the tree would.
    """
    jumps = Jumps({name: np.empty(0) for name in box})
    for node in walk(*expressions):
        if isinstance(node, Steps):
            for name in node.names:
                jumps.planes[name] = np.append(jumps.planes[name], node.jumps(name))
        if isinstance(node, Sampled) and node.names <= box.keys():
            for name in node.names:
                jumps.planes[name] = np.append(jumps.planes[name], _aligned_leaps(node, name, box))
        if not isinstance(node, Operation) or not node.names <= box.keys():
            continue
        is_kink = node.name in ("abs", "min", "max")
        for switch in _switches(node):
            if any(isinstance(leaf, Leaf) for leaf in walk(switch)) or (is_kink and not kinks):
                continue
            zeros = {name: _aligned_zeros(switch, name, box) for name in switch.names}
            for name, (aligned, _) in zeros.items():
                jumps.planes[name] = np.append(jumps.planes[name], aligned)
            if len(zeros) > 1 and not is_kink:
                # A switch that no line crosses may hide a small inclusion between the lines.
                unseen = not any(len(aligned) for aligned, _ in zeros.values())
                jumps.curved |= unseen or any(stray for _, stray in zeros.values())
    for name, (start, end) in box.items():
        if len(jumps.planes[name]):
            found = distinct(jumps.planes[name], gap := SAME_PLACE * (end - start))
            jumps.planes[name] = found[(found > start + gap) & (found < end - gap)]
    return jumps


def cut_at_jumps(expression: Expression, box: Box) -> Expression:
    """The same function, marked so that quadrature stops at its planes of jumps and kinks."""
    planes = find_jumps([expression], box).planes
    edges = {name: np.union1d(box[name], own) for name, own in planes.items() if len(own)}
    if not edges:
        return expression
    return expression * Steps(np.broadcast_to(1.0, [len(own) - 1 for own in edges.values()]), edges)


def may_jump(*expressions: Expression) -> bool:
    """Whether any node is one that can be discontinuous."""
    return any(
        isinstance(node, Steps)
        or (isinstance(node, Operation) and node.name in ("<", "<=", "==", "sign", "floor"))
        for node in walk(*expressions)
    )


def distinct(positions: Array, gap: float) -> Array:
    """The sorted positions, without those that follow another within `gap`."""
    positions = np.sort(positions)
    return positions[np.diff(positions, prepend=-np.inf) > gap]


def _switches(node: Operation) -> Iterator[Expression]:
    """Functions that change sign where the node changes branch."""
    first, last = node.operands[0], node.operands[-1]
    if node.name in ("<", "<=", "=="):
        # max(a, b) < c switches where a or b passes c.
        yield from (left - right for left in _branches(first) for right in _branches(last))
    elif node.name in ("min", "max"):
        yield first - last
    elif node.name in ("abs", "sign"):
        yield first
    elif node.name == "floor":
        yield call("sin", pi * first)


def _branches(expression: Expression) -> list[Expression]:
    found, pending = [], [expression]
    while pending:
        node = pending.pop()
        if isinstance(node, Operation) and node.name in ("min", "max") and len(node.names) > 1:
            pending += node.operands
        else:
            found.append(node)
    return found


def _aligned_zeros(switch: Expression, name: str, box: Box) -> tuple[Array, bool]:
    """The positions on one axis where the switch vanishes on a plane, and if it does elsewhere."""
    start, end = box[name]
    count = LINES if len(switch.names) > 1 else 1
    random = np.random.default_rng(0)
    lines = {other: random.uniform(*box[other], count) for other in sorted(switch.names - {name})}
    samples = np.linspace(start, end, SAMPLES)
    if count == 1:
        # A thin layer such as abs(x - a) < w has a turning point between its two close zeros.
        turning = _zeros(derivative(switch, symbol(name)), name, samples, lines, count)
        samples = np.union1d(samples, turning)
    zeros = np.sort(_zeros(switch, name, samples, lines, count))
    if count == 1:
        return zeros, False
    repeated = _are_repeated(zeros, SAME_PLACE * (end - start))
    return zeros[repeated], not repeated.all()


def _are_repeated(rising: Array, gap: float) -> Array:
    return (np.diff(rising, prepend=-np.inf) <= gap) | (np.diff(rising, append=np.inf) <= gap)


def _aligned_leaps(function: Sampled, name: str, box: Box) -> Array:
    """The planes across one axis where a Python function jumps, found from its values alone.

    A step that stands out from the slope around it is halved, and is a jump if it never shrinks.
    """
    (start, end), random = box[name], np.random.default_rng(0)
    lines = {other: random.uniform(*box[other], LINES) for other in sorted(function.names - {name})}
    samples = start + (end - start) * (np.arange(SAMPLES) + 0.5) / SAMPLES

    def values(positions: Array, line: Array) -> Array:
        others = {other: fixed[line] for other, fixed in lines.items()}
        return np.nan_to_num(evaluate(function, Points({name: positions, **others})))

    grid = values(samples[None], np.arange(LINES)[:, None])
    steps = np.abs(np.diff(grid))
    around = np.pad(steps, [(0, 0), (1, 1)], "reflect")
    floor = np.maximum(3 * np.minimum(around[:, :-2], around[:, 2:]), 1e-6 * np.abs(grid[:, 1:]))
    line, index = np.nonzero(steps > floor)
    ends, levels = samples[[index, index + 1]], grid[line, [index, index + 1]]
    for _ in range(48 if len(line) else 0):
        middle = ends.mean(axis=0)
        level = values(middle, line)
        nearer = np.abs(levels - level).argmin(axis=0), np.arange(len(line))
        ends[nearer], levels[nearer] = middle, level
    leaps = np.sort(ends[1, np.abs(levels[1] - levels[0]) > steps[line, index] / 2])
    return leaps[_are_repeated(leaps, SAME_PLACE * (end - start))] if lines else leaps


def _zeros(function: Expression, name: str, samples: Array, lines: dict, count: int) -> Array:
    """Each change of sign along each line, narrowed until the bracket cannot shrink."""
    program = Program([function])

    def values(positions: Array, line: Array) -> Array:
        others = {other: fixed[line, None] for other, fixed in lines.items()}
        return np.broadcast_to(program(Points({name: positions, **others}))[0], positions.shape)

    grid = np.tile(samples, (count, 1))
    signs = np.sign(values(grid, np.arange(count)))
    line, index = np.nonzero(np.abs(np.diff(signs)) > 0)
    low, high, low_sign = samples[index], samples[index + 1], signs[line, index]
    rows = np.arange(len(line))
    for _ in range(12 if len(line) else 0):
        inner = np.linspace(low, high, 33, axis=1)
        crossed = (np.sign(values(inner, line)) != low_sign[:, None]).argmax(axis=1).clip(1)
        low, high = inner[rows, crossed - 1], inner[rows, crossed]
    ends = np.stack([low, high], axis=1)
    return ends[rows, np.abs(values(ends, line)).argmin(axis=1)]
