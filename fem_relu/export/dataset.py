"""Fields as arrays on a lattice of at most three axes: what every ParaView format is made from."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError
from fem_relu.export.lattice import Lattice, sliced_inside
from fem_relu.export.readings import readings
from fem_relu.export.subjects import Subject, fields_of, images_of, mesh_of
from fem_relu.expressions import Expression, evaluate
from fem_relu.problem.result import Result

SMOOTH_ACROSS = {1: 512, 2: 96, 3: 24}
"""The fewest samples along each of so many axes at which a curved field looks smooth."""
POINT_BUDGET = 200_000
"""Cells are cut into as many parts as the degree only while that gives no more points."""
MAX_SAMPLES = 10_000


@dataclass(frozen=True)
class Sampling:
    """Where to sample: `samples` intervals along each cell, and slices `at` places on some axes."""

    samples: int | None = None
    at: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.samples is not None and not 1 <= self.samples <= MAX_SAMPLES:
            raise InputError(f"samples: must be from 1 to {MAX_SAMPLES}, not {self.samples}")

    def lattice(self, mesh: Mesh, data: Sequence[Expression] = ()) -> Lattice:
        at, degree = sliced_inside(mesh, self.at, most=3), mesh.space.degree
        if self.samples is not None:
            return Lattice.over(mesh, self.samples, 1, at, data)
        if degree == 1 and mesh.domain.map.is_identity:
            return Lattice.over(mesh, 1, 1, at, data)
        cells = [len(edges) - 1 for name, edges in mesh.edges.items() if name not in at]
        affordable = int((POINT_BUDGET / prod(cells)) ** (1 / len(cells)))
        parts = max(1, min(degree, affordable))
        return Lattice.over(mesh, parts, SMOOTH_ACROSS[len(cells)], at, data)


class Dataset:
    """Named arrays on a lattice's points and cells, with NaN at points outside the domain.

    A vector is a list of its components.
    """

    def __init__(
        self,
        lattice: Lattice,
        fields: Mapping[str, Any],
        on_cells: Mapping[str, Expression] | None = None,
    ) -> None:
        if lattice.kept is not None and not lattice.kept.any():
            raise InputError("slice: it misses the domain; choose another place")
        self.lattice = lattice
        self.shown = _shown_coordinates(lattice)
        """The physical coordinates that become ParaView's X, Y and Z."""
        scalars, vectors = self._sorted(fields)
        expressions = [*scalars.values(), *(part for parts in vectors.values() for part in parts)]
        values = readings(lattice, expressions)
        if lattice.used is not None:
            for own in values.values():
                own[~lattice.used] = np.nan
        self.scalars = {name: values[own] for name, own in scalars.items()}
        self.vectors = {name: [values[own] for own in parts] for name, parts in vectors.items()}
        self.cell_data = {
            name: evaluate(expression, lattice.centres.points)
            for name, expression in (on_cells or {}).items()
        }

    @classmethod
    def of(cls, subject: Subject, sampling: Sampling | None = None) -> Dataset:
        """A bare mesh keeps its own cells, unless `sampling` asks for more."""
        sampling = sampling or Sampling()
        if isinstance(subject, Mesh):
            return cls(Sampling(sampling.samples or 1, sampling.at).lattice(subject), {})
        fields = fields_of(subject)
        images = images_of(subject) if isinstance(subject, Result) else {}
        return cls(sampling.lattice(mesh_of(fields), list(images.values())), fields, images)

    def _sorted(
        self, fields: Mapping[str, Any]
    ) -> tuple[dict[str, Expression], dict[str, list[Expression]]]:
        """Scalars and vectors. Past three axes, components that leave the slice become scalars."""
        scalars, vectors = {}, {}
        for name, own in fields.items():
            if isinstance(own, Field):
                scalars[name] = own.expression
            else:
                parts = dict(zip(self.lattice.coordinates, own, strict=True))
                vectors[name] = [parts.pop(label).expression for label in self.shown]
                scalars |= {f"{name}_{label}": part.expression for label, part in parts.items()}
        return scalars, vectors

    def point_data(self, arranged: Callable[[Array], Array]) -> dict[str, Any]:
        """The scalars and then the vectors, with each array as `arranged` lays it out."""
        return {name: arranged(own) for name, own in self.scalars.items()} | {
            name: list(map(arranged, parts)) for name, parts in self.vectors.items()
        }

    @property
    def position(self) -> list[Array]:
        coordinates, shape = self.lattice.coordinates, self.lattice.shape
        return [np.broadcast_to(coordinates[name], shape) for name in self.shown]

    @cached_property
    def is_mirrored(self) -> bool:
        """Whether the lattice's axes are left-handed in space, which turns cells inside out."""
        domain, lattice = self.lattice.mesh.domain, self.lattice
        if domain.map.is_identity or len(lattice.free) != len(self.shown):
            return False
        rows = domain.map.jacobian[[list(domain.physical).index(name) for name in self.shown]]
        probes = Lattice(
            lattice.mesh, [x[:: 1 + len(x) // 8] for x in lattice.centres.positions]
        ).points
        entries = [[evaluate(row[index], probes).ravel() for index in lattice.free] for row in rows]
        return bool(np.linalg.det(np.transpose(entries)).sum() < 0)


def as_vectors(parts: Sequence[Array]) -> Array:
    """Components side by side, with zeros to make three, which is all that ParaView can draw."""
    vectors = np.zeros((*parts[0].shape, 3))
    for index, part in enumerate(parts):
        vectors[..., index] = part
    return vectors


def _shown_coordinates(lattice: Lattice) -> list[str]:
    names = list(lattice.coordinates)
    if len(names) <= 3:
        return names
    return [name for name in names if lattice.coordinates[name].size > 1][:3]
