"""What factors cost beside iterations, counted from sizes so that every machine chooses alike."""

from dataclasses import dataclass

from fem_relu.assembly.operator import Operator
from fem_relu.solvers.inverses.direct import bandwidth, sparse_fill

MOST_FILL = 1e7
"""Several sets of factors may be kept at once, one for each length of step."""


@dataclass(frozen=True)
class Prices:
    """The direct `method` that suits best. Prices are in preconditioned iterations."""

    method: str
    factoring: float
    solving: float

    @classmethod
    def of(cls, operator: Operator) -> Prices:
        space, size, width = operator.space, operator.size, bandwidth(operator)
        entries = size * operator.components * (2 * space.degree + 1) ** space.dimension
        band, fill = size * width, sparse_fill(operator)
        # Rough nanoseconds on one core.
        iteration = 2e5 + 30 * size + 0.7 * entries * (not operator.is_factored)
        offers = [
            cls(name, (20 * entries + factoring) / iteration, solving / iteration)
            for name, stored, factoring, solving in [
                ("banded", band, band * (10 + width / 25), 1.2 * band),
                ("sparse", fill, fill * (50 + width / 10), 2 * fill),
            ]
            if stored <= MOST_FILL
        ]
        never = cls("sparse", float("inf"), float("inf"))
        return min(offers, key=lambda own: own.total(20), default=never)

    def total(self, solves: int) -> float:
        return self.factoring + solves * self.solving
