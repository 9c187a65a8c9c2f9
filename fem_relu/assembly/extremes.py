"""The largest value of an expression over a mesh, between the knots too."""

from itertools import product
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import tile_runs
from fem_relu.basis import Spline
from fem_relu.expressions import Expression, Points, Program
from fem_relu.parallel import in_parallel

CANDIDATES = 12
CHEAP_SAMPLES = 2**15
CLEARANCE = 1e-6


def maximum(mesh: Mesh, expression: Expression, sign: int = 1, digits: int = 7) -> float:
    """The maximum of sign * expression: sample every cell, then zoom in on the best samples.

    The place is found to `digits` of a cell, which gives twice as many at a smooth peak.
    """
    space, program = mesh.space, Program([expression])
    # A multilinear function peaks at a knot.
    multilinear = isinstance(expression, Spline) and expression.space is space and space.degree == 1
    # Rival peaks are told apart by their samples, so a coarse grid gets more of them.
    cheap = min(int((CHEAP_SAMPLES / prod(space.cells)) ** (1 / space.dimension)), 32)
    parts = 1 if multilinear else 2 * max(space.degree // 2 + 1, cheap // 2)
    positions = [axis.subdivided(parts) for axis in space]
    if not isinstance(expression, Spline):
        # On a collapsed side, a slope or a quotient by r is rounding error over zero.
        for label in mesh.domain.collapsed_sides:
            across, side = mesh.domain.sides[label]
            end = -1 if side > 0 else 0
            positions[across][end] -= side * CLEARANCE * space.axes[across].widths[end]

    def values(points: Points) -> Array:
        found = sign * np.broadcast_to(program(points)[0], points.shape)
        kept = True if mesh.kept is None else mesh.settle(points)[1]
        return np.where(kept & ~np.isnan(found), found, -np.inf)

    def best_in(runs: tuple[slice, ...]) -> tuple[Array, Array]:
        found = values(mesh.grid([x[run] for x, run in zip(positions, runs, strict=True)]))
        # The best of each of several stretches, so that the candidates are not all on one peak.
        flat = found.ravel()
        stretches = np.array_split(flat, min(CANDIDATES, flat.size))
        starts = np.cumsum([0, *map(len, stretches[:-1])])
        best = starts + [stretch.argmax() for stretch in stretches]
        index = np.stack(np.unravel_index(best, found.shape), axis=1)
        return flat[best], index + [run.start for run in runs]

    tiles = list(product(*tile_runs([len(x) for x in positions])))
    heights, indices = map(np.concatenate, zip(*in_parallel(best_in, tiles), strict=True))
    if multilinear:
        return float(heights.max())
    index = indices[np.argsort(-heights)[:CANDIDATES]].T
    centres = np.array([x[i] for x, i in zip(positions, index, strict=True)])
    reach = np.array([2 * np.gradient(x)[i] for x, i in zip(positions, index, strict=True)])
    steps = {1: 16, 2: 4, 3: 3}.get(space.dimension, 1)
    pattern = np.linspace(-1, 1, 2 * steps + 1)
    shapes = np.where(np.eye(space.dimension), len(pattern), 1)
    ends = np.array([x[[0, -1]] for x in positions]).T[..., None, None]
    shrink, height = max(steps, 2), heights.max()
    for _ in range(int(np.ceil(digits / np.log10(shrink)))):
        trial = (centres[:, :, None] + reach[:, :, None] * pattern).clip(*ends)
        # A small grid round each candidate, where a factor in one axis costs only a line.
        lines = [line.reshape(-1, *shape) for line, shape in zip(trial, shapes, strict=True)]
        found = values(Points(dict(zip(space.names, lines, strict=True))))
        best = np.unravel_index(found.reshape(len(found), -1).argmax(axis=1), found.shape[1:])
        centres = np.take_along_axis(trial, np.array(best)[..., None], axis=2)[..., 0]
        reach, height = reach / shrink, max(height, found.max())
    return float(height)
