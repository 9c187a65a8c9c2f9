"""Write a weak form as on paper, and solve it.

>>> domain = Domain({"x": (0, 1)})
>>> u, v = unknowns(domain)
>>> mesh = Mesh.over(domain, cells=4, degree=2)
>>> solution = solve(dot(grad(u), grad(v)) * dx == v * dx, mesh, Fixed(u, 0))
>>> print(f"{solution(0.5):.6f}")
0.125000
"""

from math import pi

from fem_relu.assembly.domain import Domain
from fem_relu.assembly.field import Field
from fem_relu.assembly.fixed import Fixed
from fem_relu.assembly.forms import Form, ds, dx, normal, point
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.notation import (
    curl,
    det,
    diff,
    div,
    dot,
    dt,
    grad,
    hessian,
    inner,
    laplacian,
    outer,
    sym,
    tensor,
    trace,
)
from fem_relu.forms.arrays import assemble, from_coefficients, held_coefficients
from fem_relu.forms.families import unknowns
from fem_relu.forms.functions import (
    acos,
    asin,
    atan,
    atan2,
    cos,
    cosh,
    erf,
    exp,
    hypot,
    log,
    maximum,
    minimum,
    sign,
    sin,
    sinh,
    sqrt,
    t,
    tan,
    tanh,
    where,
)
from fem_relu.forms.limits import Limit
from fem_relu.forms.solving import evolve, modes, solve

__all__ = [
    "Domain",
    "Field",
    "Fixed",
    "Form",
    "Limit",
    "Mesh",
    "acos",
    "asin",
    "assemble",
    "atan",
    "atan2",
    "cos",
    "cosh",
    "curl",
    "det",
    "diff",
    "div",
    "dot",
    "ds",
    "dt",
    "dx",
    "erf",
    "evolve",
    "exp",
    "from_coefficients",
    "grad",
    "held_coefficients",
    "hessian",
    "hypot",
    "inner",
    "laplacian",
    "log",
    "maximum",
    "minimum",
    "modes",
    "normal",
    "outer",
    "pi",
    "point",
    "sign",
    "sin",
    "sinh",
    "solve",
    "sqrt",
    "sym",
    "t",
    "tan",
    "tanh",
    "tensor",
    "trace",
    "unknowns",
    "where",
]
