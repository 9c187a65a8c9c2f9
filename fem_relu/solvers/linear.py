"""Solve A u = b on the free coefficients, and check the answer against the true residual."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from math import prod

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.kronecker import KroneckerSum
from fem_relu.assembly.operator import Operator
from fem_relu.basis import along, apply
from fem_relu.errors import InputError, SolveError, TooLargeError
from fem_relu.parallel import serial_blas
from fem_relu.solvers.inverses.choice import Chooser, Method
from fem_relu.solvers.inverses.diagonal import RANGE
from fem_relu.solvers.inverses.probes import Probes
from fem_relu.solvers.inverses.tensor_krylov import tensor_krylov_solution
from fem_relu.solvers.krylov import IndefiniteError, conjugate_gradients, dot, gmres
from fem_relu.solvers.settings import Inverse, Settings, Statistics, UnsuitableError

EPSILON = float(np.finfo(float).eps)
NOISE = 8 * EPSILON
MAX_PASSES = 30
LARGE = 2**15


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
        self._chooser = Chooser(operator, free, free if pins is None else free & ~pins)
        self._diagonal = self._chooser.diagonal
        self._methods = self._chooser.methods(self.settings.method)
        self._is_definite = operator.is_symmetric
        self._is_fresh = True
        self.share_of_rounding = 0.0
        """That of the latest solution."""
        self._current: tuple[Method, Inverse] | None = None
        self._failures: list[tuple[Method, Exception]] = []

    def product(self, vector: Array) -> Array:
        """A x on the free coefficients, and zero on the others."""
        return self._restricted(self.operator @ vector)

    @cached_property
    def _not_free(self) -> Array:
        return np.flatnonzero(~self.free)

    def _restricted(self, vector: Array) -> Array:
        vector.reshape(-1, copy=False)[self._not_free] = 0
        return vector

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
        start = start if start is not None and start.any() else None
        tolerance = tolerance or self.tolerance
        while True:
            try:
                with serial_blas():
                    found = self._in_one_step(load, start, tolerance)
                    return found or self._refined(load, start, tolerance)
            except (UnsuitableError, TooLargeError) as error:
                self._failures.append((self.prepared()[0], error))
                self._current = self._probes = None

    @cached_property
    def _probes(self) -> Probes | None:
        """The quick check, for a large operator that transforms invert exactly."""
        if self.operator.size < LARGE or self.settings.method not in (
            "auto",
            "fast-diagonalisation",
        ):
            return None
        if (model := self._chooser.separable_model) is None:
            return None
        (part,) = self.operator.blocks[0, 0]
        assert isinstance(part, KroneckerSum)
        largest = max(prod(np.abs(line).max() for line in own) for own in part.diagonals)
        return Probes(part, model.window) if RANGE**-1 < largest < RANGE else None

    def _in_one_step(
        self, load: Array, start: Array | None, tolerance: float
    ) -> tuple[Array, Statistics] | None:
        """The solution of a separable problem, if the probes find it good without refinement."""
        if (probes := self._probes) is None:
            return None
        image = None if start is None else self.operator @ start
        residual = load if image is None else load - image
        mixed = probes.of(residual[0], 1)
        mixes = along(probes.matrices[0], mixed, 0)
        if not 0 < (first := float(np.linalg.norm(mixes))) < np.inf:
            return None
        for name, reason, core, factors in self._single_steps(probes, residual, mixed, tolerance):
            size = float(np.linalg.norm(mixes - probes.of_product(core, factors)))
            solution = apply(factors, core)[None]
            energy = dot(solution, residual)
            if start is not None and image is not None:
                energy += 2 * dot(solution, image) + dot(start, image)
                solution += start
                core, factors = solution[0], ()
            gross = abs(probes.operator.diagonal_energy(core, factors))
            target = _target(tolerance, first, abs(energy) ** 0.5, gross**0.5)
            if size <= target and _is_regular(gross**0.5, first):
                self.share_of_rounding = share_of_rounding(gross, energy)
                return solution, Statistics(name, reason, 1, size / first)
        self._probes = None
        return None

    def _single_steps(
        self, probes: Probes, residual: Array, mixed: Array, tolerance: float
    ) -> Iterator[tuple[str, str, Array, Sequence[Array]]]:
        """Corrections to try. A first load of low rank may spare the set-up of the transforms."""
        model, is_first, self._is_fresh = self._chooser.separable_model, self._is_fresh, False
        is_open = is_first and self._current is None and self.settings.method == "auto"
        if model is not None and is_open and self.operator.is_symmetric:
            with suppress(UnsuitableError):
                found = tensor_krylov_solution(
                    model.pencils, probes, residual[0], mixed, tolerance / 8
                )
                yield "tensor-krylov", "the operator and the load separate by axis", *found
        method, inverse = self.prepared()
        if method.exact:
            yield method.name, method.reason, inverse(residual)[0], ()

    def _refined(
        self, load: Array, start: Array | None, tolerance: float
    ) -> tuple[Array, Statistics]:
        """Correct the solution until its true residual meets the tolerance or is all rounding."""
        diagonal, solution = self._diagonal, start
        residual = self._restricted(
            load.copy() if solution is None else load - self.operator @ solution
        )
        first = size = diagonal.of_load(residual)
        if not np.isfinite(first):
            raise SolveError("the load is so large that the residual overflows")
        method, inverse = self.prepared()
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
            if not _is_regular(diagonal.of_solution(correction), first):
                raise UnsuitableError("the matrix is singular to working precision")
            solution = (
                correction if solution is None else np.add(correction, solution, out=correction)
            )
            del residual
            image = self.operator @ solution
            energy = abs(dot(solution, image)) ** 0.5
            residual = self._restricted(np.subtract(load, image, out=image))
            previous, size = size, diagonal.of_load(residual)
            gross = diagonal.of_solution(solution)
            self.share_of_rounding = share_of_rounding(gross**2, energy**2)
            target = _target(tolerance, first, energy, gross)
            stalled = not size < previous / 2
            if size <= target or (stalled and size <= max(100 * NOISE * gross, tolerance * first)):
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
        if self._is_definite and self._diagonal.is_positive:
            try:
                return *conjugate_gradients(*problem), "cg"
            except IndefiniteError:
                self._is_definite = False
        return *gmres(*problem, 1 / self._diagonal.roots), "gmres"


def share_of_rounding(gross: float, energy: float) -> float:
    """About how far the rounding in A moves the energy u.A u, as a share of it; gross is u.D u.

    A stored row sums to a rounding error and not to zero. That is a leak, which is felt beside a
    good conductor, along a slender body, and on a very fine axis.
    """
    return 0.1 * EPSILON * gross / (abs(energy) or np.inf)


def _target(tolerance: float, first: float, energy: float, gross: float) -> float:
    """The residual to reach: relative to the first or, if smaller, to the solution's energy.

    The energy counts where a held value meets a very good conductor: there the first residual is
    huge, and says nothing of the poor conductor that sets the flux.
    """
    return max(tolerance * min(first, energy), NOISE * gross)


def _is_regular(gross: float, first: float) -> bool:
    """Whether the rounding in a correction's product is still small beside the load."""
    return EPSILON * gross < 1e-2 * first
