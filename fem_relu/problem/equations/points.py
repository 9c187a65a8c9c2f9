"""Read the [[point_source]] tables."""

from collections.abc import Callable, Sequence
from typing import Any

from fem_relu.assembly.forms import Measure, point
from fem_relu.assembly.mesh import Mesh
from fem_relu.problem.checks import require_inside
from fem_relu.problem.scope import Scope


def read_point_loads(scope: Scope, read: Callable[[str, Any], Any]) -> list[tuple[Any, Measure]]:
    """Each strength, as `read(key, value)` gives it, with its place."""
    loads = []
    for index, entry in enumerate(scope.problem.tables.point_source):
        key = f"point_source[{index}]"
        place = scope.point(f"{key}.at", entry.at)
        if len(place) == 1:
            # On a line the solution only kinks there, which a break captures exactly.
            scope.data.append(abs(scope.domain.position[0] - place[0]))
        loads.append((read(f"{key}.strength", entry.strength), point(*place)))
    return loads


def require_loads_inside(mesh: Mesh, loads: Sequence[tuple[Any, Measure]]) -> None:
    for index, (_, measure) in enumerate(loads):
        require_inside(mesh, f"point_source[{index}].at", measure.at or ())
