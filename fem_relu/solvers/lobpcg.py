"""The lowest eigenpairs of a symmetric pencil, by locally optimal block conjugate gradients."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import SolveError
from fem_relu.expressions import ZERO, call
from fem_relu.memory import require_memory
from fem_relu.parallel import for_each
from fem_relu.solvers.blocks import gram, mix, whitening
from fem_relu.solvers.linear import LinearSolver
from fem_relu.solvers.settings import Settings, Statistics

MAX_ITERATIONS = 400
SLOW = 12
"""After this many iterations an approximate preconditioner gives way to rough solves."""


class Preconditioner:
    """An inverse of K - lowest M + gap M, made definite by dropping what is negative in K."""

    def __init__(
        self,
        stiffness: Operator,
        mass: Operator,
        free: Array,
        settings: Settings,
        lowest: float,
        gap: float,
    ) -> None:
        self.lowest, self.gap = lowest, gap
        own = {(term.region, term.pair): term for term in stiffness.terms}
        masses = {(term.region, term.pair): term for term in mass.terms}
        terms = []
        for key, term in (masses | own).items():
            coefficient = own[key].coefficient if key in own else ZERO
            weight = masses[key].coefficient if key in masses else ZERO
            if term.test == term.trial and not any(term.test.orders):
                coefficient = call("max", coefficient - lowest * weight, 0) if key in own else ZERO
            terms.append(replace(term, coefficient=coefficient + gap * weight))
        operator = Operator(mass.mesh, terms, mass.components)
        self.solver = LinearSolver(operator, free, settings)
        self.method, self.inverse = self.solver.prepared()

    def suits(self, lowest: float, gap: float) -> bool:
        return 0.05 < gap / self.gap < 20 and abs(lowest - self.lowest) < 20 * gap

    def __call__(self, residual: Array, thorough: bool) -> Array:
        if thorough and not self.method.exact:
            return self.solver.solve(residual, None, 0.05)[0]
        return self.inverse(residual)


def lobpcg(
    stiffness: Operator,
    mass: Operator,
    free: Array,
    start: Array,
    count: int,
    settings: Settings,
    progress: Callable[[int], None],
) -> tuple[Array, Array, Statistics]:
    """Improve the rows of `start` until the lowest `count` of them are eigenvectors.

    Each iteration minimises over the rows X, their last moves P and their preconditioned
    residuals W. A row is done when r . W, about the error of its eigenvalue, is small enough.
    """
    width, size = start.shape
    require_memory(8 * size * width * 10, "the eigenvectors")
    tolerance, held = settings.tolerance_for(mass.space.degree), np.flatnonzero(~free)
    # The vectors, and their products with K and M.
    block = np.empty((3, 3 * width, size))
    vectors, stiff, heavy = block

    def multiply(row: int) -> None:
        stiff[row], heavy[row] = stiffness @ vectors[row], mass @ vectors[row]
        block[1:, row, held] = 0

    def smooth(row: int) -> float:
        residual = (stiff[row] - values[row] * heavy[row]).reshape(mass.shape)
        scale = np.abs(residual).max() or 1.0
        moves[row] = scale * precondition(residual / scale, iteration > SLOW).ravel()
        return abs(float(residual.ravel() @ moves[row]))

    def on_rows(work: Callable[[int], object], rows: range | list[int], first: bool) -> list:
        # The first call builds what the others share.
        head = [work(row) for row in rows[: int(first)]]
        return head + for_each(work, rows[int(first) :])

    vectors[:width], used = start, width
    on_rows(multiply, range(width), True)
    precondition: Preconditioner = None  # type: ignore[assignment]
    errors, active = np.full(width, np.inf), np.arange(width)
    floor = 1e-9 * np.median(np.abs(stiffness.diagonal()[free]) / mass.diagonal()[free])
    for iteration in range(MAX_ITERATIONS):
        progress(iteration)
        values, weights = _rayleigh_ritz(block[:, :used], width, active)
        used = len(weights)
        mix(weights, vectors[: weights.shape[1]], vectors[:used])
        if iteration % 4 == 3:
            on_rows(multiply, range(used), False)
        else:
            for products in block[1:]:
                mix(weights, products[: weights.shape[1]], products[:used])
        reach = values[min(count, width - 1)] - values[0]
        lowest, gap = float(values[0]), float(max(0.05 * reach, floor))
        renew = precondition is None or not precondition.suits(lowest, gap)
        if renew:
            precondition = Preconditioner(stiffness, mass, free, settings, lowest, gap)
        moves = vectors[used : used + width]
        scales = np.abs(values).clip(gap, None)
        watched = list(range(width))
        if iteration > SLOW:
            errors[:] = [smooth(row) for row in watched]
        else:
            errors[:] = on_rows(smooth, watched, renew)
        shares = errors / scales
        if shares[:count].max() <= tolerance and iteration:
            method = f"lobpcg+{precondition.method.name}"
            statistics = Statistics(
                method, precondition.method.reason, iteration, float(shares[:count].max())
            )
            return values[:count], vectors[:count].copy(), statistics
        active = np.flatnonzero(shares > 0.1 * tolerance)
        moves[: len(active)] = moves[active]
        new = vectors[used : used + len(active)]
        new -= mix(gram(new, heavy[:used]), vectors[:used])
        on_rows(multiply, range(used, used + len(active)), False)
        used += len(active)
    raise SolveError(
        f"the eigenvalues did not converge in {MAX_ITERATIONS} iterations; their relative error "
        f"is about {shares[:count].max():.1e}"
    )


def _rayleigh_ritz(block: Array, width: int, active: Array) -> tuple[Array, Array]:
    """The lowest Ritz values, and weights for their vectors and for the `active` ones' moves."""
    vectors, stiff, heavy = block
    energies, masses = gram(vectors, stiff), gram(vectors, heavy)
    basis = whitening(masses)
    values, turned = np.linalg.eigh(basis.T @ (energies + energies.T) / 2 @ basis)
    weights = basis @ turned
    if len(values) < width:
        raise SolveError("the eigenvalues did not converge: the trial vectors became dependent")
    # The moves are the part of the old vectors that the new ones no longer span.
    left = weights[:, width:].T @ masses[:, active]
    moves = weights[:, width:] @ np.linalg.qr(left)[0] if left.size else weights[:, :0]
    return values[:width], np.hstack([weights[:, :width], moves]).T
