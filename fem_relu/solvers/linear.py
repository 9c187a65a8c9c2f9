"""Solve A u = b on the free coefficients, and check the answer against the true residual."""

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError, SolveError, TooLargeError
from fem_relu.parallel import in_pieces, serial_blas
from fem_relu.solvers.inverses.choice import Chooser, Method
from fem_relu.solvers.krylov import IndefiniteError, conjugate_gradients, dot, gmres
from fem_relu.solvers.settings import Inverse, Settings, Statistics, UnsuitableError

EPSILON = float(np.finfo(float).eps)
MAX_PASSES = 30


class LinearSolver:
    """A solver that is set up once, on first use, and then solves for any number of loads.

    If the operator is singular, `pins` marks one coefficient for each null mode, and the loads
    must be consistent. When a method fails, the next that `auto` offers takes over for good.
    """

    def __init__(
        self,
        operator: Operator,
        free: Array,
        settings: Settings | None = None,
        pins: Array | None = None,
    ) -> None:
        self.operator, self.free, self.settings = operator, free, settings or Settings()
        self.tolerance = self.settings.tolerance_for(operator.space.degree)
        self._not_free = np.flatnonzero(~free)
        self._roots = operator.diagonal()
        lowest = np.min(in_pieces(_take_roots, self._roots, np.ascontiguousarray(free)))
        self._is_definite = operator.is_symmetric and lowest > 0
        largest = self._roots.max()
        if largest and not 1e-70 < largest < 1e70:
            raise InputError(
                "equation: in these units the matrix entries fall outside 1e-140 to 1e140, "
                "where their products overflow; choose other units"
            )
        if not self._roots.min():
            self._roots[self._roots == 0] = largest or 1
        regular = free if pins is None else free & ~pins
        self._methods = Chooser(operator, free, regular, self._roots).methods(self.settings.method)
        self.share_of_rounding = 0.0
        """That of the latest solution."""
        self._current: tuple[Method, Inverse] | None = None
        self._failures: list[tuple[Method, Exception]] = []

    def product(self, vector: Array) -> Array:
        """A x on the free coefficients, and zero on the others."""
        return self._restricted(self.operator @ vector)

    def _restricted(self, vector: Array) -> Array:
        vector.reshape(-1, copy=False)[self._not_free] = 0
        return vector

    def norm(self, residual: Array) -> float:
        """|D^-1/2 r|, which does not depend on units, and never exceeds the error's energy much."""
        return _length(residual, self._roots, np.divide)

    def prepared(self) -> tuple[Method, Inverse]:
        """The current method with its inverse, which can also serve as a preconditioner."""
        while self._current is None:
            method = next(self._methods, None)
            if method is None:
                raise self._final_error()
            try:
                self._current = method, method.prepare()
            except (UnsuitableError, TooLargeError) as error:
                self._failures.append((method, error))
        return self._current

    def _final_error(self) -> Exception:
        errors = [error for _, error in self._failures]
        if all(isinstance(error, TooLargeError) for error in errors):
            return errors[0]
        if self.settings.method == "relu-qp":
            return InputError(
                "solver.method: on this grid the ReLU system is too ill-conditioned for 'relu-qp' "
                f"({errors[0]}); use 'qp', which solves the same program in B-splines"
            )
        causes = "; ".join(f"{method.name}: {error}" for method, error in self._failures)
        return SolveError(f"the linear solver did not converge ({causes})")

    def solve(
        self, load: Array, start: Array | None = None, tolerance: float | None = None
    ) -> tuple[Array, Statistics]:
        """The solution, from a `start` that holds the held values and a guess at the others."""
        if not self.free.any():
            solution = np.zeros(load.shape) if start is None else start.copy()
            return solution, Statistics("none", "every coefficient is held", 0, 0.0)
        while True:
            method, inverse = self.prepared()
            try:
                with serial_blas():
                    return self._refined(method, inverse, load, start, tolerance or self.tolerance)
            except (UnsuitableError, TooLargeError) as error:
                self._failures.append((method, error))
                self._current = None

    def _refined(
        self, method: Method, inverse: Inverse, load: Array, start: Array | None, tolerance: float
    ) -> tuple[Array, Statistics]:
        """Correct the solution until its true residual meets the tolerance or is all rounding.

        The tolerance is relative to the first residual or, if smaller, to the solution's energy.
        The energy counts where a held value meets a very good conductor: there the first residual
        is huge, and says nothing of the poor conductor that sets the flux.
        """
        solution = start if start is not None and start.any() else None
        residual = self._restricted(
            load.copy() if solution is None else load - self.operator @ solution
        )
        first = size = self.norm(residual)
        if not np.isfinite(first):
            raise SolveError("the load is so large that the residual overflows")
        name, iterations, target = method.name, 0, tolerance * first
        self.share_of_rounding = 0.0
        for _ in range(MAX_PASSES):
            if size == 0:
                break
            if method.exact:
                correction, steps = inverse(residual), 1
            else:
                reduction = max(0.25 * target / size, 1e-14)
                correction, steps, krylov = self._iterate(method, inverse, residual, reduction)
                name = f"{krylov}+{method.name}"
            iterations += steps
            if not EPSILON * _length(correction, self._roots, np.multiply) < 1e-2 * first:
                raise UnsuitableError("the matrix is singular to working precision")
            solution = (
                correction if solution is None else np.add(correction, solution, out=correction)
            )
            del residual
            image = self.operator @ solution
            energy = abs(dot(solution, image)) ** 0.5
            residual = self._restricted(np.subtract(load, image, out=image))
            previous, size = size, self.norm(residual)
            gross = _length(solution, self._roots, np.multiply)
            self.share_of_rounding = share_of_rounding(gross**2, energy**2)
            rounding = 8 * EPSILON * gross
            target = max(tolerance * min(first, energy), rounding)
            stalled = not size < previous / 2
            if size <= target or (stalled and size <= max(100 * rounding, tolerance * first)):
                break
            if stalled:
                raise UnsuitableError(f"the residual stalled at {size / first:.1e}")
        else:
            raise UnsuitableError(f"the residual was still {size / first:.1e}")
        reason = method.reason
        if self._failures:
            failed, error = self._failures[-1]
            reason = f"{failed.name} gave up ({error})"
        if solution is None or solution is start:
            solution = np.zeros(load.shape) if start is None else start.copy()
        return solution, Statistics(name, reason, iterations, size / (first or 1))

    def _iterate(
        self, method: Method, inverse: Inverse, residual: Array, reduction: float
    ) -> tuple[Array, int, str]:
        problem = (self.product, inverse, residual, reduction, method.patience)
        if self._is_definite:
            try:
                return *conjugate_gradients(*problem), "cg"
            except IndefiniteError:
                self._is_definite = False
        return *gmres(*problem, 1 / self._roots), "gmres"


def share_of_rounding(gross: float, energy: float) -> float:
    """About how far the rounding in A moves the energy u.A u, as a share of it; gross is u.D u.

    A stored row sums to a rounding error and not to zero. That is a leak, which is felt beside a
    good conductor, along a slender body, and on a very fine axis.
    """
    return 0.1 * EPSILON * gross / (abs(energy) or np.inf)


def _take_roots(diagonal: Array, free: Array) -> float:
    """Overwrite entries with the roots of their sizes, and return the lowest that is free."""
    lowest = diagonal.min()
    lowest = lowest if lowest > 0 else diagonal.min(where=free, initial=1)
    np.sqrt(np.abs(diagonal, out=diagonal), out=diagonal)
    return lowest


def _length(vector: Array, scale: Array, combine: np.ufunc) -> float:
    """The Euclidean norm of a scaled vector."""

    def square(piece: Array, scales: Array) -> float:
        scaled = combine(piece, scales)
        return scaled @ scaled

    return float(sum(in_pieces(square, np.ascontiguousarray(vector), scale)) ** 0.5)
