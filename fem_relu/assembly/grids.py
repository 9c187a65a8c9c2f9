"""Lay knots over a domain, with a break wherever the data jump along an axis-aligned plane."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.basis import Axis, Space
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, Leaf, Steps, evaluate, walk
from fem_relu.expressions.jumps import SAME_PLACE, distinct, find_jumps
from fem_relu.memory import require_memory

BYTES_PER_UNKNOWN = 64
"""What the leanest solve takes. The others check for their own further needs."""
BYTES_PER_AXIS_ENTRY = 100


def find_breaks(domain: Domain, data: Sequence[Expression] = ()) -> dict[str, Array]:
    """The box's own break points, and the planes where `keep`, the map or the data jump or kink."""
    rough = [domain.keep, domain.void, *domain.physical.values(), *data]
    planes = find_jumps(rough, domain.bounds).planes
    breaks = {name: _merged(marks, planes[name])[1:-1] for name, marks in domain.box.items()}
    for name in domain.periodic:
        if any(_jumps_at_seam(domain, datum, name) for datum in data):
            breaks[name] = np.append(domain.box[name][0], breaks[name])
    return breaks


def _jumps_at_seam(domain: Domain, datum: Expression, name: str) -> bool:
    """Whether a formula, such as 1 + x, differs between the two ends of a periodic axis."""
    is_formula = not any(isinstance(node, Leaf) for node in walk(datum))
    if not (is_formula and name in datum.names and datum.names <= set(domain.names)):
        return False
    points = domain.map.survey()
    start, end = (evaluate(datum, {**points, name: x}) for x in domain.bounds[name])
    return bool(np.abs(end - start).max() > 1e-6 * np.abs(evaluate(datum, points)).max())


def voxel_counts(domain: Domain, data: Sequence[Expression]) -> list[int] | None:
    """The fewest equal cells that follow the voxels of every image, if there is an image."""
    images = [node for node in walk(domain.keep, domain.void, *data) if isinstance(node, Steps)]
    if not images:
        return None
    return [int(count) for count in np.lcm.reduce([image.array.shape for image in images])]


def build_space(
    domain: Domain,
    degree: int,
    cells: Sequence[int | Array],
    breaks: Mapping[str, Array],
    continuity: int = 0,
    voxels: Sequence[int] | None = None,
) -> Space:
    """The space with, on each axis, a number of cells or the given knots.

    Every break becomes a knot, except on a grid that is coarser than an image's `voxels`: there
    the cells stay as asked for, and the quadrature follows the voxels.
    """
    counts = [np.size(own) - 1 if np.ndim(own) else int(own) for own in cells]
    _require_room([count + degree for count in counts], degree)
    axes = []
    for index, (name, own) in enumerate(zip(domain.names, cells, strict=True)):
        marks = domain.box[name]
        inner = breaks[name]
        if voxels and counts[index] < voxels[index]:
            plain = np.asarray(own) if np.ndim(own) else _spread(marks, counts[index])
            nearest = plain[Axis(plain).nearest_knots(inner)]
            inner = inner[np.abs(nearest - inner) <= SAME_PLACE * np.ptp(marks)]
        marks = _merged(marks, inner)
        knots = (
            _merged(_checked(own, name, marks), marks)
            if np.ndim(own)
            else _spread(marks, counts[index])
        )
        periodic = name in domain.periodic
        if periodic and len(inner):
            # Data that jump inside a period, as a square wave does, may jump at the seam too.
            inner = np.append(inner, marks[0])
        axes.append(
            Axis(knots, degree, breaks=inner, continuity=continuity, periodic=periodic, name=name)
        )
    _require_room([axis.size for axis in axes], degree)
    return Space(axes)


def _require_room(sizes: Sequence[int], degree: int) -> None:
    unknowns = prod(float(min(size, 1e30)) for size in sizes)
    along_axes = BYTES_PER_AXIS_ENTRY * (degree + 1) ** 2 * float(min(max(sizes), 1e30))
    require_memory(BYTES_PER_UNKNOWN * unknowns + along_axes, f"{unknowns:.3g} unknowns")


def _checked(knots: int | Array, name: str, marks: Array) -> Array:
    knots = np.array(knots, dtype=float)
    if len(knots) < 2 or not (np.diff(knots) > 0).all():
        raise InputError(f"grid.knots.{name}: needs two or more entries that increase")
    if np.abs(knots[[0, -1]] - marks[[0, -1]]).max() > 1e-9 * np.ptp(marks):
        raise InputError(
            f"grid.knots.{name}: must run from {marks[0]:.12g} to {marks[-1]:.12g}, as the box does"
        )
    knots[[0, -1]] = marks[[0, -1]]
    return knots


def _merged(kept: Array, more: Array) -> Array:
    """Both sets of positions, without those of `more` that repeat one up to round-off."""
    if not len(more):
        return kept
    gap = SAME_PLACE * (kept[-1] - kept[0])
    more = distinct(more, gap)
    return np.union1d(kept, more[np.abs(kept[Axis(kept).nearest_knots(more)] - more) > gap])


def _spread(marks: Array, cells: int) -> Array:
    """Share the cells among the stretches between marks by length, so that none is a sliver."""
    shares = cells * np.diff(marks) / (marks[-1] - marks[0])
    counts = np.floor(shares + 1e-6).astype(int).clip(1)
    # The cells left over go to the stretches whose cells are widest.
    spare = max(0, cells - int(counts.sum()))
    counts[np.argsort(-np.round(shares / counts, 9), kind="stable")[:spare]] += 1
    stretches = zip(marks[:-1], marks[1:], counts, strict=True)
    pieces = [np.linspace(start, end, count, endpoint=False) for start, end, count in stretches]
    return np.concatenate([*pieces, marks[-1:]])
