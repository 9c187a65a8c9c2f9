"""Solve on the free coefficients with PETSc's Krylov methods, and check the true residual."""

from typing import Self

import numpy as np
from petsc4py import PETSc

from fem_relu.arrays import Array
from fem_relu.distributed.matrix import SharedOperator
from fem_relu.distributed.methods import attempts, by_default, explained
from fem_relu.errors import InputError, SolveError
from fem_relu.solvers.linear import EPSILON, MAX_PASSES, share_of_rounding
from fem_relu.solvers.settings import Settings, Statistics, UnsuitableError

FAILURES = {
    code: name
    for name, code in vars(PETSc.KSP.ConvergedReason).items()
    if name.startswith("DIVERGED_")
}


class Solver:
    """A u = b on the `free` functions, for whole arrays. When a method fails, the next takes over.

    As a context, it gives PETSc's memory back at the end.
    """

    def __init__(self, operator: SharedOperator, free: Array, settings: Settings) -> None:
        self.operator, self.free, self.functions = operator, free, operator.functions
        self.team, self._mine = self.functions.team, free & self.functions.owned
        tolerance = settings.tolerance_for(self.functions.block.space.degree)
        with explained():
            self.tolerance = PETSc.Options().getReal("ksp_rtol", tolerance)
        roots = np.sqrt(np.abs(operator.diagonal()))
        if (largest := self.team.max(roots.max())) and not 1e-70 < largest < 1e70:
            raise InputError("equation: the matrix entries are too large or small in these units")
        self._roots = np.where(roots > 0, roots, largest or 1)
        self._attempts = attempts(operator)
        self._attempt = next(self._attempts)
        self._krylov: PETSc.KSP | None = None
        self._failures: list[str] = []
        self.share_of_rounding = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        # Releasing is collective, and an error may be this rank's alone.
        if kind is None:
            self._release()

    def _release(self) -> None:
        if self._krylov is not None:
            matrix = self._krylov.getOperators()[0]
            self._krylov.destroy()
            matrix.destroy()
        self._krylov = None

    def _prepared(self) -> PETSc.KSP:
        if self._krylov is None:
            matrix = self.operator.to_petsc(self.free)
            self._krylov = PETSc.KSP().create()
            self._krylov.setOperators(matrix)
            self._krylov.setFromOptions()
            matrix.destroy()
        return self._krylov

    def solve(
        self, load: Array, start: Array | None = None, tolerance: float | None = None
    ) -> tuple[Array, Statistics]:
        """The solution, from a `start` that has the held values and a guess at the others."""
        start = np.zeros(load.shape) if start is None else start
        if not self.team.any(self.free.any()):
            return start, Statistics("none", "every coefficient is held", 0, 0.0)
        while True:
            reason, options = self._attempt
            with explained(), by_default(options):
                krylov = self._prepared()
                name = f"petsc {krylov.getType()}+{krylov.getPC().getType()}"
                try:
                    solution, steps, residual = self._refined(
                        load, start, tolerance or self.tolerance
                    )
                    why = self._failures[-1] if self._failures else reason
                    return solution, Statistics(name, why, steps, residual)
                except UnsuitableError as error:
                    self._failures.append(f"{name} gave up ({error})")
            self._release()
            if (attempt := next(self._attempts, None)) is None:
                raise SolveError(f"the linear solver did not converge: {'; '.join(self._failures)}")
            self._attempt = attempt

    def _length(self, vector: Array) -> float:
        return self.functions.dot(vector, vector) ** 0.5

    def _refined(self, load: Array, start: Array, tolerance: float) -> tuple[Array, int, float]:
        """Correct the solution until it passes the serial solver's test.

        That is |D^-1/2 r|, relative to its first value or, if smaller, to the solution's energy.
        PETSc's own test is in the preconditioner's norm, and on a residual that drifts.
        """
        solution, steps, previous, first = start.copy(), 0, np.inf, 0.0
        for turn in range(MAX_PASSES):
            image = self.operator @ solution
            residual = np.where(self.free, load - image, 0)
            size = self._length(residual / self._roots)
            if not np.isfinite(size):
                raise SolveError("the load is so large that the residual overflows")
            first = first or size
            energy = abs(self.functions.dot(solution, image)) ** 0.5 if turn else first
            gross = self._length(solution * self._roots) if turn else 0
            rounding = 8 * EPSILON * gross
            self.share_of_rounding = share_of_rounding(gross**2, energy**2)
            target = max(tolerance * min(first, energy), rounding)
            stalled = not size < previous / 2
            if size <= target or (stalled and size <= max(100 * rounding, tolerance * first)):
                return solution, steps, size / (first or 1)
            if stalled:
                break
            correction, more = self._correction(residual, np.clip(0.3 * target / size, 1e-10, 0.1))
            if not EPSILON * self._length(correction * self._roots) < 1e-2 * first:
                raise UnsuitableError("the matrix is singular to working precision")
            solution, steps, previous = solution + correction, steps + more, size
        raise UnsuitableError(f"the residual stalled at {size / first:.1e}")

    def _correction(self, residual: Array, reduction: float) -> tuple[Array, int]:
        krylov, known = self._prepared(), residual[self._mine]
        self.team.check()
        unknown, right = krylov.getOperators()[0].createVecs()
        right.array[:] = known
        krylov.setTolerances(rtol=reduction, atol=0)
        krylov.solve(right, unknown)
        steps = krylov.getIterationNumber()
        if (code := krylov.getConvergedReason()) < 0:
            raise UnsuitableError(f"{FAILURES[code]} after {steps} iterations")
        correction = np.zeros(residual.shape)
        correction[self._mine] = unknown.array
        right.destroy()
        unknown.destroy()
        return self.functions.sum(correction), steps
