"""What every solver is told, and what it tells back."""

from collections.abc import Callable
from dataclasses import dataclass

from fem_relu.arrays import Array

type Inverse = Callable[[Array], Array]
"""An exact or approximate inverse on the free coefficients. It gives zero on the others."""


@dataclass(frozen=True)
class Settings:
    method: str = "auto"
    tolerance: float | None = None

    def tolerance_for(self, degree: int) -> float:
        """By default, far below the error that a grid of this degree can reach."""
        return self.tolerance or (1e-9 if degree == 1 else 1e-12)


@dataclass(frozen=True)
class Statistics:
    method: str
    reason: str
    iterations: int
    residual: float
    """|D^-1/2 r| over its value at the start, with D the operator's diagonal."""


class UnsuitableError(Exception):
    """A method cannot solve this system, though another may. The message says why."""
