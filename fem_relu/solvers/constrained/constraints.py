"""Linear constraints on coefficients, and the forces with which they hold a solution."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from fem_relu.arrays import Array, Sparse
from fem_relu.errors import InputError


class Origin(NamedTuple):
    """What to call the lower (`side` -1) or upper (+1) bounds of the `marked` coefficients."""

    name: str
    side: int
    marked: Array


@dataclass(frozen=True, eq=False)
class Constraints:
    """lower <= c <= upper and row_lower <= rows @ c.ravel() <= row_upper, for coefficients c.

    An infinite limit is none, and two equal limits make an equality. Bounds on coefficients that
    the boundary holds are ignored.

    >>> floor = Constraints.none((1, 3)).with_bounds(lower=0)
    >>> floor.with_rows([[1, 1, 1]], value=2).row_upper
    array([2.])
    """

    lower: Array
    upper: Array
    rows: Sparse
    row_lower: Array
    row_upper: Array
    row_names: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()

    @classmethod
    def none(cls, shape: tuple[int, ...]) -> Constraints:
        """No constraint yet on coefficients of a system's `shape`."""
        lower, upper = np.broadcast_to(-np.inf, shape), np.broadcast_to(np.inf, shape)
        return cls(lower, upper, scipy.sparse.csr_array((0, lower.size)), np.empty(0), np.empty(0))

    def with_bounds(
        self,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        value: ArrayLike | None = None,
        name: str = "bounds",
    ) -> Constraints:
        """These constraints, and limits on each coefficient, as arrays that broadcast."""
        low, high = _limits(name, self.lower.shape, lower, upper, value)
        origins = [Origin(name, -1, low > -np.inf), Origin(name, 1, high < np.inf)]
        return replace(
            self,
            lower=np.maximum(self.lower, low),
            upper=np.minimum(self.upper, high),
            origins=(*self.origins, *(origin for origin in origins if origin.marked.any())),
        )

    def with_rows(
        self,
        matrix: Any,
        lower: ArrayLike | None = None,
        upper: ArrayLike | None = None,
        value: ArrayLike | None = None,
        name: str = "rows",
    ) -> Constraints:
        """These constraints, and limits on `matrix @ c.ravel()`, for a sparse or dense matrix."""
        try:
            matrix = matrix if scipy.sparse.issparse(matrix) else np.atleast_2d(matrix)
            rows = scipy.sparse.csr_array(matrix, dtype=float)
        except TypeError, ValueError:
            raise InputError(f"{name}: needs a matrix of numbers, sparse or dense") from None
        if rows.ndim != 2 or rows.shape[1] != self.lower.size:
            raise InputError(
                f"{name}: needs a column for each of the {self.lower.size} coefficients, of shape "
                f"{self.lower.shape}, but the matrix has shape {rows.shape}"
            )
        if not np.isfinite(rows.data).all():
            raise InputError(f"{name}: the matrix has an entry that is not a finite number")
        low, high = _limits(name, rows.shape[:1], lower, upper, value)
        return replace(
            self,
            rows=scipy.sparse.vstack([self.rows, rows], format="csr"),
            row_lower=np.append(self.row_lower, low),
            row_upper=np.append(self.row_upper, high),
            row_names=self.row_names + (name,) * len(low),
        )

    def relative_to(self, coefficients: Array) -> Constraints:
        """The same constraints on a step away from `coefficients`."""
        reached = self.rows @ coefficients.ravel()
        return replace(
            self,
            lower=self.lower - coefficients,
            upper=self.upper - coefficients,
            row_lower=self.row_lower - reached,
            row_upper=self.row_upper - reached,
        )


def _limits(name: str, shape: tuple[int, ...], lower: Any, upper: Any, value: Any) -> list[Array]:
    if (value is None) == (lower is None and upper is None):
        raise InputError(f"{name}: needs either a value, or a lower or upper limit")
    given = [(lower, -np.inf), (upper, np.inf)] if value is None else [(value, 0)] * 2
    try:
        low, high = (
            np.broadcast_to(np.asarray(none if limit is None else limit, float), shape)
            for limit, none in given
        )
    except TypeError, ValueError:
        raise InputError(f"{name}: a limit must be a number or an array of shape {shape}") from None
    if not ((low < np.inf) & (high > -np.inf)).all():
        raise InputError(f"{name}: a limit is not a finite number")
    if (low > high).any():
        raise InputError(f"{name}: the lower limit lies above the upper one")
    return [low, high]


@dataclass(frozen=True, eq=False)
class Forces:
    """What the constraints add to the load: A c = load + total, on the free coefficients."""

    bounds: Array
    """The part due to the bounds: positive at a lower one, and zero off the contact set."""
    multipliers: Array
    """The force of each row: the rate at which the least energy grows with the row's limit."""
    total: Array
    """bounds + rows^T multipliers. Take it from F(u; B_i) to leave the boundary's reactions."""
    residuals: dict[str, float]
    """How far stationarity, feasibility and complementarity are from exact, in relative terms."""
    misfits: Array
    """Each coefficient's share of the first two of those."""
