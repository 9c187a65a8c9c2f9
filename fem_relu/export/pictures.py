"""What to show of fields: curves on a line, filled contours on a plane, and slices of a solid."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fem_relu.assembly.field import Field
from fem_relu.export.sections import Section, curve, sections
from fem_relu.export.sheets import Curves, Pixels, Row, Sheet
from fem_relu.export.subjects import (
    Subject,
    chosen_fields,
    fields_of,
    images_of,
    mesh_of,
    parts_of,
)
from fem_relu.expressions import Expression, Steps, call, lift
from fem_relu.problem.result import Result

if TYPE_CHECKING:
    from fem_relu.export.canvas import Picture

MOST_PANELS = 12

type Place = Mapping[str, float] | None


def plot_field(field: Subject, *, at: Place = None) -> Picture:
    """A figure of a field, a vector or fields by name. `at`, such as {"z": 0.5}, slices the box."""
    return _drawn(_sheet(fields_of(field), "", at or {}))


def plot_result(result: Result, names: Sequence[str] | None = None, *, at: Place = None) -> Picture:
    """A figure of the fields that `names` gives, as keys of `result.fields` or as formulas.

    By default: the solution or the modes, the error, what the analysis adds, and any image.
    """
    return _drawn(result_sheet(result, names, at))


def plot_history(result: Result) -> Picture:
    """A panel for each of the report's quantities over time."""
    return _drawn(history_sheet(result))


def _drawn(sheet: Sheet) -> Picture:
    from fem_relu.export.drawing import draw

    return draw(sheet)


def result_sheet(result: Result, names: Sequence[str] | None = None, at: Place = None) -> Sheet:
    known = fields_of(result)
    fields = chosen_fields(result, _worth_seeing(result, known) if names is None else names)
    space, modes = result.mesh.space, [name for name in known if name.startswith("mode")]
    title = f"{result.problem.name}: {' x '.join(map(str, space.cells))} cells of degree "
    title += str(space.degree) + ("" if result.time is None else f", at t = {result.time:g}")
    values = dict(zip(modes, result.eigenvalues, strict=False))
    labelled = {
        f"{name}, eigenvalue {values[name]:.6g}" if name in values else name: own
        for name, own in fields.items()
    }
    return _sheet(labelled, title, at or {}, known.get("exact"))


def history_sheet(result: Result) -> Sheet:
    (_, times), *columns = ((name, np.array(own)) for name, own in result.history.items())
    curves = [
        Curves(name, "t", times, {name: own}, dots=(times, own))
        for name, own in columns[:MOST_PANELS]
    ]
    return Sheet(result.problem.name, curves)


def _worth_seeing(result: Result, known: Mapping[str, Any]) -> list[str]:
    added = list(fields_of(result.answer.fields))
    # An image of pores and solid is already plain from the holes.
    images = [
        name
        for name, image in images_of(result).items()
        if result.mesh.kept is None or not np.isin(image.array, [0, image.array.max()]).all()
    ]
    if result.eigenvalues and added:
        return added[:MOST_PANELS]
    usual = [name for name in (next(iter(known)), "von_mises", "error") if name in known]
    return [*usual, *added, *images][:MOST_PANELS]


def _sheet(
    fields: Mapping[str, Any], title: str, at: Mapping[str, float], exact: Any = None
) -> Sheet:
    """A panel for each named field, or a row of slices. A curve of u is drawn over `exact`."""
    if mesh_of(fields).space.dimension - len(at) <= 1:
        return Sheet(title, curves=_curves(fields, at, exact))
    return Sheet(title, rows=_rows(fields, at))


def _curves(fields: Mapping[str, Any], at: Mapping[str, float], exact: Any) -> list[Curves]:
    mesh, panels = mesh_of(fields), []
    for name, field in fields.items():
        parts = parts_of(field)
        behind = parts_of(exact) if exact is not None and name == "u" else []
        label, x, values = curve(mesh, at, [part.expression for part in [*parts, *behind]])
        names = [name + axis for axis in mesh.domain.physical] if len(parts) > 1 else [name]
        title = ", ".join([name, *(f"{axis} = {place:g}" for axis, place in at.items())])
        lines = dict(zip(names, values, strict=False))
        panels.append(Curves(title, label, x, lines, values[len(parts) :]))
    return panels


def _rows(fields: Mapping[str, Any], at: Mapping[str, float]) -> list[Row]:
    mesh = mesh_of(fields)
    rows: list[Row] = []
    shared = sections(mesh, at, _colour(next(iter(fields.values()))))
    for name, field in list(fields.items())[: MOST_PANELS // 3 if len(shared) > 1 else None]:
        # Each mode has nodal planes of its own to avoid.
        is_apart = rows and name.startswith("mode") and len(shared) > 1
        rows.append(_row(name, field, sections(mesh, at, _colour(field)) if is_apart else shared))
    return rows


def _colour(field: Any) -> Expression:
    """A scalar is drawn as itself, and a vector as its size."""
    if isinstance(field, Field):
        return field.expression
    return call("sqrt", sum(lift(part) ** 2 for part in field))


def _row(name: str, field: Any, cuts: Sequence[Section]) -> Row:
    colour, vector, panels = _colour(field), {}, []
    if not isinstance(field, Field) and name != "error":
        vector = dict(zip(field[0].mesh.domain.physical, map(lift, field), strict=True))
    for cut in cuts:
        title = ", ".join(filter(None, [f"size of {name}" if vector else name, cut.title]))
        in_plane = cut.labels if vector.keys() >= set(cut.labels) else []
        values, *arrows = cut.values([colour, *(vector[label] for label in in_plane)])
        panels.append(Pixels(title, cut.labels, cut.x, cut.y, values, arrows))
    if isinstance(colour, Steps):
        return Row("voxels", panels)
    if name.startswith("mode") and not vector:
        return Row("mode", panels)
    return Row("error" if name == "error" else "field", panels)
