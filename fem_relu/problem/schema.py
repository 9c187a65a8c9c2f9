"""The tables and keys of a problem file. Formulas stay text here; `Scope` reads them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema, model_validator
from pydantic.json_schema import SkipJsonSchema

MAX_STEPS = 10_000_000
MAX_MODES = 1000

_FORMULA = {"type": ["number", "string"]}
Formula = Annotated[Any, WithJsonSchema(_FORMULA)]
Coefficient = Annotated[Any, WithJsonSchema({"type": ["number", "string", "object"]})]
"""A formula or an image table. From Python, also a function or an array."""
Tensor = Annotated[Any, WithJsonSchema({"type": ["number", "string", "object", "array"]})]


def _as_list(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, list | tuple) else [value]


def _no_truth_value(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number, not true or false")
    return value


def _one_or_more(entry: dict[str, Any]) -> WithJsonSchema:
    return WithJsonSchema({"anyOf": [entry, {"type": "array", "items": entry}]})


Names = Annotated[list[str], BeforeValidator(_as_list), _one_or_more({"type": "string"})]
Formulas = Annotated[list[Formula], BeforeValidator(_as_list), _one_or_more(_FORMULA)]
Count = Annotated[int, BeforeValidator(_no_truth_value), Field(ge=1)]
Tolerance = Annotated[float, Field(ge=1e-15, lt=1)]


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    kinds: ClassVar[tuple[str, ...]] = ()
    """Keys of which an entry has exactly one."""

    def given(self, *keys: str) -> list[str]:
        return [key for key in keys if getattr(self, key) is not None]

    @property
    def kind(self) -> str:
        return self.given(*self.kinds)[0]

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if self.kinds and len(found := self.given(*self.kinds)) != 1:
            clash = f", not both {found[0]} and {found[1]}" if found else ""
            raise ValueError(f"needs one of {', '.join(self.kinds)}{clash}")
        return self


class Image(Table):
    image: str
    values: dict[Any, Formula] | None = None


class DomainTable(Table):
    box: dict[str, Formulas]
    periodic: Names = []
    coordinates: Literal["cartesian", "cylindrical", "spherical"] = "cartesian"
    keep: Coefficient = None
    map: dict[str, Formula] | None = None


class Grid(Table):
    degree: Annotated[Count, Field(le=10)] | None = None
    cells: Formulas | None = None
    knots: dict[str, Formulas] | None = None
    tolerance: Tolerance | None = None
    max_unknowns: Count | None = None

    @model_validator(mode="after")
    def _is_stated_once(self) -> Self:
        stated, adaptive = self.given("cells", "knots"), self.given("tolerance", "max_unknowns")
        if stated and adaptive:
            raise ValueError(
                f"{adaptive[0]} lets the solver choose the grid, so leave out {stated[0]}"
            )
        return self


class EquationTable(Table):
    type: Literal["diffusion", "elasticity", "plate"] = "diffusion"
    diffusion: Tensor = None
    velocity: Formulas | None = None
    reaction: Coefficient = None
    source: Coefficient = None
    capacity: Coefficient = None
    inertia: Coefficient = None
    exact: Tensor = None
    guess: Tensor = None
    young: Coefficient = None
    poisson: Coefficient = None
    plane: Literal["stress", "strain"] | None = None
    force: Tensor = None
    density: Coefficient = None
    rigidity: Coefficient = None


class Robin(Table):
    h: Coefficient
    ambient: Coefficient = 0


class Boundary(Table):
    kinds = ("value", "flux", "robin", "traction", "pressure", "support")

    on: Annotated[Names, Field(min_length=1)]
    where: Coefficient = None
    value: Tensor = None
    flux: Coefficient = None
    robin: Robin | None = None
    traction: Tensor = None
    pressure: Coefficient = None
    support: Literal["clamped", "simple"] | None = None


class PointSource(Table):
    at: Formulas
    strength: Tensor


class Constraint(Table):
    lower: Coefficient = None
    upper: Coefficient = None
    value: Coefficient = None
    of: str | None = None
    where: Coefficient = None
    on: Names | None = None
    at: Formulas | None = None
    integral: Formula = None
    matrix: SkipJsonSchema[Any] = None
    """From Python: rows that act on the coefficients, or a function from the space to them."""


class Time(Table):
    end: Formula
    initial: Tensor = None
    initial_rate: Tensor = None
    steps: Annotated[Count, Field(le=MAX_STEPS)] | None = None
    frames: Annotated[int, Field(ge=0, le=100_000)] | None = None
    tolerance: Tolerance | None = None


class Eigen(Table):
    count: Annotated[Count, Field(le=MAX_MODES)]


class Solver(Table):
    method: str = "auto"
    tolerance: Tolerance | None = None


class Quantity(Table):
    kinds = ("at", "integral", "flux", "min", "max", "error", "eigenvalue")

    at: Formulas | None = None
    of: Formula = None
    integral: Formula = None
    on: Names | None = None
    flux: Names | None = None
    min: Formula = None
    max: Formula = None
    error: Literal["l2", "h1", "max"] | None = None
    eigenvalue: Count | None = None
    expect: Formula = None
    within: Formula = None

    @model_validator(mode="after")
    def _has_no_idle_key(self) -> Self:
        for key, needed in [("of", "at"), ("on", "integral"), ("within", "expect")]:
            if self.given(key) and not self.given(needed):
                raise ValueError(f"{key} has no effect without {needed}")
        return self


class ProblemFile(Table):
    """A problem for fem-relu."""

    parameters: dict[str, Formula] = {}
    domain: DomainTable
    grid: Grid = Field(default_factory=Grid)
    equation: EquationTable = Field(default_factory=EquationTable)
    boundary: list[Boundary] = []
    point_source: list[PointSource] = []
    constraint: list[Constraint] = []
    time: Time | None = None
    eigen: Eigen | None = None
    solver: Solver = Field(default_factory=Solver)
    report: dict[str, Quantity] = {}
