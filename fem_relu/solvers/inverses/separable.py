"""The separable operator nearest to a given one: sum_a M_1 x ... x L_a x ... x M_d.

Its coefficients come from a fit to the logarithms of the operator's, which is exact when the
operator has this form itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from operator import add

import numpy as np

from fem_relu.arrays import Array, Sparse
from fem_relu.assembly.operator import Operator
from fem_relu.assembly.quadrature import Quadrature, Rule
from fem_relu.assembly.terms import Term
from fem_relu.basis.tensor import apply, outer
from fem_relu.expressions import Program
from fem_relu.solvers.inverses.direct import to_bands

LINES = 16
"""About how many lines along each axis the coefficients are read on."""
FLAT = 1e-12
COLLOCATED_DEGREE, COLLOCATED_SIZE = 4, 300


@dataclass
class Pencil:
    """The matrices L and M of one axis, on the functions in `span`."""

    rule: Rule
    span: slice
    weight: Array
    """The coefficient of M at the rule's points, or one number for them all."""
    volume: dict[tuple[int, int], Array] = field(default_factory=dict)
    """The coefficients of L, by test and trial order."""
    faces: list[Sparse] = field(default_factory=list)

    @property
    def size(self) -> int:
        return self.span.stop - self.span.start

    @cached_property
    def whole(self) -> tuple[Sparse, Sparse]:
        """L and M on every function of the axis."""
        mass = self.rule.matrix(self.weight, 0, 0)
        parts = [self.rule.matrix(values, *orders) for orders, values in self.volume.items()]
        return reduce(add, parts + self.faces), mass

    @cached_property
    def stiffness(self) -> Sparse:
        return self.whole[0][self.span, self.span]

    @cached_property
    def mass(self) -> Sparse:
        return self.whole[1][self.span, self.span]

    @cached_property
    def bands(self) -> tuple[Array, Array]:
        """L and M as `to_bands` lays them out."""
        degree = self.rule.axis.degree
        return to_bands(self.stiffness, degree), to_bands(self.mass, degree)

    @cached_property
    def to_values(self) -> Array | None:
        """C[p, i], function i at Greville point p; None where coefficients may stand for values.

        At a high degree the coefficients of a rough function are far larger than its values, so
        scaling them is nothing like multiplying the function, unless the cells are many.
        """
        axis = self.rule.axis
        if axis.degree < COLLOCATED_DEGREE or self.size > COLLOCATED_SIZE:
            return None
        return axis.matrix(axis.greville).toarray()[self.span, self.span]

    @cached_property
    def from_values(self) -> Array | None:
        return None if self.to_values is None else np.linalg.inv(self.to_values)

    @cached_property
    def quotients(self) -> Array:
        """The Rayleigh quotient of each function."""
        return np.abs(self.stiffness.diagonal()) / self.mass.diagonal()

    @cached_property
    def midway(self) -> float:
        """A shift that makes L definite, near the middle of its spectrum in the logarithm."""
        shift = np.sqrt(self.quotients.max() * self.quotients.min()) / self.size
        return shift + max(0, -2 * np.min(self.volume.get((0, 0), 0) / self.weight)) or 1.0

    @cached_property
    def scale(self) -> Array:
        return np.sqrt(self.mass.diagonal() * (self.quotients + self.midway))

    @cached_property
    def drift(self) -> float:
        """How far the terms that are not symmetric outweigh diffusion: a Peclet number."""
        skew = sum(np.abs(c).mean() for (test, trial), c in self.volume.items() if test != trial)
        return float(skew * self.rule.axis.length / (np.mean(self.volume.get((1, 1), 0)) or 1e-300))

    @cached_property
    def symmetric(self) -> Pencil:
        """Without a constant drift between held ends, whose matrix has no symmetric part."""
        axis = self.rule.axis
        if not (self.drift and (axis.periodic or self.size <= axis.size - 2)):
            return self
        volume = {
            orders: values
            for orders, values in self.volume.items()
            if sum(orders) != 1 or np.ptp(values) > FLAT * np.abs(values).max()
        }
        return replace(self, volume=volume)

    @property
    def is_anchored(self) -> bool:
        """Whether L is not zero on constants."""
        axis = self.rule.axis
        return self.size < axis.size or bool(self.faces) or bool(np.any(self.volume.get((0, 0), 0)))

    @cached_property
    def is_trigonometric(self) -> bool:
        """Whether sines and cosines are the eigenvectors: equal linear cells, constant data."""
        axis = self.rule.axis
        return (
            axis.degree == 1
            and axis.is_uniform
            and self.size > 1
            and not self.faces
            and self.volume.keys() <= {(0, 0), (1, 1)}
            and all(
                np.ptp(c) <= FLAT * np.abs(c).max() for c in [self.weight, *self.volume.values()]
            )
        )


def scaled_load(pencils: Sequence[Pencil], scale: Array, load: Array) -> Array:
    """S^T load, where S = C^-1 diag(scale) C multiplies a function by `scale`."""
    values = [None if p.to_values is None else p.to_values.T for p in pencils]
    fits = [None if p.from_values is None else p.from_values.T for p in pencils]
    return apply(values, scale * apply(fits, load))


class SeparableModel:
    """The fit for one component's diagonal block.

    If `scaled`, the factor that all principal coefficients share is left out of the fit; the
    preconditioner puts it back as a diagonal scaling.
    """

    def __init__(self, operator: Operator, component: int, free: Array, scaled: bool) -> None:
        self.operator, self.mesh = operator, operator.mesh
        space = operator.space
        terms = [
            t for t in operator.terms if t.pair[0].component == t.pair[1].component == component
        ]
        self.terms = [term for term in terms if len(_directions(term)) <= 1]
        self.has_every_term = len(self.terms) == len(operator.terms)
        self.is_exact = len(self.terms) == len(terms) and operator.is_factored and not scaled
        self.contrast = 1.0
        """The largest ratio of a principal coefficient to its fit, over the smallest."""
        coefficients = [term.coefficient for term in terms]
        self.rules = Quadrature.for_factors(space, self.mesh.volume, coefficients).rules
        count = max(2, round(LINES ** (1 / max(1, space.dimension - 1))))
        shares = (np.arange(count) + 0.45) / count
        self._picks = [(shares * len(rule.samples)).astype(int) for rule in self.rules]
        self.principal = [_principal(self.terms, index) for index in range(space.dimension)]
        self.bends = any(term and max(term.test.orders) > 1 for term in self.principal)
        # A scaling that is rough at the ends would bend what is straight.
        self.scaled = scaled and not self.bends
        self.is_elliptic = all(term is not None for term in self.principal)

        spans = [_free_span(free, index, axis.periodic) for index, axis in enumerate(space)]
        self.window = tuple(spans)
        self.fills_box = bool(free[self.window].all())
        self.pencils: list[Pencil] = []
        if self.is_elliptic:
            self._fit(spans)

    def _sample(
        self, terms: Sequence[Term], index: int, along: Array, side: int = 0
    ) -> list[Array]:
        """Coefficients on lines along one axis, with NaN in cells that are cut out.

        Like every array of the fit, they have length 1 along the axes on which they do not vary.
        """
        positions = [
            rule.samples[picks] for rule, picks in zip(self.rules, self._picks, strict=True)
        ]
        positions[index] = along
        points = self.mesh.grid(positions, {self.mesh.space.names[index]: side})
        principal = [term.coefficient for term in self.principal if term and self.scaled]
        inside, *values = Program([self.mesh.inside, *(t.coefficient for t in terms), *principal])(
            points
        )
        with np.errstate(all="ignore"):
            shared = (
                1.0
                if not principal
                else np.exp(sum(map(np.log, values[len(terms) :])) / len(principal))
            )
            scale = np.where((inside > 0) & (shared > 0), shared, np.nan)
        return [own / scale for own in values[: len(terms)]]

    def _fit(self, spans: Sequence[slice]) -> None:
        principal = [term for term in self.principal if term]
        volume = [term for term in self.terms if term.region.is_volume]
        samples = [
            dict(zip(volume, self._sample(volume, index, rule.samples), strict=True))
            for index, rule in enumerate(self.rules)
        ]
        for index, (rule, span, values) in enumerate(zip(self.rules, spans, samples, strict=True)):
            logs = [_log_profile(values[t], index) for t in principal if t is not principal[index]]
            profile = sum(logs, np.zeros(1)) / max(len(logs), 1)
            self.pencils.append(Pencil(rule, span, np.exp(profile - profile.mean())))

        for index, (pencil, values) in enumerate(zip(self.pencils, samples, strict=True)):
            others = self._other_weights(index)
            for term in volume:
                ratio = values[term] / others
                if term is principal[index]:
                    fit = np.exp(_log_profile(ratio, index))
                    quotients = (_lines(ratio, index) / fit[:, None]).ravel()
                    quotients = np.append(quotients[quotients > 0], 1)
                    self.contrast = max(self.contrast, quotients.max() / quotients.min())
                elif _directions(term) == {index}:
                    fit = _profile(ratio, index)
                elif not _directions(term):
                    self._fit_reaction(index, _lines(ratio, index) / pencil.weight[:, None])
                    continue
                else:
                    continue
                self._check(_lines(ratio, index), fit[:, None])
                pencil.volume[term.orders[index]] = fit
        for term in self.terms:
            if not term.region.is_volume:
                self._fit_face(term)
        if self.bends and not self.is_exact:
            self._stand_in_for_twist()

    def _stand_in_for_twist(self) -> None:
        """Give x y, which only the mixed derivative of a plate resists, a reaction instead."""
        for pencil in self.pencils:
            if (bending := pencil.volume.get((2, 2))) is not None:
                longest = max(other.rule.axis.length for other in self.pencils)
                reaction = 30 * bending / (pencil.rule.axis.length * longest) ** 2
                pencil.volume[0, 0] = pencil.volume.get((0, 0), 0) + reaction

    def _other_weights(self, index: int) -> Array:
        weights = [
            _picked(p.weight, picks) for p, picks in zip(self.pencils, self._picks, strict=True)
        ]
        weights[index] = np.ones(1)
        return outer(weights)

    def _fit_reaction(self, index: int, lines: Array) -> None:
        """Share the reaction out as a sum of one function for each axis."""
        pencil, profile = self.pencils[index], _profile(lines, 0)
        deviation = lines - profile[:, None]
        self._check(profile[:, None] + deviation - deviation[:1], profile[:, None])
        mean, dimension = _picked(profile, self._picks[index]).mean(), len(self.pencils)
        if not self.is_exact:
            # A constant keeps the model definite, and its transforms fast.
            profile = np.full(1, mean)
        pencil.volume[0, 0] = (profile - mean * (1 - 1 / dimension)) * pencil.weight

    def _fit_face(self, term: Term) -> None:
        (index,) = _directions(term)
        rule = Rule.at(self.rules[index].axis, term.region.planes[index] or (), term.region.side)
        ratio = self._sample([term], index, rule.samples, rule.side)[0] / self._other_weights(index)
        fit = _profile(ratio, index)
        self._check(_lines(ratio, index), fit[:, None])
        if fit.any():
            self.pencils[index].faces.append(rule.matrix(fit, *term.orders[index]))

    def _check(self, values: Array, fit: Array) -> None:
        self.is_exact &= bool(np.abs(values - fit).max() <= FLAT * np.abs(values).max())


def _directions(term: Term) -> set[int]:
    """The axes along which a term is more than a mass matrix."""
    lines = enumerate(zip(term.orders, term.region.planes, strict=True))
    return {index for index, (orders, planes) in lines if any(orders) or planes is not None}


def _principal(terms: Sequence[Term], index: int) -> Term | None:
    """The symmetric volume term with the most derivatives along one axis."""
    own = [t for t in terms if t.region.is_volume and t.orders[index][0] == t.orders[index][1] > 0]
    return max(own, key=lambda term: term.orders[index], default=None)


def _free_span(free: Array, index: int, periodic: bool) -> slice:
    """The functions of one axis, less the layers at its ends that are wholly held."""
    layers = np.flatnonzero(free.any(axis=tuple(i for i in range(free.ndim) if i != index)))
    if periodic or not layers.size:
        return slice(0, free.shape[index])
    return slice(int(layers[0]), int(layers[-1]) + 1)


def _picked(profile: Array, picks: Array) -> Array:
    return profile[picks] if len(profile) > 1 else profile


def _lines(values: Array, index: int) -> Array:
    return values.swapaxes(index, 0).reshape(values.shape[index], -1)


def _profile(values: Array, index: int) -> Array:
    """The mean across the lines along one axis, without the values that are missing."""
    lines = _lines(values, index)
    if (known := np.isfinite(lines)).all():
        return lines.sum(axis=1) / lines.shape[1]
    sums, counts = np.where(known, lines, 0).sum(axis=1), known.sum(axis=1)
    return np.where(counts > 0, sums / counts.clip(1), sums.sum() / max(counts.sum(), 1))


def _log_profile(values: Array, index: int) -> Array:
    with np.errstate(all="ignore"):
        return _profile(np.log(values), index)
