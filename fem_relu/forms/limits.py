"""Bounds, held values and integral conditions on the unknowns of a form."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from fem_relu.assembly.domain import Domain
from fem_relu.assembly.forms import TEST, TRIAL, Form, Measure, require_condition
from fem_relu.assembly.terms import is_linear
from fem_relu.errors import InputError
from fem_relu.expressions import lift
from fem_relu.forms.families import Layout
from fem_relu.problem.bounds import Constraint


@dataclass(frozen=True, eq=False)
class Limit:
    """lower <= quantity <= upper, or quantity = value, for a quantity linear in the unknowns.

    An expression such as `u` is limited throughout the domain, or `on` sides and `where` a
    condition holds. An integral such as `u * dx` or `u * point(0.5)` is limited as one number.
    """

    quantity: Any
    _: KW_ONLY
    lower: Any = None
    upper: Any = None
    value: Any = None
    on: str | Sequence[str] | None = None
    where: Any = 1

    def constraint(self, key: str, domain: Domain, layout: Layout) -> Constraint:
        given = {kind: getattr(self, kind) for kind in ("lower", "upper", "value")}
        limits = {kind: domain.formula(own) for kind, own in given.items() if own is not None}
        if not limits or ("value" in limits and len(limits) > 1):
            raise InputError(f"{key}: needs either a value, or lower, upper or both")
        if any(TRIAL in limit.names for limit in limits.values()):
            raise InputError(f"{key}: a limit cannot hold an unknown; move it into the quantity")
        require_condition(self.where)
        quantity, measure = self.quantity, Measure(self.on, self.where)
        if is_number := isinstance(quantity, Form):
            if len(quantity.integrals) != 1 or self.on or not isinstance(self.where, int):
                raise InputError(f"{key}: takes one integral, whose measure says where it is")
            ((quantity, measure),) = quantity.integrals
            if any(limit.names & set(domain.names) for limit in limits.values()):
                raise InputError(f"{key}: an integral is one number, so its limit cannot vary")
        if np.ndim(quantity):
            raise InputError(f"{key}: limits a scalar, such as the component u[0]")
        quantity = layout.numbered(lift(quantity), key)
        if TRIAL not in quantity.names or TEST in quantity.names or not is_linear([quantity]):
            raise InputError(f"{key}: the quantity must be linear in the unknowns")
        measure = Measure(measure.on, domain.formula(measure.where), measure.at)
        return Constraint(key, quantity, limits, measure, is_number and measure.at is None)
