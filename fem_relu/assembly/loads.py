"""Loads and plain integrals."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.factors import factorise
from fem_relu.assembly.forms import Measure, Slot, dx
from fem_relu.assembly.mesh import Mesh
from fem_relu.assembly.quadrature import Quadrature, Region, Rule
from fem_relu.assembly.terms import Term, by_region, tested
from fem_relu.basis import Space, Spline, apply
from fem_relu.basis.tensor import add_outers
from fem_relu.expressions import ONE, Expression, Operation, Program, walk
from fem_relu.parallel import in_parallel

# A source may be far narrower than a cell, or end inside one. Its total still comes out right
# with this many points: along each axis if it separates, and in all if it has a curved jump.
FACTOR_POINTS = 2**11
JUMP_POINTS = 2**18


def over_tiles[Outcome](
    space: Space,
    region: Region,
    coefficients: Sequence[Expression],
    work: Callable[[Quadrature, list[Array]], Outcome],
    extra: int = 0,
    grouped: bool = True,
    least: int = 0,
) -> Iterator[tuple[Quadrature, Outcome]]:
    """Call `work` with each tile and the coefficients' values on it, on all cores."""
    tiles = Quadrature.for_coefficients(space, region, coefficients, extra, grouped, least).tiles()
    program = Program(coefficients)
    return in_parallel(lambda tile: (tile, work(tile, program.finite(tile.points))), tiles)


def assemble_load(
    space: Space, terms: Sequence[Term], components: int = 1, extra: int = 0
) -> Array:
    """b[c, i] = sum of the integrals of coefficient * D^test B_i, with `extra` Gauss points."""
    factored, rest = factorise(space, terms, extra, FACTOR_POINTS * _are_data(terms))
    load = np.zeros((components, *space.shape))
    products: dict[tuple[int, Region], list[list[Array]]] = {}
    for own in factored:
        component, orders = own.term.test
        first, *others = map(Rule.load, own.rules, own.values, orders, strict=True)
        products.setdefault((component, own.term.region), []).append([own.scale * first, *others])
    for (component, _), vectors in products.items():
        add_outers(vectors, load[component])
    if not rest:
        return load
    unfolded = np.zeros((components, *space.unfolded_shape)) if space.periodic else load
    for region, group in by_region(rest).items():
        coefficients = [term.coefficient for term in group]
        least = JUMP_POINTS * (
            _are_data(group) and any(map(_switches_across_axes, walk(*coefficients)))
        )
        contract = partial(tested, group)
        for tile, blocks in over_tiles(space, region, coefficients, contract, extra, least=least):
            for component, block in blocks.items():
                unfolded[component][tile.window] += block
    return load + np.stack([space.fold(part) for part in unfolded]) if space.periodic else load


def basis_integrals(mesh: Mesh, measure: Measure = dx) -> Array:
    """The integral of each function."""
    slot = Slot(0, (0,) * mesh.space.dimension)
    terms = [Term(coefficient, region, slot) for region, coefficient in measure.pieces(mesh, ONE)]
    return assemble_load(mesh.space, terms)[0]


def _are_data(terms: Sequence[Term]) -> bool:
    """Whether the coefficients are given data, and not a residual that is assembled often."""
    return not any(isinstance(node, Spline) for node in walk(*(t.coefficient for t in terms)))


def _switches_across_axes(node: Expression) -> bool:
    return isinstance(node, Operation) and node.name in ("<", "<=") and len(node.names) > 1


def integrate(
    mesh: Mesh, integrands: Sequence[Expression], measure: Measure = dx, extra: int = 1
) -> list[float]:
    """Several integrals in one pass. One `extra` point makes the square of degree k + 1 exact."""

    def total(tile: Quadrature, values: list[Array]) -> list[float]:
        weights = [rule.sample_weights[None] for rule in tile.rules]
        return [apply(weights, own).item() for own in values]

    plain = measure.on is None and measure.at is None and mesh.domain.volume is ONE
    splines = [f for f in integrands if isinstance(f, Spline) and f.space is mesh.space]
    if (
        plain
        and mesh.kept is None
        and mesh.domain.formula(measure.where) is ONE
        and len(splines) == len(integrands)
    ):
        return [spline.integral() for spline in splines]
    totals = np.zeros(len(integrands))
    for pieces in zip(*(measure.pieces(mesh, integrand) for integrand in integrands), strict=True):
        coefficients = [coefficient for _, coefficient in pieces]
        for _, sums in over_tiles(mesh.space, pieces[0][0], coefficients, total, extra):
            totals += sums
    return totals.tolist()
