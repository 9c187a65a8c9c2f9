"""Where an adaptive solve starts: its degree, and a first grid that sees all of the data."""

from collections.abc import Sequence
from math import log10

import numpy as np

from fem_relu.arrays import Array
from fem_relu.errors import InputError
from fem_relu.expressions import ONE
from fem_relu.problem.setup import Setup
from fem_relu.studies.features import Feature, find_features
from fem_relu.studies.grading import Grading, marks_of, poles_of
from fem_relu.studies.smoothness import Smoothness
from fem_relu.studies.spacing import spaced


def count_unknowns(setup: Setup, degree: int, knots: Sequence[Array]) -> int:
    """The unknowns on a grid, with those that its boundary may hold."""
    return int(np.count_nonzero(setup.mesh(degree, knots).active)) * np.size(setup.equation.unknown)


def choose_degree(setup: Setup, smoothness: Smoothness, tolerance: float) -> int:
    """High enough that the digits asked for take few cells, unless the data forbid."""
    lowest = setup.equation.continuity + 1
    if smoothness is Smoothness.STAIRCASE:
        return lowest
    if setup.voxels or (setup.constraints and smoothness is Smoothness.FRONT):
        return lowest + 1
    # A cut in a solid leaves no quick solver, and its edges gain little from a high degree.
    is_cut_solid = setup.domain.dimension > 2 and setup.domain.keep is not ONE
    highest = 4 if is_cut_solid or smoothness is Smoothness.FRONT else 8
    return int(np.clip(round(1 - 0.7 * log10(tolerance)), lowest + 1, highest))


def first_grid(setup: Setup, smoothness: Smoothness, tolerance: float) -> tuple[int, list[Grading]]:
    """The degree and the knots: the usual ones, or else the best that a stated budget allows."""
    grid, dimension = setup.tables.grid, setup.domain.dimension
    degree = grid.degree or choose_degree(setup, smoothness, tolerance)
    cells = {1: 8, 2: 8, 3: 4}.get(dimension, 2) * (4 if smoothness is Smoothness.STAIRCASE else 1)
    if setup.tables.eigen:
        cells += round(2 * setup.tables.eigen.count ** (1 / dimension))
    features = find_features(setup)
    while True:
        seeded = _gradings(setup, features, cells, smoothness.order(degree))
        for gradings in (seeded, _gradings(setup, [], cells, smoothness.order(degree))):
            count = count_unknowns(setup, degree, [own.knots for own in gradings])
            if count <= (grid.max_unknowns or np.inf):
                if gradings is not seeded:
                    for own, seeing in zip(gradings, seeded, strict=True):
                        own.witnesses = seeing.knots
                return degree, gradings
        if grid.degree is None and degree > max(cells, setup.equation.continuity + 1):
            degree -= 1
        elif cells > 1:
            cells //= 2
        else:
            raise InputError(f"grid.max_unknowns: the coarsest grid already has {count:,}")


def _gradings(setup: Setup, features: Sequence[Feature], cells: int, order: int) -> list[Grading]:
    """About `cells` equal cells on each axis, and small ones at each narrow feature."""
    gradings = []
    for name, poles in poles_of(setup, features).items():
        marks = marks_of(setup, name, poles)
        peaks = [own for own in features if own.axis == name and own.width]
        even = np.linspace(marks[0], marks[-1], 4 * cells + 1)
        places = np.append(even, [f.position + k * f.width for f in peaks for k in (-1, 0, 1)])
        widths = np.append(
            np.full(len(even), np.ptp(marks) / cells), np.repeat([f.width for f in peaks], 3)
        )
        knots = spaced(marks, places.clip(marks[0], marks[-1]), widths)
        gradings.append(Grading(marks, knots, order, poles))
    return gradings
