"""The one rule that picks a linear solver from an operator's structure, and says why."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from fem_relu.arrays import Array
from fem_relu.assembly.operator import Operator
from fem_relu.errors import InputError, suggestion
from fem_relu.expressions.jumps import may_jump
from fem_relu.solvers.inverses.diagonal import Diagonal
from fem_relu.solvers.inverses.diagonalisation import diagonalised_inverse, is_inverse_exact
from fem_relu.solvers.inverses.direct import banded_inverse, bandwidth, sparse_fill, sparse_inverse
from fem_relu.solvers.inverses.separable import SeparableModel
from fem_relu.solvers.inverses.slender import is_slender, with_bending
from fem_relu.solvers.settings import Inverse

METHODS = ("auto", "banded", "sparse", "fast-diagonalisation", "multigrid", "qp", "relu-qp")

QUICK_BAND = 6e8
"""Floating-point operations of a banded factorisation that takes a few hundredths of a second."""
QUICK_FILL = 4e6
"""Entries of sparse factors that are found in less time than multigrid's kernels take to load."""
BEARABLE_FILL = 5e7
MILD_CONTRAST = 30
FEW_CUTS = 4
MILD_DRIFT = 60
PATIENCE = 80
LAST_PATIENCE = 3000


@dataclass(frozen=True)
class Method:
    """A way to an inverse. If it is not `exact`, a Krylov method gets `patience` steps."""

    name: str
    reason: str
    prepare: Callable[[], Inverse]
    exact: bool = False
    patience: int = PATIENCE


class Chooser:
    """The methods for one operator. `regular` is `free` less one coefficient for each null mode."""

    def __init__(self, operator: Operator, free: Array, regular: Array) -> None:
        self.operator, self.free, self.regular = operator, free, regular
        self.diagonal = Diagonal(operator, free)

    @property
    def separable_model(self) -> SeparableModel | None:
        """The operator itself, if it is one scalar Kronecker sum that transforms invert."""
        operator = self.operator
        is_plain = operator.components == 1 and operator.space.dimension > 1
        return self._models[0] if is_plain and operator.is_factored and self._is_separable else None

    def methods(self, name: str) -> Iterator[Method]:
        """The methods to try, in order."""
        asked = "it was asked for"
        match name:
            case "auto":
                yield from self._automatic()
            case "banded":
                yield self._banded(asked)
            case "sparse":
                yield self._sparse(asked)
            case "multigrid":
                yield self._multigrid(asked, LAST_PATIENCE)
            case "fast-diagonalisation":
                if not all(model.is_elliptic for model in self._models):
                    raise InputError(f"solver.method: {name!r} needs diffusion along every axis")
                yield self._diagonalised(asked, not self._is_rough, LAST_PATIENCE)
            case "qp" | "relu-qp":
                from fem_relu.solvers.inverses.quadratic import (
                    program_inverse,
                    relu_program_inverse,
                )

                inverse = program_inverse if name == "qp" else relu_program_inverse
                yield Method(name, asked, lambda: inverse(self.operator, self.regular), exact=True)
            case _:
                raise InputError(f"solver.method: unknown name; {suggestion(name, METHODS)}")

    def _automatic(self) -> Iterator[Method]:
        operator = self.operator
        if operator.space.dimension == 1:
            yield self._banded("the problem has one axis")
            return
        if operator.is_factored and self._is_separable:
            yield self._diagonalised("the operator separates by axis", scaled=False)
        if operator.size * bandwidth(operator) ** 2 <= QUICK_BAND:
            yield self._banded("the band is narrow")
            return
        elliptic = all(model.is_elliptic for model in self._models)
        drifts = max((p.drift for model in self._models for p in model.pencils), default=0)
        whole = operator.mesh.kept is None and all(model.fills_box for model in self._models)
        if drifts > MILD_DRIFT:
            reason = "convection dominates"
        elif not (elliptic and whole):
            reason = "the domain or its sides are cut" if elliptic else "an axis has no diffusion"
            space = operator.space
            # From degree 3, multigrid's set-up in a solid outweighs the steps that it saves.
            is_costly = space.dimension > 2 and space.degree > 2
            is_simple = elliptic and max(len(axis.breaks) for axis in space) <= FEW_CUTS
            if is_costly and is_simple and max(m.contrast for m in self._models) <= MILD_CONTRAST:
                yield self._diagonalised("a few planes cut the box", scaled=False)
        elif operator.space.dimension > 2 and any(operator.mesh.domain.collapsed_sides.values()):
            reason = "the cells are thin wedges round an axis"
        elif not self._is_rough:
            reason = "the coefficients vary strongly"
            yield self._diagonalised("the coefficients are smooth", scaled=True)
        else:
            reason = "the coefficients jump"
            if max(model.contrast for model in self._models) <= MILD_CONTRAST:
                yield self._diagonalised("the coefficients jump only mildly", scaled=False)
        yield from self._robust(reason, elliptic)

    def _robust(self, reason: str, elliptic: bool) -> Iterator[Method]:
        """Multigrid and a factorisation, the likelier to be quick first, and then a last resort."""
        operator = self.operator
        flat = operator.space.dimension == 2
        second_order = all(sum(term.test.orders) <= 1 for term in operator.terms)
        # In a plane the factors stay sparse, so multigrid must be at its best to beat them.
        at_its_best = operator.components == 1 and operator.is_symmetric
        quick = QUICK_FILL if at_its_best or not flat else BEARABLE_FILL
        fill = sparse_fill(operator) * self.free.mean()
        if fill <= quick or (flat and not second_order):
            yield self._sparse(reason)
            yield self._multigrid(reason, LAST_PATIENCE)
        elif flat or fill <= BEARABLE_FILL:
            yield self._multigrid(reason, 2 * PATIENCE)
            yield self._sparse(reason)
        else:
            yield self._multigrid(reason, LAST_PATIENCE)
        if elliptic:
            yield self._diagonalised("nothing else fits in memory", False, LAST_PATIENCE)
        if not flat and fill > BEARABLE_FILL:
            yield self._sparse(reason)

    def _fitted(self, scaled: bool) -> list[SeparableModel]:
        return [SeparableModel(self.operator, c, free, scaled) for c, free in enumerate(self.free)]

    @cached_property
    def _models(self) -> list[SeparableModel]:
        return self._fitted(scaled=False)

    @cached_property
    def _is_separable(self) -> bool:
        uncoupled = all(row == column for row, column in self.operator.blocks)
        return uncoupled and all(m.is_elliptic and is_inverse_exact(m) for m in self._models)

    @cached_property
    def _is_rough(self) -> bool:
        principal = [term for model in self._models for term in model.principal if term]
        # Convection is stabilised by cell widths, which step but vary gently.
        return self.operator.is_symmetric and may_jump(*(term.coefficient for term in principal))

    def _banded(self, reason: str) -> Method:
        return Method("banded", reason, lambda: banded_inverse(self.operator, self.regular), True)

    def _sparse(self, reason: str) -> Method:
        return Method("sparse", reason, lambda: sparse_inverse(self.operator, self.regular), True)

    def _multigrid(self, reason: str, patience: int) -> Method:
        def prepare() -> Inverse:
            from fem_relu.solvers.multigrid.algebraic import multigrid_inverse

            return multigrid_inverse(self.operator, self.regular)

        return Method("multigrid", reason, prepare, patience=patience)

    def _diagonalised(self, reason: str, scaled: bool, patience: int = 2 * PATIENCE) -> Method:
        exact = self.operator.is_factored and self._is_separable
        models = self._fitted(scaled=True) if scaled and not exact else self._models
        waves = all(pencil.is_trigonometric for model in models for pencil in model.pencils)
        if self.operator.components > 1 and self.operator.space.dimension > 2:
            # Here a step of multigrid costs as much as dozens of these, and a factorisation more.
            patience = LAST_PATIENCE

        def prepare() -> Inverse:
            inverse = diagonalised_inverse(models, self.free, self.diagonal)
            if is_slender(self.operator) and all(model.fills_box for model in models):
                return with_bending(self.operator, [model.window for model in models], inverse)
            return inverse

        name = "sine-transform" if waves else "fast-diagonalisation"
        return Method(name, reason, prepare, exact, patience)
