"""Read a problem's formulas against its parameters and coordinates, and remember their keys."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import Domain
from fem_relu.assembly.forms import TRIAL
from fem_relu.assembly.notation import dt
from fem_relu.assembly.terms import arguments
from fem_relu.errors import InputError, NotFiniteError, describe_point
from fem_relu.expressions import (
    Algebra,
    Constant,
    Expression,
    Points,
    call,
    constant,
    evaluate,
    lift,
    parse,
    symbol,
    walk,
)
from fem_relu.expressions.parser import NAME, RESERVED
from fem_relu.problem.loading import Problem
from fem_relu.problem.schema import Image
from fem_relu.problem.validation import validated


@contextmanager
def under(key: str) -> Iterator[None]:
    """Put a key in front of the message of any bad input met inside."""
    try:
        yield
    except InputError as error:
        if type(error) is not InputError or str(error).startswith(key):
            raise
        raise InputError(f"{key}: {error}") from None


def highest_rate(formula: Expression) -> int:
    """The highest derivative of u in time that a formula names."""
    return max((trial.rate for trial in arguments([formula], TRIAL)), default=0)


class Scope:
    """The names that a problem's formulas may use, and the domain that they live on."""

    def __init__(self, problem: Problem) -> None:
        self.problem, tables = problem, problem.tables
        self.names: dict[str, Expression] = {}
        self.formulas: dict[str, Expression] = {}
        """Every formula read so far, by key."""
        self.data: list[Expression] = []
        """The formulas whose jumps the grid must follow."""
        self.inputs: list[Path] = [problem.path] if problem.path else []
        if tables.time is not None:
            self.names["t"] = symbol("t")
        for name, value in tables.parameters.items():
            self.define(name, constant(self.number(f"parameters.{name}", value)), "parameters")

        table = tables.domain
        box = {name: self.numbers(f"domain.box.{name}", ends) for name, ends in table.box.items()}
        for name in box:
            self.define(name, symbol(name), "domain.box")
        formulas = {n: self._parsed(f"domain.map.{n}", v) for n, v in (table.map or {}).items()}
        self.domain = Domain(
            box, periodic=table.periodic, map=formulas, coordinates=table.coordinates
        )
        for name, expression in formulas.items():
            if name not in box:
                self.define(name, expression, "domain.map")
        if table.keep is not None:
            self.domain.keep = self.condition("domain.keep", table.keep)

    def define(self, name: str, expression: Expression, table: str) -> None:
        """Give a name that the user chose a meaning."""
        if not NAME.fullmatch(name):
            raise InputError(f"{table}.{name}: a name is letters, digits and _, and no digit first")
        if name in self.names or name in RESERVED or name in ("u", "exact"):
            raise InputError(f"{table}.{name}: that name already has a meaning; choose another")
        self.names[name] = expression

    def provide(self, variables: Mapping[str, Expression]) -> None:
        """Add the equation's own names, such as u. A name that the user chose keeps its meaning."""
        self.names = {**variables, **self.names}

    def _parsed(self, key: str, value: Any) -> Expression:
        if isinstance(value, str):
            with under(key):
                expression = parse(value, self.names, self._derivative)
        elif isinstance(value, int | float | np.integer | np.floating) and not isinstance(
            value, bool
        ):
            expression = constant(float(value) if -1e308 < value < 1e308 else math.inf)
        else:
            kind = {list: "a list", dict: "a table", bool: "true or false"}.get(type(value))
            raise InputError(
                f"{key}: must be a number or a formula, not {kind or type(value).__name__}"
            )
        if isinstance(expression, Constant) and not math.isfinite(expression.value):
            raise InputError(f"{key}: is not a finite number")
        return expression

    def _derivative(self, formula: Expression, name: str) -> Expression:
        if name != "t" or self.problem.tables.time is None:
            return self.domain.diff(formula, name)
        if highest_rate(formula):
            raise InputError("of the derivatives of u in time, a formula may name only diff(u, t)")
        return dt(formula)

    def number(self, key: str, value: Any) -> float:
        expression = self._parsed(key, value)
        if not isinstance(expression, Constant):
            raise InputError(f"{key}: must be a plain number, which names parameters only")
        return expression.value

    def numbers(self, key: str, values: list[Any]) -> list[float]:
        return [self.number(f"{key}[{index}]", value) for index, value in enumerate(values)]

    def point(self, key: str, values: list[Any]) -> list[float]:
        self._require_length(key, values)
        return self.numbers(key, values)

    def _require_length(self, key: str, values: Any, count: int | None = None) -> None:
        count = count or self.domain.dimension
        if not isinstance(values, list | tuple) or len(values) != count:
            names = ", ".join(self.domain.physical)
            raise InputError(f"{key}: needs a list of {count} entries, one for each of {names}")

    def formula(
        self, key: str, value: Any, default: float = 0, *, unknown: bool = True, data: bool = True
    ) -> Expression:
        """A coefficient. It may name u if `unknown`, and the grid follows its jumps if `data`."""
        if value is None:
            return lift(default)
        if isinstance(value, Mapping):
            value = self._labelled(key, validated(Image, value, key))
        if isinstance(value, np.ndarray | Algebra) or callable(value):
            with under(key):
                expression = self.domain.formula(value)
        else:
            expression = self._parsed(key, value)
        if not unknown and TRIAL in expression.names:
            raise InputError(f"{key}: cannot depend on the solution")
        if key.startswith("constraint") and highest_rate(expression):
            raise InputError(f"{key}: a constraint cannot name diff(u, t)")
        self.formulas[key] = expression
        if data:
            self.data.append(expression)
        return expression

    def vector(self, key: str, values: Any, count: int | None = None, **options: bool) -> Array:
        self._require_length(key, values, count)
        entries = [self.formula(f"{key}[{i}]", v, 0, **options) for i, v in enumerate(values)]
        return np.array(entries, dtype=object)

    def condition(self, key: str, value: Any) -> Expression:
        """A formula that marks a fixed part of the domain; everything, if there is none."""
        expression = self.formula(key, value, 1, unknown=False)
        if self.varies_in_time(expression):
            raise InputError(f"{key}: cannot depend on t")
        return expression

    def varies_in_time(self, expression: Expression) -> bool:
        return self.problem.tables.time is not None and "t" in expression.names

    def _labelled(self, key: str, table: Image) -> Any:
        """An image, in which a label's value may be a formula in the coordinates, t or u."""
        values = table.values or {}
        texts = [value for value in values.values() if isinstance(value, str)]
        if not any(self._parsed(f"{key}.values", text).names for text in texts):
            return self.image(key, table)
        numbered = table.model_copy(update={"values": {own: i for i, own in enumerate(values)}})
        places = self.domain.formula(self.image(key, numbered))
        found, *others = (self._parsed(f"{key}.values", value) for value in values.values())
        for place, formula in enumerate(others, start=1):
            found = call("where", call("==", places, place), formula, found)
        return found

    def image(self, key: str, table: Image, part: Callable[[Array], Array] = np.array) -> Any:
        """The values on an image's voxels, or on those that `part` copies out of it."""
        from fem_relu.problem.images import read_image

        self.inputs.append(self.problem.folder / table.image)
        with under(key):
            return read_image(
                table,
                self.problem.folder,
                self.domain.dimension,
                lambda value: self.number(f"{key}.values", value),
                part,
            )

    def place(self, point: Mapping[str, float]) -> str:
        """A point of the box, in physical coordinates."""
        return describe_point(
            {n: float(evaluate(x, point)) for n, x in self.domain.physical.items()}
        )

    @contextmanager
    def naming_culprits(self) -> Iterator[None]:
        """When some coefficient is not finite, find the key of the formula that is to blame."""
        try:
            yield
        except NotFiniteError as error:
            middle = {name: (a + b) / 2 for name, (a, b) in self.domain.bounds.items()}
            point = Points(
                {name: np.array(x) for name, x in {"t": 0, **middle, **error.point}.items()}
            )
            known = {key: f for key, f in self.formulas.items() if TRIAL not in f.names}
            culprits = [key for key, f in known.items() if not np.isfinite(evaluate(f, point))]
            timed = [key for key, f in known.items() if self.varies_in_time(f)]
            if not culprits and not timed:
                raise
            # The smallest formula is the cause; the others only name it.
            key = min(
                culprits, key=lambda key: len(list(walk(known[key]))), default=" or ".join(timed)
            )
            when = f", t = {error.point['t']:.6g}" if key in timed and "t" in error.point else ""
            place = self.place(point) + when
            raise InputError(f"{key}: is not a finite number at {place}") from None
