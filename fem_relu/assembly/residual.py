"""The value of a form at many states, with its quadrature and its formulas prepared once."""

from collections.abc import Sequence

import numpy as np

from fem_relu.arrays import Array
from fem_relu.assembly.forms import TRIAL
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.assembly.terms import Term, arguments, by_region, tested
from fem_relu.basis import Space
from fem_relu.basis.tensor import apply_each
from fem_relu.errors import NotFiniteError
from fem_relu.expressions import Points, Program, substitute, symbol
from fem_relu.parallel import in_parallel

NEARLY_ZERO = 1e-100


class Residual:
    """-F(t, u, u_t, ...; B_i) for every function, over terms that may hold the trial function."""

    def __init__(self, space: Space, terms: Sequence[Term], components: int) -> None:
        self.space, self.components = space, components
        self._regions = [_Integrals(space, group) for group in by_region(terms).values()]

    def __call__(self, state: Sequence[Array] = (), time: float | None = None) -> Array:
        unfolded = [[self.space.unfold(part) for part in rate] for rate in state]
        total = np.zeros((self.components, *self.space.unfolded_shape))
        for region in self._regions:
            region.subtract(unfolded, time, total)
        return np.stack([self.space.fold(part) for part in total]) if self.space.periodic else total


class _Integrals:
    """The terms over one region. Each derivative of u is a variable of their program."""

    def __init__(self, space: Space, terms: Sequence[Term]) -> None:
        self.terms = terms
        coefficients = [term.coefficient for term in terms]
        self.trials = {f"@{trial!r}": trial for trial in arguments(coefficients, TRIAL)}
        self._by_field: dict[tuple[int, int], list[str]] = {}
        for name, trial in self.trials.items():
            self._by_field.setdefault((trial.rate, trial.slot.component), []).append(name)
        variables = {trial: symbol(name) for name, trial in self.trials.items()}
        self.program = Program([substitute(own, variables) for own in coefficients])
        tiles = Quadrature.for_coefficients(space, terms[0].region, coefficients).tiles()
        self.tiles = [(tile, tile.points) for tile in tiles]

    def subtract(self, state: Sequence[Sequence[Array]], time: float | None, total: Array) -> None:
        def work(item: tuple[Quadrature, Points]) -> dict[int, Array]:
            tile, points = item
            return tested(self.terms, tile, self._values(points, self._sampled(state, tile), time))

        for (tile, _), blocks in zip(self.tiles, in_parallel(work, self.tiles), strict=True):
            for component, block in blocks.items():
                total[component][tile.window] -= block

    def _sampled(self, state: Sequence[Sequence[Array]], tile: Quadrature) -> dict[str, Array]:
        variables = {name: np.zeros(()) for name in self.trials}
        for (rate, component), names in self._by_field.items():
            if rate < len(state):
                orders = [self.trials[name].slot.orders for name in names]
                bases = [list(map(Rule.basis, tile.rules, own, strict=True)) for own in orders]
                samples = apply_each(bases, state[rate][component][tile.window])
                variables.update(zip(names, samples, strict=True))
        return variables

    def _values(
        self, points: Points, variables: dict[str, Array], time: float | None
    ) -> list[Array]:
        known = dict(points) if time is None else {**points, "t": np.float64(time)}
        try:
            return self.program.finite(Points(known | variables, points.sides))
        except NotFiniteError as error:
            # |grad u|^-a grad u has a limit where the gradient vanishes, but no value.
            beside = {name: own + NEARLY_ZERO for name, own in variables.items()}
            values = self.program(Points(known | beside, points.sides))
            if all((np.abs(own) < NEARLY_ZERO**-0.5).all() for own in values):
                return values
            raise NotFiniteError({name: error.point[name] for name in known}) from None
