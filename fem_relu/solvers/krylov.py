"""Preconditioned conjugate gradients and GMRES, which give up as soon as they are too slow."""

from collections.abc import Callable
from itertools import pairwise
from math import log

import numpy as np

from fem_relu.arrays import Array
from fem_relu.memory import require_memory
from fem_relu.parallel import in_pieces
from fem_relu.solvers.settings import Inverse, UnsuitableError

type Product = Callable[[Array], Array]

RESTART = 40
GRACE = 20
"""Steps before the rate of convergence is judged."""


class IndefiniteError(UnsuitableError):
    """Conjugate gradients met a direction of negative energy."""


def dot(left: Array, right: Array) -> float:
    return float(sum(in_pieces(np.dot, np.ascontiguousarray(left), np.ascontiguousarray(right))))


def _watch(history: list[float], target: float, patience: int) -> None:
    """Stop if the rate so far would need more than twice `patience` steps to reach the target."""
    steps = len(history) - 1
    if not np.isfinite(history[-1]):
        raise UnsuitableError("the iteration overflowed")
    gained, needed = log(history[0] / min(history)), log(history[0] / target)
    if steps >= patience or (
        steps >= max(GRACE, patience // 8) and gained * 2 * patience < needed * steps
    ):
        raise UnsuitableError(f"it was converging too slowly after {steps} iterations")


def _worst_rate(history: list[float]) -> float:
    return max(later / earlier for earlier, later in pairwise(history))


def conjugate_gradients(
    product: Product, inverse: Inverse, residual: Array, reduction: float, patience: int
) -> tuple[Array, int]:
    """Solve A x = r until sqrt(r . P r), near the error's energy, falls by `reduction`."""
    residual, solution = residual.copy(), np.zeros(residual.shape)
    direction = inverse(residual)
    energy = dot(residual, direction)
    history = [abs(energy) ** 0.5]

    def advance(residual: Array, solution: Array, direction: Array, image: Array) -> None:
        residual -= np.multiply(image, step, out=image)
        solution += np.multiply(direction, step, out=image)

    def turn(direction: Array, smoothed: Array) -> None:
        direction *= energy / previous
        direction += smoothed

    while True:
        image = product(direction)
        curvature = dot(direction, image)
        if energy <= 0 or curvature <= 0:
            raise IndefiniteError("the operator is not positive definite")
        step = energy / curvature
        in_pieces(advance, residual, solution, direction, image)
        del image
        # The preconditioner is not applied once more just to confirm what the rate foretells.
        if len(history) > 2 and history[-1] * _worst_rate(history[-4:]) <= reduction * history[0]:
            return solution, len(history)
        smoothed = inverse(residual)
        previous, energy = energy, dot(residual, smoothed)
        history.append(abs(energy) ** 0.5)
        if history[-1] <= reduction * history[0]:
            return solution, len(history) - 1
        _watch(history, reduction * history[0], patience)
        in_pieces(turn, direction, smoothed)
        del smoothed


def gmres(
    product: Product,
    inverse: Inverse,
    residual: Array,
    reduction: float,
    patience: int,
    weights: Array,
) -> tuple[Array, int]:
    """Solve A x = r until |weights * r| falls by `reduction`; restarted, preconditioned right."""
    require_memory(8 * (RESTART + 4) * residual.size, "GMRES")
    basis = np.empty((RESTART + 1, residual.size))
    solution, scale = np.zeros(residual.shape), weights.ravel()
    left = scale * residual.ravel()
    history = [float(np.linalg.norm(left))]
    target = reduction * history[0]

    def preconditioned(vector: Array) -> Array:
        return inverse((vector / scale).reshape(residual.shape))

    while True:
        hessenberg, wanted = np.zeros((RESTART + 1, RESTART)), np.zeros(RESTART + 1)
        wanted[0] = np.linalg.norm(left)
        basis[0] = left / wanted[0]
        for step in range(1, RESTART + 1):
            new = scale * product(preconditioned(basis[step - 1])).ravel()
            # Classical Gram-Schmidt runs at the speed of BLAS, and twice is enough.
            for _ in range(2):
                overlaps = basis[:step] @ new
                hessenberg[:step, step - 1] += overlaps
                new -= overlaps @ basis[:step]
            hessenberg[step, step - 1] = length = np.linalg.norm(new)
            if not np.isfinite(length):
                raise UnsuitableError("the iteration overflowed")
            basis[step] = new / (length or 1)
            small = hessenberg[: step + 1, :step]
            mix = np.linalg.lstsq(small, wanted[: step + 1])[0]
            miss = wanted[: step + 1] - small @ mix
            history.append(float(np.linalg.norm(miss)))
            if history[-1] <= target:
                break
            _watch(history, target, patience)
        solution += preconditioned(mix @ basis[:step])
        if history[-1] <= target:
            return solution, len(history) - 1
        left = miss @ basis[: step + 1]
