"""The notation of vector calculus. Vectors and matrices are NumPy arrays of expressions."""

from typing import Any

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.domain import RADIAL_POWER, Domain
from fem_relu.assembly.field import Field
from fem_relu.assembly.forms import TRIAL, Argument, scalar
from fem_relu.errors import InputError
from fem_relu.expressions import ZERO, Expression, derivative, evaluate, symbol, walk, where


def tensor(entries: Any) -> Array:
    """Nested lists of numbers, fields and expressions, as an array of expressions."""
    return np.asarray(np.frompyfunc(scalar, 1, 1)(np.array(entries, dtype=object)), dtype=object)


def _domain_of(value: Any, domain: Domain | None) -> Domain:
    if domain is not None:
        return domain
    for entry in np.array(value, dtype=object).flat:
        if isinstance(entry, Field):
            return entry.mesh.domain
        for node in walk(scalar(entry)):
            if isinstance(node, Argument):
                return node.domain
    raise InputError("this expression holds no unknown, so name its domain: grad(f, domain)")


def diff(value: Any, name: str, domain: Domain | None = None) -> Any:
    """The derivative of each entry along a physical coordinate."""
    domain = _domain_of(value, domain)
    if name not in domain.variables:
        raise InputError(f"{name!r} is not one of the coordinates {', '.join(domain.physical)}")
    return np.frompyfunc(lambda entry: domain.diff(entry, name), 1, 1)(tensor(value))


def dt(value: Any, order: int = 1) -> Any:
    """The derivative in time of each entry, through t and through the trial function."""

    def rate(entry: Expression) -> Expression:
        trials = [n for n in walk(entry) if isinstance(n, Argument) and n.role == TRIAL]
        chain = (derivative(entry, trial) * trial.in_time() for trial in trials)
        is_axis = any("t" in trial.domain.names for trial in trials)
        return sum(chain, ZERO if is_axis else derivative(entry, symbol("t")))

    for _ in range(order):
        value = np.frompyfunc(rate, 1, 1)(tensor(value))
    return value


def angles(domain: Domain) -> int:
    """How many angles the coordinates leave out: 1 if they are cylindrical, and 2 if spherical."""
    return RADIAL_POWER[domain.coordinates]


def grad(value: Any, domain: Domain | None = None) -> Array:
    """The derivatives along a new last axis: grad(u)[i, j] is d u_i / d x_j.

    About an axis, the gradient of a vector gains a row and a column for each angle, with u_r / r.
    """
    domain, entries = _domain_of(value, domain), tensor(value)
    slopes = np.stack([tensor(diff(entries, name, domain)) for name in domain.physical], axis=-1)
    if not angles(domain) or entries.shape != (domain.dimension,):
        return slopes
    slopes = tensor(np.pad(slopes, (0, angles(domain))))
    hoops = np.arange(domain.dimension, len(slopes))
    slopes[hoops, hoops] = entries[_radial(domain)] / domain.physical["r"]
    return slopes


def div(value: Any, domain: Domain | None = None) -> Any:
    """The divergence of a vector, or of each row of a matrix."""
    domain, entries = _domain_of(value, domain), tensor(value)
    size = domain.dimension
    if angles(domain) and entries.shape == (size + angles(domain),) * 2:
        rows = div(entries[:size, :size], domain)
        rows[_radial(domain)] -= trace(entries[size:, size:]) / domain.physical["r"]
        return rows
    if entries.shape[-1:] != (size,):
        raise InputError(f"div takes a vector of {size} entries, or a matrix of such rows")
    if entries.ndim == 1:
        return domain.divergence(list(entries))
    return tensor([div(row, domain) for row in entries])


def regular_on_axis(gradient: Array, domain: Domain) -> Array:
    """The gradient of a vector with u_r / r at its limit, d u_r / d r, where r is zero."""
    regular = gradient.copy()
    for hoop in range(domain.dimension, len(gradient)):
        radius, radial = domain.physical["r"], _radial(domain)
        reach = evaluate(radius, domain.map.survey()).max()
        limit = gradient[radial, radial]
        regular[hoop, hoop] = where(radius > 1e-8 * reach, gradient[hoop, hoop], limit)
    return regular


def _radial(domain: Domain) -> int:
    return list(domain.physical).index("r")


def curl(value: Any, domain: Domain | None = None) -> Any:
    """A vector in three Cartesian dimensions, and the scalar d u_y / dx - d u_x / dy in two."""
    slopes = grad(value, domain)
    if angles(_domain_of(value, domain)) or slopes.shape not in ((2, 2), (3, 3)):
        raise InputError("curl takes a vector along 2 or 3 Cartesian coordinates")
    turn = slopes - slopes.T
    return turn[1, 0] if len(turn) == 2 else turn[[2, 0, 1], [1, 2, 0]]


def laplacian(value: Any, domain: Domain | None = None) -> Any:
    domain = _domain_of(value, domain)
    return div(grad(value, domain), domain)


def hessian(value: Any, domain: Domain | None = None) -> Array:
    domain = _domain_of(value, domain)
    return grad(grad(value, domain), domain)


def dot(left: Any, right: Any) -> Any:
    """Contract the last axis of `left` with the first of `right`; a scalar just multiplies."""
    left, right = tensor(left), tensor(right)
    if left.ndim and right.ndim and left.shape[-1] != right.shape[0]:
        raise InputError(f"dot cannot contract the shapes {left.shape} and {right.shape}")
    return np.tensordot(left, right, min(left.ndim, right.ndim, 1))[()]


def inner(left: Any, right: Any) -> Expression:
    """Contract every axis: A : B for matrices."""
    left, right = tensor(left), tensor(right)
    if left.shape != right.shape:
        raise InputError(f"inner takes equal shapes, not {left.shape} and {right.shape}")
    return sum((a * b for a, b in zip(left.flat, right.flat, strict=True)), ZERO)


def sym(matrix: Any) -> Array:
    """(A + A^T) / 2."""
    entries = _square("sym", matrix)
    return (entries + entries.T) / 2


def trace(matrix: Any) -> Expression:
    return sum(_square("trace", matrix).diagonal(), ZERO)


def det(matrix: Any) -> Expression:
    """The determinant, expanded along the first row."""
    entries = _square("det", matrix)
    if len(entries) == 1:
        return entries[0, 0]
    minors = (det(np.delete(entries[1:], column, axis=1)) for column in range(len(entries)))
    return sum(((-1) ** j * entries[0, j] * minor for j, minor in enumerate(minors)), ZERO)


def outer(left: Any, right: Any) -> Array:
    return np.multiply.outer(tensor(left), tensor(right))


def _square(name: str, matrix: Any) -> Array:
    entries = tensor(matrix)
    if entries.ndim != 2 or len(entries) != len(entries.T):
        raise InputError(f"{name} takes a square matrix, not the shape {entries.shape}")
    return entries
