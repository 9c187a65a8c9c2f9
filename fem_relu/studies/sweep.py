"""Turn what a study is asked to sweep into a list of solves."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from numbers import Integral
from typing import Any

import numpy as np

from fem_relu.assembly.mesh import Mesh
from fem_relu.basis.axis import MAX_DEGREE
from fem_relu.errors import InputError
from fem_relu.problem.loading import Problem
from fem_relu.problem.schema import MAX_STEPS
from fem_relu.problem.setup import Setup
from fem_relu.studies.smoothness import Smoothness, smoothness_of

MAX_ROWS = 1000
DEFAULT_CELLS = {1: (8, 16, 32, 64, 128), 2: (8, 16, 32, 64), 3: (4, 8, 16), 4: (2, 4, 8)}
LARGEST_SUBDIVIDED = 2**21
"""The most cells to which a study cuts an image, or stated knots, unasked."""
OWN_OPTIONS = {"grid.cells": "cells", "grid.degree": "degrees", "time.steps": "steps"}


@dataclass(eq=False)
class Variant:
    """The problem with one value for each key that is varied."""

    values: dict[str, Any]
    setup: Setup

    @cached_property
    def smoothness(self) -> Smoothness:
        return smoothness_of(self.setup)

    def step_tolerance(self, degree: int, cells: int) -> float | None:
        """For steps that the problem leaves open: small enough not to hide the grid's error."""
        time = self.setup.tables.time
        if time is None or time.given("steps", "tolerance"):
            return None
        tightest = 1e-7 if self.setup.constraints else 1e-10
        return float(np.clip(0.02 * cells ** -(degree + 1.0), tightest, 1e-5))

    def changed(self, changes: Mapping[str, Any]) -> Setup:
        """The setup with those changes that are not None."""
        given = {key: value for key, value in changes.items() if value is not None}
        if "time.steps" in given:
            given["time.tolerance"] = None
        return Setup(self.setup.problem.changed(given)) if given else self.setup


@dataclass(frozen=True, eq=False)
class Run:
    """One solve. What is None stays as the problem has it."""

    variant: Variant
    degree: int | None
    cells: list[Any] | None
    """For each axis, a number of cells or the knots."""
    steps: int | None

    @cached_property
    def setup(self) -> Setup:
        tolerance = None
        if self.cells is not None:
            most = max(own if isinstance(own, int) else len(own) for own in self.cells)
            tolerance = self.variant.step_tolerance(self.degree or 1, most)
        changes = {
            "grid.degree": self.degree,
            "time.steps": self.steps,
            "time.tolerance": tolerance,
        }
        return self.variant.changed(changes)

    def mesh(self) -> Mesh | None:
        """None, if a tolerance is to choose it."""
        setup = self.setup
        if self.cells is not None:
            return setup.mesh(self.degree or setup.equation.continuity + 1, self.cells)
        return None if setup.is_adaptive else setup.stated_mesh()


def plan(
    problem: Problem, cells: Any, degrees: Any, steps: Any, vary: Mapping[str, Sequence[Any]]
) -> list[list[Run]]:
    """The series of a study: each goes from coarse to fine, at one degree, in one variant."""
    degrees = _counts("degrees", degrees, MAX_DEGREE)
    steps = _counts("steps", steps, MAX_STEPS)
    if steps and problem.tables.time is None:
        raise InputError("steps: the problem has no [time] table")
    is_plain = not (steps or vary)
    series = []
    for variant in _variants(problem, vary):
        setup = variant.setup
        grids = _grids(setup, cells) if cells is not None else None
        grids = grids or (_default_grids(setup) if is_plain else [None])
        if steps and len(grids) > 1 and len(steps) not in (1, len(grids)):
            raise InputError("steps: to refine both together, give as many steps as cells")
        levels = [
            (grids[level % len(grids)], steps[level % len(steps)] if steps else None)
            for level in range(max(len(grids), len(steps)))
        ]
        stated = [setup.tables.grid.degree]
        for degree in degrees or (_default_degrees(variant) if is_plain else stated):
            series.append([Run(variant, degree, *level) for level in levels])
    _require_few(sum(map(len, series)))
    for runs in series:
        # A grid that is too large, or of too low a degree, is refused before any work.
        runs[-1].mesh()
    return series


def _require_few(rows: int) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"a study may have at most {MAX_ROWS} rows, and this one has {rows}")


def _listed(values: Any) -> list[Any]:
    values = values.tolist() if isinstance(values, np.ndarray) else values
    return list(values) if isinstance(values, list | tuple | range) else [values]


def _count(key: str, value: Any, most: float = np.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        span = "1 or more" if most == np.inf else f"from 1 to {most:,}"
        raise InputError(f"{key}: must be whole numbers, {span}, not {value!r}")
    return int(value)


def _counts(key: str, values: Any, most: int) -> list[int]:
    return [] if values is None else sorted({_count(key, own, most) for own in _listed(values)})


def _grids(setup: Setup, cells: Any) -> list[Any]:
    names, grids = setup.domain.names, set()
    for entry in _listed(cells):
        counts = [_count("cells", own) for own in _listed(entry)]
        if len(counts) not in (1, len(names)):
            raise InputError(f"cells: give one number, or one for each of {', '.join(names)}")
        grids.add(tuple(counts * (len(names) // len(counts))))
    return [list(grid) for grid in sorted(grids, key=lambda grid: (prod(grid), grid))]


def _default_grids(setup: Setup) -> list[Any]:
    """Halvings of equal cells or, since those are part of the problem, of its knots or voxels."""
    dimension, grid = setup.domain.dimension, setup.tables.grid
    if grid.knots or setup.voxels:
        stated = setup.stated_cells() if grid.knots else setup.voxels or []
        space = setup.mesh(setup.equation.continuity + 1, stated).space
        parts = [n for n in (1, 2, 4) if prod(space.cells) * n**dimension <= LARGEST_SUBDIVIDED]
        return [[axis.subdivided(count) for axis in space] for count in parts or [1]]
    counts = np.array(DEFAULT_CELLS.get(dimension, (1, 2, 4)))
    if eigen := setup.tables.eigen:
        while (counts[0] - 1) ** dimension < 2 * eigen.count:
            counts *= 2
    return [[int(count)] * dimension for count in counts]


def _default_degrees(variant: Variant) -> list[int]:
    lowest = variant.setup.equation.continuity + 1
    is_rough = variant.smoothness is Smoothness.STAIRCASE or variant.setup.voxels
    return [lowest] if is_rough else [lowest, lowest + 1, lowest + 2]


def _variants(problem: Problem, vary: Mapping[str, Sequence[Any]]) -> list[Variant]:
    lists = [_listed(values) for values in vary.values()]
    for key, values in zip(vary, lists, strict=True):
        if key in OWN_OPTIONS:
            raise InputError(f"vary: sweep {key} with `{OWN_OPTIONS[key]}`, which gives orders too")
        if not values:
            raise InputError(f"vary: {key} needs one value or more")
    _require_few(prod(map(len, lists)))
    keys = [key if "." in key else f"parameters.{key}" for key in vary]
    return [
        Variant(
            dict(zip(vary, values, strict=True)),
            Setup(problem.changed(dict(zip(keys, values, strict=True)))),
        )
        for values in product(*lists)
    ]
