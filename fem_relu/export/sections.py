"""Flat cuts through a domain, in pixels, for pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError, describe_point
from fem_relu.export.lattice import Lattice, sliced
from fem_relu.export.readings import readings
from fem_relu.expressions import Expression, Points, Program, evaluate

PIXELS, MAPPED_PIXELS, PLANE_PIXELS = 400, 300, 120
"""Along each side of a section of a box, of a mapped box, and of a mapped solid."""
SURVEY_POINTS = 2**14
PHASE = 0.35
"""Where a pixel is sampled along its sides. Errors of some degrees vanish at a cell's middle."""


@dataclass
class Section:
    """Pixels whose corners are at `x` and `y`: lines if the pixels are rectangles, else grids."""

    labels: list[str]
    x: Array
    y: Array
    points: Points
    """Where, in the box, each pixel is sampled."""
    inside: Array
    place: Mapping[str, float]

    @property
    def title(self) -> str:
        return describe_point(dict(self.place))

    def values(self, expressions: Sequence[Expression]) -> list[Array]:
        """For each, a value for each pixel, by x and then y, with NaN outside the domain."""
        shape, values = self.points.shape, Program(expressions)(self.points)
        found = (np.broadcast_to(own, shape).reshape(self.inside.shape) for own in values)
        return [np.where(self.inside & np.isfinite(own), own, np.nan) for own in found]


def sections(mesh: Mesh, at: Mapping[str, float], guide: Expression) -> list[Section]:
    """The plane that the slices `at` leave, or three through a place where `guide` is of note."""
    domain = mesh.domain
    sliced(domain, at, most=2)
    free = [name for name in domain.names if name not in at]
    if len(free) == 2:
        section = _across_box(mesh, at)
        if at and not section.inside.any():
            raise InputError("slice: it misses the domain; choose another place")
        return [section]
    peak = _missed_peak(mesh, at, guide)
    if domain.dimension == 3 and not domain.map.is_identity:
        return [_across_space(mesh, name, peak) for name in reversed(domain.physical)]
    centre = peak or {**{name: sum(domain.bounds[name]) / 2 for name in free}, **at}
    return [
        _across_box(mesh, {name: x for name, x in centre.items() if name not in pair})
        for pair in combinations(free[:3], 2)
    ]


def _missed_peak(mesh: Mesh, at: Mapping[str, float], guide: Expression) -> dict[str, float]:
    """Where the field is furthest from its mean, if middle slices miss most of what it does."""
    domain = mesh.domain
    free = [name for name in domain.names if name not in at]
    half = max(1, int(SURVEY_POINTS ** (1 / len(free)) / 2))
    shares = (np.arange(2 * half + 1) + 0.5) / (2 * half + 1)
    positions = [
        np.array([at[name]]) if name in at else start + (end - start) * shares
        for name, (start, end) in domain.bounds.items()
    ]
    points = mesh.grid(positions)
    values = np.ma.masked_invalid(evaluate(guide, points))
    values[evaluate(mesh.inside, points) == 0] = np.ma.masked
    index = [len(x) // 2 for x in positions]
    seen = np.zeros(points.shape, bool)
    for pair in combinations(free[:3], 2):
        steps = zip(domain.names, index, strict=True)
        seen[tuple(slice(None) if name in pair else own for name, own in steps)] = True
    if values.count() and (not values[seen].count() or values[seen].ptp() < values.ptp() / 2):
        return points.at(int(abs(values - values.mean()).argmax()))
    return {}


def _across_box(mesh: Mesh, at: Mapping[str, float]) -> Section:
    domain = mesh.domain
    pixels = PIXELS if domain.map.is_identity else MAPPED_PIXELS
    corners, samples = [], []
    for edges in Lattice.over(mesh, across=pixels, at=at).positions:
        spots = edges[:-1] + PHASE * np.diff(edges) if len(edges) > 1 else edges
        if len(edges) > 2 * pixels + 1:
            # Keep a cell for each pixel, sampled at its own phase, so that no fringes appear.
            picks = np.unique(np.searchsorted(edges, np.linspace(edges[0], edges[-1], pixels + 1)))
            edges, spots = edges[picks], spots[(picks[:-1] + picks[1:] - 1) // 2]
        corners.append(edges)
        samples.append(spots)
    points, lattice = mesh.grid(samples), Lattice(mesh, corners)
    shape = [lattice.shape[index] for index in lattice.free]
    inside = evaluate(mesh.inside, points).reshape(np.subtract(shape, 1)) > 0
    moving = {name: x for name, x in lattice.coordinates.items() if x.size > 1}
    if domain.map.is_identity or len(moving) != 2:
        # A slice that is curved in space is drawn over the box's own axes.
        x, y = (corners[index] for index in lattice.free)
        return Section([domain.names[index] for index in lattice.free], x, y, points, inside, at)
    x, y = (np.broadcast_to(own, lattice.shape).reshape(shape) for own in moving.values())
    return Section(list(moving), x, y, points, inside, at)


def _across_space(mesh: Mesh, normal: str, through: Mapping[str, float]) -> Section:
    """A plane through a point of the box or, with none, through the middle of the solid."""
    physical = mesh.domain.physical
    survey = Program(list(physical.values()))(mesh.domain.map.survey(ends=True))
    edges = {
        name: np.linspace(own.min(), own.max(), PLANE_PIXELS + 1)
        for name, own in zip(physical, survey, strict=True)
    }
    # Rounding puts the middle of a symmetric solid at 0, not at 1e-17.
    line = edges.pop(normal)
    grain = 10 ** np.floor(np.log10(np.ptp(line)) - 2)
    place = round(line.mean() / grain) * grain
    if through:
        place = float(evaluate(physical[normal], through))
    x, y = edges.values()
    centres = dict(zip(edges, np.ix_((x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2), strict=True))
    points, inside = mesh.locate([centres.get(name, place) for name in physical])
    return Section(list(edges), x, y, points, inside, {normal: place})


def curve(mesh: Mesh, at: Mapping[str, float], expressions: Sequence[Expression]) -> tuple:
    """The name and values of the coordinate along the one axis left, and of the expressions."""
    domain = mesh.domain
    (name,) = (name for name in domain.names if name not in sliced(domain, at, most=1))
    parts = 4 * mesh.space.degree if len(mesh.edges[name]) <= 5 * PIXELS else 1
    lattice = Lattice.over(mesh, parts, 2 * PIXELS, at)
    x = lattice.points[name]
    if domain.dimension == 1:
        ((name, x),) = lattice.coordinates.items()
    used = True if lattice.used is None else lattice.used
    found = readings(lattice, expressions)
    return name, x.ravel(), [np.where(used, found[own], np.nan).ravel() for own in expressions]
