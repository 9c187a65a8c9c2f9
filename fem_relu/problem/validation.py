"""Check data against the schema, and say what is wrong in a line that names the key."""

from collections.abc import Sequence
from typing import Any, get_args

from pydantic import ValidationError

from fem_relu.errors import InputError, suggestion
from fem_relu.problem.schema import ProblemFile, Table

# What other programs call our keys, where spelling alone would not find them.
_SYNONYMS = {
    "conductivity": "diffusion",
    "diffusivity": "diffusion",
    "k": "diffusion",
    "convection": "velocity",
    "advection": "velocity",
    "f": "source",
    "rhs": "source",
    "dirichlet": "value",
    "neumann": "flux",
    "side": "on",
    "order": "degree",
    "n": "cells",
    "mesh": "grid",
}


def validated[Model: Table](model: type[Model], data: Any, key: str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, and the misspelling is the better message.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        path = dotted([key, *error["loc"]] if key else error["loc"])
        raise InputError(f"{path or 'problem'}: {_cause(model, error)}") from None


def dotted(path: Sequence[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path)[1:]


def _table_in(annotation: Any) -> type[Table] | None:
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)


def _cause(model: type[Table], error: Any) -> str:
    path, found = error["loc"], repr(error["input"])
    found = found if len(found) <= 40 else found[:37] + "..."
    match error["type"]:
        case "extra_forbidden":
            return f"unknown key; {_advice(model, path)}"
        case "missing":
            return "is missing"
        case "value_error":
            return str(error["ctx"]["error"])
        case "list_type" if len(path) == 1:
            return f"is a list of tables, so write [[{path[0]}]] with double brackets"
        case "model_type" | "dict_type" if len(path) == 1 and isinstance(error["input"], list):
            return f"is one table, so write [{path[0]}] with single brackets"
        case "model_type" | "dict_type":
            return f"must be a table of keys, as in {{ key = value }}, not {found}"
    return f"{error['msg'].replace('Input should', 'must')}, not {found}"


def _advice(model: type[Table], path: Sequence[str | int]) -> str:
    entry_name = False
    for part in path[:-1]:
        if isinstance(part, str) and not entry_name:
            model, entry_name = (
                _table_in(model.model_fields[part].annotation) or model,
                part == "report",
            )
        else:
            entry_name = False
    key, keys = str(path[-1]), list(model.model_fields)
    if (meant := _SYNONYMS.get(key.lower())) in keys:
        return f"did you mean {meant!r}?"
    for name, field in ProblemFile.model_fields.items():
        if (table := _table_in(field.annotation)) and key in table.model_fields:
            return f"it belongs under [{name}]"
    return suggestion(key, keys)
