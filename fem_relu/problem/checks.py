"""Checks on a problem's data that need the mesh."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fem_relu.assembly.forms import TRIAL
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, Points, Program, Steps, where
from fem_relu.problem.scope import Scope

SLIVER = 0.01


def require_inside(mesh: Mesh, key: str, place: Sequence[float]) -> None:
    if not mesh.locate(place)[1]:
        raise InputError(f"{key}: the point {list(place)} is outside the domain")


def require_definite(
    scope: Scope, mesh: Mesh, key: str, coefficient: Any, strict: bool
) -> list[str]:
    """Refuse a coefficient, or a matrix of them, that is negative or, if `strict`, zero.

    A matrix with a positive diagonal may be indefinite on a sliver of the domain, which its
    neighbourhood outweighs. That is returned as a note.
    """
    entries, size = list(np.ravel(coefficient)), len(np.atleast_1d(coefficient))
    if any(TRIAL in entry.names for entry in entries):
        return []
    points, notes = _places_to_look(mesh, entries), []
    if any(entry.names for entry in entries):
        identity = zip(entries, np.eye(size).ravel(), strict=True)
        entries = [where(mesh.inside, entry, one) for entry, one in identity]
    times = [0.0]
    if any(map(scope.varies_in_time, entries)) and (time := scope.problem.tables.time):
        times = list(np.linspace(0.01, 1, 5) * scope.number("time.end", time.end))
    for moment in times:
        values = Program(entries).finite(Points({"t": np.array(moment), **points}))
        matrices = np.stack(np.broadcast_arrays(*values), axis=-1)
        matrices = matrices.reshape(*matrices.shape[:-1], size, size)
        lowest = diagonal = np.diagonal(matrices, axis1=-2, axis2=-1).min(axis=-1)
        if size > 1:
            lowest = np.linalg.eigvalsh(matrices + matrices.mT)[..., 0] / 2
            lowest = np.where(np.abs(lowest) < 1e-15 * diagonal, 0, lowest)
        if not (bad := lowest <= 0 if strict else lowest < 0).any():
            continue
        place = scope.place(points.at(int(np.broadcast_to(lowest, points.shape).argmin())))
        found = f"{'its lowest eigenvalue' if size > 1 else 'it'} is {lowest.min():.3g} at {place}"
        if diagonal.min() > 0 and bad.mean() < SLIVER:
            notes = [f"{key} is not positive definite on a sliver of the domain: {found}."]
            continue
        wanted = "positive definite" if size > 1 else "positive" if strict else "zero or more"
        hint = "; to cut a part out, use domain.keep" if lowest.min() == 0 and lowest.any() else ""
        raise InputError(f"{key}: must be {wanted}, but {found}{hint}")
    return notes


def _places_to_look(mesh: Mesh, entries: Sequence[Expression]) -> Points:
    if not any(entry.names for entry in entries):
        return mesh.grid([axis.knots[:1] for axis in mesh.space])
    if isinstance(image := entries[0], Steps) and not mesh.domain.keep.names:
        # The survey may step over a few bad voxels.
        worst = np.unravel_index(image.array.argmin(), image.array.shape)
        if not image.array[worst] >= 0:
            edges = zip(image.edges.values(), worst, strict=True)
            return mesh.grid([[own[index : index + 2].mean()] for own, index in edges])
    return mesh.survey()
