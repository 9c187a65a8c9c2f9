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
GUARDS = 2
"""Random vectors that join the block, so that a mode which the start lacks is still found."""
REFRESH = 4
"""How often the products are taken anew, so that their rounding cannot pile up."""
SLOW = 12
"""After this many iterations an approximate preconditioner gives way to rough solves."""


class Preconditioner:
    """An inverse of K - lowest M + gap M, made definite by dropping what is negative in K."""

    def __init__(
        self, stiffness: Operator, mass: Operator, free: Array, settings: Settings
    ) -> None:
        self.stiffness, self.mass, self.free, self.settings = stiffness, mass, free, settings
        self._lowest, self._gap = 0.0, np.inf
        self._random = np.random.default_rng(0)

    def fit(self, lowest: float, gap: float) -> None:
        """Prepare for these estimates, unless those before were near enough."""
        if 0.05 < gap / self._gap < 20 and abs(lowest - self._lowest) < 20 * gap:
            return
        self._lowest, self._gap = lowest, gap
        own = {(term.region, term.pair): term for term in self.stiffness.terms}
        masses = {(term.region, term.pair): term for term in self.mass.terms}
        terms = []
        for key, term in (masses | own).items():
            coefficient = own[key].coefficient if key in own else ZERO
            weight = masses[key].coefficient if key in masses else ZERO
            if key in own and term.test == term.trial and not any(term.test.orders):
                coefficient = call("max", coefficient - lowest * weight, 0)
            terms.append(replace(term, coefficient=coefficient + gap * weight))
        operator = Operator(self.mass.mesh, terms, self.mass.components)
        self._solver = LinearSolver(operator, self.free, self.settings)
        self.method, self._inverse = self._solver.prepared()

    def __call__(self, residual: Array, thorough: bool = False) -> Array:
        scale = max(residual.max(), -residual.min()) or 1.0
        load = (residual / scale).reshape(self.mass.shape)
        if thorough and not self.method.exact:
            return scale * self._solver.solve(load, None, 0.05)[0].ravel()
        return scale * self._inverse(load).ravel()

    def random(self, count: int) -> Array:
        """Rows that are random, but rich in low modes."""
        noise = self._random.normal(size=(count, self.mass.size)) * self.free.ravel()
        rows = np.stack([self((self.mass @ row) * self.free.ravel()) for row in noise])
        return rows / np.abs(rows).max(axis=1, keepdims=True)


def lobpcg(
    precondition: Preconditioner, start: Array, count: int, progress: Callable[[int], None]
) -> tuple[Array, Array, Statistics]:
    """Improve the rows of `start` until the lowest `count` of them are eigenvectors.

    Each iteration minimises over the rows X, their last moves P and their preconditioned
    residuals W. A row is done when r . W, about the error of its eigenvalue, is small enough.
    """
    stiffness, mass, free = precondition.stiffness, precondition.mass, precondition.free
    (width, size), held = start.shape, np.flatnonzero(~free)
    require_memory(8 * size * width * 10, "the eigenvectors")
    tolerance = precondition.settings.tolerance_for(mass.space.degree)
    # The vectors, and their products with K and M.
    block = np.empty((3, 3 * (width + GUARDS), size))
    vectors, stiff, heavy = block

    def multiply(row: int) -> None:
        stiff[row], heavy[row] = stiffness @ vectors[row], mass @ vectors[row]
        block[1:, row, held] = 0

    def smooth(row: int) -> float:
        residual = stiff[row] - values[row] * heavy[row]
        vectors[used + row] = precondition(residual, iteration > SLOW)
        return abs(float(residual @ vectors[used + row]))

    vectors[:width], used, active, first = start, width, np.arange(0), 0
    _on_rows(multiply, range(width))
    floor = 1e-9 * np.median(np.abs(stiffness.diagonal()[free]) / mass.diagonal()[free])
    for iteration in range(MAX_ITERATIONS):
        progress(iteration)
        values, weights = _rayleigh_ritz(block[:, :used], width, active)
        used = len(weights)
        for rows in block[: 1 if iteration % REFRESH == REFRESH - 1 else 3]:
            mix(weights, rows[: weights.shape[1]], rows[:used])
        if iteration % REFRESH == REFRESH - 1:
            _on_rows(multiply, range(used))
        reach = values[count] - values[first]
        precondition.fit(float(values[first]), gap := float(max(0.05 * reach, floor)))
        scales = np.abs(values).clip(gap, max(reach, gap))
        scales[:first] = np.abs(values[:first])
        shares = np.array(_on_rows(smooth, range(count), iteration <= SLOW)) / scales[:count]
        # A preconditioner for the mode of a deep well suits no other, so move on once it is done.
        is_deep = (shares <= tolerance) & (values[:count] < -0.5 * reach - floor)
        passed = int(np.cumprod(is_deep[first:-1]).sum())
        first += passed
        if shares.max() <= tolerance and iteration and not passed:
            method = precondition.method
            found = Statistics(f"lobpcg+{method.name}", method.reason, iteration, shares.max())
            return values[:count], vectors[:count].copy(), found
        _on_rows(smooth, range(count, width), iteration <= SLOW)
        active = np.append(np.flatnonzero(shares > 0.1 * tolerance), np.arange(count, width))
        if len(active) < width:
            vectors[used : used + len(active)] = vectors[used + active]
        new = vectors[used : used + len(active) + GUARDS * (not iteration)]
        if not iteration:
            new[-GUARDS:], width = precondition.random(GUARDS), width + GUARDS
        new -= mix(gram(new, heavy[:used]), vectors[:used])
        _on_rows(multiply, range(used, used + len(new)))
        used += len(new)
    raise SolveError(
        f"the eigenvalues did not converge in {MAX_ITERATIONS} iterations; their relative error "
        f"is about {shares.max():.1e}"
    )


def _on_rows[Outcome](
    work: Callable[[int], Outcome], rows: range, threaded: bool = True
) -> list[Outcome]:
    """Work on each row. The first goes alone, because it builds what the others share."""
    alone = 1 if threaded else len(rows)
    return [*map(work, rows[:alone]), *for_each(work, rows[alone:])]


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
