"""What can be drawn or written: a result, a field, a vector of fields, or several by name."""

from collections.abc import Mapping, Sequence
from typing import Any

from fem_relu.assembly.field import Field
from fem_relu.assembly.mesh import Mesh
from fem_relu.errors import InputError
from fem_relu.expressions import Steps
from fem_relu.problem.result import Result

type Subject = Result | Field | Sequence[Field] | Mapping[str, Any] | Mesh


def parts_of(field: Field | Sequence[Field]) -> list[Field]:
    return [field] if isinstance(field, Field) else list(field)


def fields_of(subject: Subject) -> dict[str, Any]:
    """The subject's fields by name. A list that is no vector in space gives one for each entry."""
    if isinstance(subject, Mesh):
        raise InputError("a bare mesh has no fields; write it in a format for ParaView")
    if isinstance(subject, Result):
        subject = subject.fields
    elif not isinstance(subject, Mapping):
        first = parts_of(subject)[0]
        # The components of a vector are named after it and their coordinate, as ux and u_x are.
        ending = "" if first is subject else next(iter(first.mesh.domain.physical))
        subject = {first.name.removesuffix(ending).rstrip("_") or "u": subject}
    fields = {}
    for name, own in subject.items():
        if isinstance(own, Field) or len(own) == own[0].mesh.domain.dimension:
            fields[name] = own
        else:
            fields |= {f"{name}_{number}": part for number, part in enumerate(own, 1)}
    return fields


def mesh_of(fields: Mapping[str, Any]) -> Mesh:
    """The mesh of the first field, on which all are sampled."""
    if not fields:
        raise InputError("there is no field to show")
    return parts_of(next(iter(fields.values())))[0].mesh


def images_of(result: Result) -> dict[str, Steps]:
    """The equation's coefficients that are images or arrays, by key."""
    return {
        key.removeprefix("equation."): formula
        for key, formula in result.setup.scope.formulas.items()
        if key.startswith("equation.") and isinstance(formula, Steps)
    }


def chosen_fields(result: Result, names: Sequence[str]) -> dict[str, Any]:
    """For each name, the result's field or image of that name, or else the formula that it is."""
    known = {name: Field(result.mesh, image, name) for name, image in images_of(result).items()}
    known |= fields_of(result)
    return {name: known[name] if name in known else result.field(name, name) for name in names}
