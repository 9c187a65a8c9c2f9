"""Split terms whose coefficients separate into values along each axis."""

from collections.abc import Sequence
from dataclasses import dataclass

from fem_relu.arrays import Array
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.assembly.terms import Term, by_region
from fem_relu.basis import Space
from fem_relu.expressions import ONE, Expression, Points, Program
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
        rest += [term for term in group if sums[term.coefficient] is None]
        products = [(term, own) for term in group for own in sums[term.coefficient] or []]
        columns = [
            _sampled(rule, [own.factors.get(rule.axis.name, ONE) for _, own in products])
            for rule in quadrature.rules
        ]
        for (term, product), *values in zip(products, *columns, strict=True):
            factored.append(Factored(term, product.scale, quadrature.rules, values))
    return factored, rest


def _sampled(rule: Rule, factors: Sequence[Expression]) -> list[Array]:
    """The factors at a rule's samples. Equal factors give the same array."""
    name = rule.axis.name
    return Program(factors).finite(Points({name: rule.samples}, {name: rule.side}))
