"""Bounds on a function as bounds on its coefficients.

B-splines are positive and sum to one, so a spline lies above another if its coefficients do.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Fixed, find_traces
from fem_relu.assembly.forms import Argument, Measure, unknowns
from fem_relu.assembly.mesh import Mesh, nudged
from fem_relu.assembly.system import System
from fem_relu.assembly.terms import at_state
from fem_relu.basis import Axis, Spline
from fem_relu.basis.limited import limited_coefficients
from fem_relu.errors import InputError, NotFiniteError, describe_point
from fem_relu.expressions import ONE, Expression, Points, evaluate
from fem_relu.expressions.jumps import may_jump
from fem_relu.problem.scope import under
from fem_relu.solvers.constrained.constraints import Constraints, Origin

SIDES = {"lower": -1, "upper": 1, "value": 0}
ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class Constraint:
    """One [[constraint]]: `limits`, by their keys, on a quantity that is affine in the solution."""

    key: str
    quantity: Expression
    limits: dict[str, Expression]
    measure: Measure
    is_integral: bool = False
    own_rows: Any = None
    """From Python, in place of the rest: the table with the user's matrix and its limits."""

    @property
    def name(self) -> str:
        return f"{self.key}.{next(iter(self.limits))}" if len(self.limits) == 1 else self.key

    @property
    def is_bound(self) -> bool:
        """Whether it limits the solution itself, or one component, throughout some region."""
        plain = isinstance(self.quantity, Argument) and not any(self.quantity.slot.orders)
        return plain and not self.is_one_row

    @property
    def is_one_row(self) -> bool:
        return self.is_integral or self.measure.at is not None

    @property
    def component(self) -> int:
        assert isinstance(self.quantity, Argument)
        return self.quantity.slot.component


@dataclass(frozen=True, eq=False)
class _Limit:
    """One limit of one component, with its `values` at the Greville points; NaN off its region."""

    name: str
    side: int
    component: int
    formula: Expression
    values: Array


def _typical_size(values: Array) -> float:
    """The size of most values, which a stand-in for infinity, such as -1e30, does not inflate."""
    sizes = np.abs(values[tuple(slice(None, None, 1 + n // 64) for n in values.shape)])
    distinct = np.unique(sizes[np.isfinite(sizes)])
    return float(distinct[(len(distinct) - 1) // 2]) if distinct.size else 0.0


def with_bounds(
    system: System, bounds: Sequence[Constraint], time: float | None, holder: Callable[[str], str]
) -> Constraints:
    """The constraints that these bounds make, after checking them against each other.

    `holder` names what holds a value on a side, for messages.
    """
    mesh, limits = system.mesh, []
    for bound in bounds:
        marked = marked_functions(mesh, bound)
        for kind, formula in bound.limits.items():
            side, formula = SIDES[kind], at_state(formula, [], time)
            values = sampled(mesh, bound, formula, marked, side)
            limits.append(_Limit(f"{bound.key}.{kind}", side, bound.component, formula, values))
    for one, other in combinations(limits, 2):
        if one.component == other.component and (index := _clash(mesh, one, other)) is not None:
            raise _contradiction(mesh, one, other.name, other.values[index], index)
    if limits and system.traces:
        _require_agreement(system, limits, time, holder)
    lower, upper, origins = np.full(system.shape, -np.inf), np.full(system.shape, np.inf), []
    for limit in limits:
        coefficients = limited_coefficients(system.space, limit.values)
        marked = np.zeros(system.shape, bool)
        marked[limit.component] = ~np.isnan(limit.values)
        for side, array, stricter in ((-1, lower, np.fmax), (1, upper, np.fmin)):
            if limit.side != -side:
                stricter(array[limit.component], coefficients, out=array[limit.component])
                origins.append(Origin(limit.name, side, marked))
    # Limits that only touch can have coefficients that cross.
    crossed = lower > upper
    lower[crossed] = upper[crossed] = (lower[crossed] + upper[crossed]) / 2
    rows = scipy.sparse.csr_array((0, lower.size))
    return Constraints(lower, upper, rows, np.empty(0), np.empty(0), (), tuple(origins))


def marked_functions(mesh: Mesh, constraint: Constraint) -> Array:
    """The functions whose Greville points lie in the closure of a constraint's region."""
    on, where = constraint.measure.on, constraint.measure.where
    if on is None and where is ONE:
        return mesh.active
    marked = np.zeros(mesh.space.shape, bool)
    if on is not None:
        with under(f"{constraint.key}.on"):
            traces = find_traces(mesh, [Fixed(unknowns(mesh.domain)[0], 0, on, where)])
        for trace in traces:
            marked[trace.index] |= trace.held
    else:
        anchors = [_anchors(axis) for axis in mesh.space]
        for points in (mesh.grid(anchors), *_quadrants(mesh, mesh.grid(anchors))):
            marked |= evaluate(mesh.inside & where, points) != 0
    if not (marked := marked & mesh.active).any():
        raise InputError(
            f"{constraint.key}.{'on' if where is ONE else 'where'}: holds at no point of the grid; "
            "if the region is small, use more cells"
        )
    return marked


def _anchors(axis: Axis) -> Array:
    """The Greville points, except that all the functions alive at a break stand on it."""
    anchors = axis.greville.copy()
    if len(axis.breaks):
        alive = axis.matrix(axis.breaks).tocoo()
        large = alive.data > 1e-9
        anchors[alive.col[large]] = axis.breaks[alive.row[large]]
    return anchors


def _quadrants(mesh: Mesh, points: Points) -> Iterator[Points]:
    """The points, moved a hair in each diagonal direction."""
    for signs in product((-1, 1), repeat=mesh.space.dimension):
        moves = zip(mesh.space, signs, strict=True)
        yield Points({axis.name: nudged(axis, points[axis.name], sign) for axis, sign in moves})


def sampled(
    mesh: Mesh, constraint: Constraint, formula: Expression, marked: Array, side: int
) -> Array:
    """A formula at the `marked` Greville points, and NaN at the others.

    At a jump, a lower (`side` -1) or upper (1) limit takes its stricter value, and others the mean.
    """
    grid = mesh.grid(mesh.space.greville)
    values = np.where(marked, evaluate(formula, grid), np.nan)
    doubtful = np.isnan(values)
    if may_jump(formula):
        for axis in mesh.space:
            doubtful |= np.isin(grid[axis.name], [axis.start, axis.end, *axis.breaks])
    if (doubtful := doubtful & marked).any():
        points = Points(
            {name: np.broadcast_to(x, grid.shape)[doubtful] for name, x in grid.items()}
        )
        region = mesh.inside & constraint.measure.where
        near = np.ma.masked_array(
            [evaluate(formula, moved) for moved in _quadrants(mesh, points)],
            [evaluate(region, moved) == 0 for moved in _quadrants(mesh, points)],
        )
        own = values[doubtful]
        limits = (near.mean, near.min, near.max)[side](axis=0).filled(own)
        scale = np.abs(own) + _typical_size(values)
        with np.errstate(invalid="ignore"):
            values[doubtful] = np.where(np.abs(limits - own) < 1e-9 * scale, own, limits)
    if side:
        # A limit that is infinitely slack, as log(r) is at 0, is none.
        slack = values == side * np.inf
        values[slack], marked = np.nan, marked & ~slack
    if (bad := marked & ~np.isfinite(values)).any():
        raise NotFiniteError(grid.at(int(bad.argmax())))
    return values


def _clash(mesh: Mesh, one: _Limit, other: _Limit) -> tuple[int, ...] | None:
    """Where two limits leave no room between them, by more than rounding."""
    if one.side == other.side != 0:
        return None
    difference, side = one.values - other.values, other.side or -one.side
    excess = side * difference if side else np.abs(difference)
    if not (excess > 0).any():
        return None
    # A formula such as sin(pi x) misses 0 by the rounding of its size elsewhere.
    size = max(_typical_size(evaluate(limit.formula, mesh.survey())) for limit in (one, other))
    clashing = excess > ROUNDING * np.maximum(np.abs(one.values), size)
    worst = np.unravel_index(np.where(clashing, excess, 0).argmax(), excess.shape)
    return tuple(map(int, worst)) if clashing.any() else None


def _require_agreement(
    system: System, limits: Sequence[_Limit], time: float | None, holder: Callable[[str], str]
) -> None:
    """Refuse a limit that the value held on some face does not meet."""
    mesh = system.mesh
    for trace, limit in product(system.traces, limits):
        face, lines = trace.face, [np.arange(size) for size in mesh.space.shape]
        lines[face.index] = lines[face.index][trace.index[face.index]]
        positions = [x[line] for x, line in zip(mesh.space.greville, lines, strict=True)]
        # The second layer of a clamped side holds a slope, not a value.
        on_face = np.isin(positions[face.index], face.region.planes[face.index] or ()).any()
        if trace.component != limit.component or not on_face:
            continue
        points = mesh.grid(positions)
        formula = at_state(trace.value, [], time)
        held = np.where(trace.held, evaluate(formula, points), np.nan)
        fixed = _Limit(holder(face.name), 0, trace.component, formula, held)
        own = replace(limit, values=limit.values[trace.index])
        if _clash(mesh, own, fixed) is None:
            continue
        # Where the formula jumps, or two sides meet, the value that is held is not the formula's.
        spline = Spline(system.space, system.held_values(time)[limit.component])
        nearer = np.abs(spline.values(points) - own.values) < np.abs(held - own.values)
        held = np.where(nearer, spline.values(points), held)
        if (worst := _clash(mesh, own, replace(fixed, values=held))) is not None:
            index = tuple(int(line[i]) for line, i in zip(lines, worst, strict=True))
            raise _contradiction(mesh, limit, fixed.name, float(held[worst]), index)


def _contradiction(
    mesh: Mesh, limit: _Limit, other: str, value: float, index: tuple[int, ...]
) -> InputError:
    point = {axis.name: axis.greville[i] for axis, i in zip(mesh.space, index, strict=True)}
    place = {name: float(evaluate(x, point)) for name, x in mesh.domain.physical.items()}
    return InputError(
        f"{limit.name}: contradicts {other}: at {describe_point(place)} they are "
        f"{limit.values[index]:.10g} and {value:.10g}"
    )
