"""Split terms whose coefficients separate into values along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass

from fem_relu.arrays import Array
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.assembly.terms import Term, by_region
from fem_relu.basis import Space
from fem_relu.expressions import ONE, Points, Program
from fem_relu.expressions.separation import separate


@dataclass(frozen=True)
class Factored:
    """One product of a term's coefficient: scale * values[0](x_0) * values[1](x_1) * ..."""

    term: Term
    scale: float
    rules: Sequence[Rule]
    values: list[Array]


def factorise(
    space: Space, terms: Sequence[Term], extra: int = 0, least: int = 0
) -> tuple[list[Factored], list[Term]]:
    """The products of the terms that separate, and the terms that do not."""
    factored, rest = [], []
    for region, group in by_region(terms).items():
        coefficients = list(dict.fromkeys(term.coefficient for term in group))
        quadrature = Quadrature.for_factors(space, region, coefficients, extra, least)
        sums = {c: separate(c, quadrature.samples) for c in coefficients}
        lines = [
            Points({rule.axis.name: rule.samples}, {rule.axis.name: rule.side})
            for rule in quadrature.rules
        ]
        for term in group:
            if (products := sums[term.coefficient]) is None:
                rest.append(term)
            for product in products or []:
                values = [
                    Program([product.factors.get(name, ONE)]).finite(line)[0]
                    for name, line in zip(space.names, lines, strict=True)
                ]
                factored.append(Factored(term, product.scale, quadrature.rules, values))
    return factored, rest
