"""What an equation hands to the solvers and to the reports."""

from dataclasses import dataclass, field

from fem_relu.arrays import Array
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import Form, Measure
from fem_relu.expressions import Expression
from fem_relu.solvers.kernel import constant_kernel
from fem_relu.solvers.steady import FindKernel


@dataclass
class Model:
    """An equation on one mesh."""

    form: Form
    fixed: list[Fixed]
    inflows: list[tuple[Expression, Measure]] = field(default_factory=list)
    """What the natural conditions let in, for each unit of area."""
    conduction: Array | None = None
    """The vector whose outward normal part flows in, if the equation has a flux."""
    find_kernel: FindKernel = constant_kernel
    recovered: dict[Expression, Expression] = field(default_factory=dict)
    """Parts of the outputs that this mesh reads in a way of its own, each with that way."""
    notes: list[str] = field(default_factory=list)
