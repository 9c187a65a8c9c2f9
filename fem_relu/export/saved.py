"""A solution and its problem in one .npz file, which holds no pickles and needs no other file."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fem_relu.arrays import Array
from fem_relu.assembly.field import Field
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.system import System
from fem_relu.basis import Axis, Space, Spline
from fem_relu.errors import InputError, TooLargeError
from fem_relu.export.dataset import Sampling
from fem_relu.export.files import written_whole
from fem_relu.export.inputs import SavedResult, fingerprints, refuse_inputs
from fem_relu.export.lattice import Lattice
from fem_relu.export.packing import Packer, unpack_nodes, unpack_space
from fem_relu.export.readings import readings
from fem_relu.expressions import Algebra, Expression, Sampled, Steps, evaluate, walk
from fem_relu.memory import require_memory
from fem_relu.problem.loading import Problem
from fem_relu.problem.result import Answer, Result
from fem_relu.problem.schema import ProblemFile
from fem_relu.problem.setup import Setup
from fem_relu.problem.validation import validated
from fem_relu.solvers.settings import Statistics

FORMAT, VERSION = "fem-relu solution", 1
UNREADABLE = (zipfile.BadZipFile, zlib.error, TokenError, SyntaxError, EOFError, RuntimeError)
MALFORMED = (ValueError, LookupError, TypeError, AttributeError)
STAND_IN_NOTE = (
    "A Python function cannot be saved, so piecewise linear samples stand in for it. "
    "The solution, the report and the errors are the original ones."
)


def save_solution(result: Result, path: str | os.PathLike[str]) -> None:
    """Write all that `load_solution` needs to give the result back without solving."""
    target, answer = Path(path), result.answer
    refuse_inputs(result, target)
    stand_ins: list[Expression] = []

    def stand_in(leaf: Expression) -> Expression:
        stand_ins.append(leaf)
        return _sampled(result.mesh, leaf)

    packer = Packer(stand_in)
    attached: list[dict[str, Any]] = []
    header = {
        "format": FORMAT,
        "version": VERSION,
        "name": result.problem.name,
        "space": packer.space(result.mesh.space),
        "state": [packer.array(part, f"state_{rate}") for rate, part in enumerate(answer.state)],
        "problem": _plain(result.problem.data, [], result, packer, attached),
        "attached": attached,
        "fields": {name: _packed(own, packer) for name, own in answer.fields.items()},
        "nodes": packer.nodes,
        "time": answer.time,
        "eigenvalues": answer.eigenvalues,
        "history": {name: packer.array(np.array(own)) for name, own in answer.history.items()},
        "solver": asdict(answer.statistics),
        "details": answer.details,
        "notes": list(dict.fromkeys([*result.notes, *[STAND_IN_NOTE] * len(stand_ins)])),
        "report": result.report,
        "errors": result.errors,
        # The forces of constraints enter these, and only the solver knew them.
        "fluxes": result.fluxes if "flux" in result.fields and not result.eigenvalues else None,
        "omitted": _omitted(result),
        "seconds": result.seconds,
        "inputs": fingerprints(result),
    }
    text = json.dumps(header, default=lambda number: number.tolist())
    with written_whole(target) as draft, draft.open("wb") as file:
        np.savez(file, header=np.array(text), **packer.arrays)  # type: ignore[arg-type]


def _plain(value: Any, path: list, result: Result, packer: Packer, attached: list) -> Any:
    """The problem's data as JSON. What JSON cannot hold is `attached`, with its place."""
    if isinstance(value, np.ndarray) and (value.dtype.kind not in "biuf" or not value.ndim):
        value = value.tolist()
    scope, mesh = result.setup.scope, result.mesh
    if isinstance(value, Mapping):
        # A lone entry may have been read as a list of one.
        keys = [key for key in (_key(path), _key([*path, 0])) if key in scope.formulas]
        if not (keys and "image" in value):
            return {
                k: _plain(own, [*path, k], result, packer, attached) for k, own in value.items()
            }
        value = scope.formulas[keys[0]]
    if path[:1] == ["constraint"] and path[2:] == ["matrix"] and value is not None:
        rows = csr_array(value(mesh.space) if callable(value) else value)
        parts = [packer.array(part) for part in (rows.data, rows.indices, rows.indptr)]
        attached.append({"at": path, "rows": parts, "shape": rows.shape})
    elif isinstance(value, np.ndarray):
        attached.append({"at": path, "array": packer.array(value)})
    elif isinstance(value, Algebra) or callable(value):
        expression = scope.domain.formula(value)
        if path == ["domain", "keep"] and not isinstance(value, Algebra):
            # Samples between the cells' centres would move the cut.
            cells = Lattice(mesh, list(mesh.edges.values()))
            expression = Steps(evaluate(expression, cells.centres.points), mesh.edges)
        attached.append({"at": path, "node": packer.expression(expression)})
    elif isinstance(value, list | tuple):
        return [_plain(own, [*path, i], result, packer, attached) for i, own in enumerate(value)]
    else:
        return value
    return None


def _omitted(result: Result) -> list[str]:
    """An error against samples of an exact solution would show the samples' own error."""
    if isinstance(result, SavedResult) and result.errors and "exact" not in result.fields:
        return ["exact", "error"]
    exact: Any = np.ravel(result.setup.equation.exact) if "exact" in result.fields else []
    return ["exact", "error"] * any(isinstance(node, Sampled) for node in walk(*exact))


def _key(path: list) -> str:
    """A place in the data as messages name it: boundary[0].value."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)[1:]


def _packed(field: Any, packer: Packer) -> Any:
    if isinstance(field, Field):
        return packer.expression(field.expression)
    return [_packed(part, packer) for part in field]


def _sampled(mesh: Mesh, leaf: Expression) -> Spline:
    """Linear pieces cannot overshoot, and these are exact at the points of the ParaView files."""
    lattice = Sampling().lattice(mesh) if mesh.space.dimension <= 3 else Lattice.over(mesh)
    axes = [Axis(x, name=name) for x, name in zip(lattice.positions, mesh.space.names, strict=True)]
    return Spline(Space(axes), np.ascontiguousarray(readings(lattice, [leaf])[leaf]))


def load_solution(path: str | os.PathLike[str]) -> Result:
    """The result that `fem-relu solve` or `save_solution` saved. Nothing is solved."""
    source = Path(path)
    header, arrays = _read(source)
    try:
        result = _rebuilt(header, arrays, source.absolute().parent)
    except TooLargeError:
        raise
    except MALFORMED as error:
        raise InputError(f"{source}: the saved solution is damaged: {error}") from None
    result.setup.scope.inputs.append(source.absolute())
    return result


def _read(source: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        with source.open("rb") as file:
            is_archive = file.read(2) == b"PK"
            file.seek(0)
            arrays = {}
            if is_archive:
                with np.load(file, allow_pickle=False) as archive:
                    size = sum(entry.file_size for entry in archive.zip.infolist())
                    require_memory(size, f"reading {source}")
                    arrays = dict(archive)
        header = json.loads(str(arrays.pop("header", "{}")))
    except TooLargeError:
        raise
    except OSError as error:
        raise InputError(f"{source}: cannot be read: {error.strerror or error}") from None
    except UNREADABLE + MALFORMED as error:
        raise InputError(f"{source}: the file is damaged or cut short: {error}") from None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError(f"{source}: is not a solution saved by `fem-relu solve`")
    if header.get("version") != VERSION:
        raise InputError(
            f"{source}: is in version {header.get('version')} of the saved format, and this "
            f"fem-relu reads version {VERSION}; install a newer fem-relu"
        )
    return header, arrays


def _rebuilt(header: dict[str, Any], arrays: dict[str, Array], folder: Path) -> Result:
    space = unpack_space(header["space"], arrays)
    nodes, data = unpack_nodes(header["nodes"], arrays, space), header["problem"]
    for entry in header["attached"]:
        *tables, last = entry["at"]
        table = data
        for step in tables:
            table = table[step]
        if "rows" in entry:
            table[last] = csr_array(tuple(arrays[name] for name in entry["rows"]), entry["shape"])
        else:
            table[last] = arrays[entry["array"]] if "array" in entry else nodes[entry["node"]]
    setup = Setup(Problem(str(header["name"]), data, validated(ProblemFile, data), folder))
    mesh = Mesh(setup.domain, space)
    model = setup.equation.model(mesh)
    system = System(mesh, model.form, model.fixed)
    state = [arrays[name] for name in header["state"]]
    if not state or any(part.shape != system.shape for part in state):
        raise ValueError("its coefficients do not fit its grid")

    def field(packed: Any, name: str) -> Any:
        if isinstance(packed, list):
            return [field(part, name) for part in packed]
        return Field(mesh, nodes[packed], name)

    answer = Answer(
        state,
        Statistics(**header["solver"]),
        time=header["time"],
        eigenvalues=header["eigenvalues"],
        history={name: arrays[own].tolist() for name, own in header["history"].items()},
        fields={name: field(packed, name) for name, packed in header["fields"].items()},
        details=header["details"],
    )
    result = SavedResult(setup, model, system, answer)
    result.notes, result.seconds = header["notes"], header["seconds"]
    result.report, result._errors = header["report"], header["errors"]
    if header["fluxes"] is not None:
        result.fluxes = header["fluxes"]
    result.fingerprints = header["inputs"]
    for name in header["omitted"]:
        del result.fields[name]
    return result
