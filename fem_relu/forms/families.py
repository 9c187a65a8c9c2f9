"""Users' unknowns. Each is a family of components, and a form lines its families up."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly import forms
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.field import Field, VectorField, norms
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import TEST, TRIAL, Argument, Form
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import tensor
from fem_relu.assembly.terms import arguments
from fem_relu.basis import Spline
from fem_relu.errors import InputError
from fem_relu.expressions import Expression, substitute
from fem_relu.expressions.tree import unique
from fem_relu.solvers.settings import Statistics


@dataclass(frozen=True)
class Family:
    """One unknown: a scalar, or a vector of `components`."""

    name: str
    components: int | None
    serial: int = field(default_factory=count().__next__)

    @property
    def size(self) -> int:
        return self.components or 1


def unknowns(domain: Domain, components: int | None = None, name: str = "u") -> tuple[Any, Any]:
    """A new unknown and its test function: scalars, or vectors of `components`.

    A form may couple the unknowns of several calls.
    """
    if not isinstance(domain, Domain):
        raise InputError(f"unknowns takes a Domain, not {type(domain).__name__}")
    if components is not None and not (isinstance(components, int | np.integer) and components > 0):
        raise InputError(f"components: must be a whole number, 1 or more, not {components!r}")
    return forms.unknowns(domain, components, Family(name, components))


class Solution(Field):
    """A solved scalar. `solver` says how it was found."""

    solver: Statistics | None = None


class VectorSolution(VectorField):
    """A solved vector. Arithmetic on it gives a vector of expressions, for use in forms."""

    solver: Statistics | None = None

    def error(self, exact: Sequence[Any], norm: str = "l2") -> float:
        """The distance to a vector: "l2", "h1" (of the gradient alone) or "max"."""
        mesh = self[0].mesh
        return norms(mesh, list(self - _entries("exact", exact, len(self), mesh)), [norm])[norm]

    def __add__(self, other: Any) -> Any:
        return tensor(self) + other

    def __sub__(self, other: Any) -> Any:
        return tensor(self) - other

    def __rsub__(self, other: Any) -> Any:
        return other - tensor(self)

    def __mul__(self, other: Any) -> Any:
        return tensor(self) * other

    def __truediv__(self, other: Any) -> Any:
        return tensor(self) / other

    def __neg__(self) -> Any:
        return -tensor(self)

    __radd__, __rmul__ = __add__, __mul__


class Layout:
    """The families that some expressions hold in one `role`, in the order of their making."""

    def __init__(self, expressions: Iterable[Expression], role: str) -> None:
        found = {argument.family for argument in arguments(expressions, role)}
        self.families: list[Family] = sorted(found, key=lambda family: family.serial)
        sizes = [family.size for family in self.families]
        self.starts = dict(zip(self.families, np.cumsum([0, *sizes]).tolist(), strict=False))
        self.components, self.role = sum(sizes), role

    def numbered(self, expression: Expression, key: str = "the form") -> Expression:
        """The expression with each family's components counted on from the one before."""
        replacements = {}
        for own in arguments([expression], self.role):
            if own.family not in self.starts:
                raise InputError(f"{key}: concerns an unknown that is not in the form")
            slot = own.slot._replace(component=self.starts[own.family] + own.slot.component)
            replacements[own] = unique(Argument, own.domain, own.role, slot, own.rate, None)
        return substitute(expression, replacements)

    def numbered_form(self, form: Form) -> Form:
        return Form(tuple((self.numbered(own), measure) for own, measure in form.integrals))

    def numbered_condition(self, condition: Fixed) -> Fixed:
        each = np.frompyfunc(lambda part: self.numbered(part, "Fixed"), 1, 1)
        return replace(condition, unknown=each(tensor(condition.unknown)))

    def formulas(self, key: str, value: Any, mesh: Mesh) -> list[Expression] | None:
        """One formula for each component, from a value shaped like what `fields` returns."""
        if value is None:
            return None
        if len(self.families) == 1:
            value = [value]
        elif not isinstance(value, list | tuple) or len(value) != len(self.families):
            raise InputError(f"{key}: needs an entry for each of the {len(self.families)} unknowns")
        return [
            formula
            for family, own in zip(self.families, value, strict=True)
            for formula in _entries(key, own if family.components else [own], family.size, mesh)
        ]

    def fields(self, mesh: Mesh, coefficients: Array, solver: Statistics | None = None) -> Any:
        """The field of the one family, or a tuple with one for each."""
        splines = iter([Spline(mesh.space, part) for part in coefficients])
        found: list[Any] = []
        for family in self.families:
            labels = [str(index) if family.components else "" for index in range(family.size)]
            parts = [Solution(mesh, next(splines), family.name + label) for label in labels]
            found.append(VectorSolution(parts) if family.components else parts[0])
            for own in (found[-1], *parts):
                own.solver = solver
        return found[0] if len(found) == 1 else tuple(found)


def _entries(key: str, value: Any, size: int, mesh: Mesh) -> Array:
    """A vector's formulas. One number stands for them all."""
    entries = [value] * size if isinstance(value, int | float) else value
    if not isinstance(entries, list | tuple | np.ndarray) or len(entries) != size:
        raise InputError(f"{key}: the unknown is a vector, so give a list of {size}")
    formulas = [mesh.domain.formula(entry) for entry in entries]
    if any(TRIAL in own.names or TEST in own.names for own in formulas):
        raise InputError(f"{key}: cannot hold an unknown or a test function")
    return tensor(formulas)
