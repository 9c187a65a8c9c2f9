"""A symmetric problem as a quadratic program, given to cvxopt: in B-splines, or in ReLUs."""

from typing import Any

import numpy as np
import scipy.sparse

from fem_relu.arrays import Array, Matrix
from fem_relu.assembly.operator import Operator
from fem_relu.basis import ReluBasis
from fem_relu.basis.tensor import kronecker
from fem_relu.errors import InputError
from fem_relu.memory import require_memory
from fem_relu.solvers.inverses.direct import on_unknowns, sparse_fill
from fem_relu.solvers.settings import Inverse, UnsuitableError

MAX_RELU_UNITS = 2000
"""The paper's system is dense, and is factored anew at each step of refinement."""


def to_cvxopt(array: Matrix) -> Any:
    import cvxopt

    if isinstance(array, np.ndarray):
        return cvxopt.matrix(np.asarray(array, dtype=float))
    entries = array.tocoo()
    rows, columns = (cvxopt.matrix(index.astype(int)) for index in entries.coords)
    return cvxopt.spmatrix(cvxopt.matrix(entries.data), rows, columns, array.shape)


def minimise(hessian: Any, load: Array, **constraints: Any) -> Array:
    """The minimiser of x^T H x / 2 - load^T x. cvxopt's own keywords give the constraints."""
    from cvxopt import solvers

    try:
        answer = solvers.qp(
            hessian, to_cvxopt(-load), options={"show_progress": False}, **constraints
        )
    except ValueError, ArithmeticError:
        raise UnsuitableError("cvxopt found the program singular or not convex") from None
    if answer["status"] != "optimal":
        raise UnsuitableError(f"cvxopt stopped with the status {answer['status']!r}")
    return np.array(answer["x"]).ravel()


def _require_symmetry(operator: Operator, method: str) -> None:
    if not operator.is_symmetric:
        raise InputError(
            f"solver.method: {method!r} minimises an energy, and this problem has none because it "
            "is not symmetric (it has convection, say); use 'auto'"
        )


def program_inverse(operator: Operator, free: Array) -> Inverse:
    """Minimise the energy over the free B-spline coefficients, on sparse matrices."""
    _require_symmetry(operator, "qp")
    require_memory(20 * sparse_fill(operator) * free.mean(), "the quadratic program")

    def prepare(matrix: Matrix) -> Inverse:
        hessian = to_cvxopt(scipy.sparse.tril(matrix))
        return lambda load: minimise(hessian, load)

    return on_unknowns(operator, np.flatnonzero(free), prepare)


def relu_program_inverse(operator: Operator, free: Array) -> Inverse:
    """The paper's route: minimise over ReLU weights, with the boundary as equality constraints.

    With c = T w the Hessian is T^T A T, which is dense and ill-conditioned. So this is only an
    approximate inverse; the caller refines it against the B-spline residual.
    """
    _require_symmetry(operator, "relu-qp")
    if operator.size > MAX_RELU_UNITS or operator.space.periodic:
        cause = "a periodic axis" if operator.space.periodic else f"{operator.size} ReLU units"
        raise InputError(
            f"solver.method: 'relu-qp' takes at most {MAX_RELU_UNITS} ReLU units and no periodic "
            f"axis, and this grid has {cause}; use 'qp', which solves the same program"
        )
    per_axis = [ReluBasis(axis).to_splines(np.eye(axis.size)) for axis in operator.space]
    units = kronecker([np.eye(operator.components), *per_axis]).toarray()
    is_free = free.ravel()
    # On the constraints' null space the held rows do not count, so leave their rounding out.
    matrix = operator.to_sparse()[is_free][:, is_free]
    scale = np.abs(matrix.diagonal()).mean()
    units /= np.linalg.norm(units, axis=0)
    inner, held = units[is_free], units[~is_free]
    hessian = to_cvxopt(inner.T @ (matrix @ inner) / scale)
    constraints = {"A": to_cvxopt(held), "b": to_cvxopt(np.zeros(len(held)))} if len(held) else {}

    def inverse(residual: Array) -> Array:
        load = inner.T @ residual.ravel()[is_free] / scale
        weights = minimise(hessian, load, kktsolver="ldl", **constraints)
        return free * (units @ weights).reshape(residual.shape)

    return inverse
