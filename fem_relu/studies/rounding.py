"""How small an error, or a change in a quantity, can get before rounding is all that it shows."""

import numpy as np

from fem_relu.assembly.loads import integrate
from fem_relu.expressions import ONE, evaluate
from fem_relu.problem.result import Result
from fem_relu.solvers.linear import EPSILON


class Rounding:
    """Two kinds of noise in u: a few units in the last place of each coefficient, and a smooth
    part that grows with the condition number and with the residual that the solver left.
    """

    def __init__(self, result: Result) -> None:
        self.result, mesh = result, result.mesh
        space, coefficients = mesh.space, result.answer.state[0]
        self.size = max(coefficients.max(), -coefficients.min())
        self.volume = integrate(mesh, [ONE], extra=-space.degree)[0]
        cells = max(space.cells)
        condition = float(cells) ** (2 * result.setup.equation.continuity + 2)
        self.rough = 4 * EPSILON * (1 + space.degree) * self.size
        spread = float(np.ptp(coefficients))
        self.smooth = 0.3 * EPSILON * condition * max(spread, 0.1 * self.size)
        self.smooth += 2 * result.solver.residual * spread
        survey = mesh.grid([np.linspace(axis.start, axis.end, 3) for axis in space])
        extents = [np.ptp(evaluate(x, survey)) for x in mesh.domain.physical.values()]
        self.length = min(extent for extent in [*extents, np.inf] if extent > 1e-9 * max(extents))
        self.width = self.length / cells / space.degree

    def of_errors(self) -> dict[str, float]:
        root = self.volume**0.5
        return {
            "l2": root * (self.rough + self.smooth),
            "h1": root * (self.rough / self.width + 5 * self.smooth / self.length),
            "max": 3 * (self.rough + self.smooth),
        }

    def of_quantities(self) -> dict[str, float]:
        """A quantity that cancels to zero has the noise of the terms that cancel."""
        result = self.result
        share = 10 * (self.rough + self.smooth) / (self.size or 1)
        sizes = {name: abs(value) for name, value in quantities_of(result).items()}
        for request in result.setup.report:
            if request.entry.flux is not None:
                sizes[request.name] = max(map(abs, result.fluxes.values()))
            elif request.entry.kind in ("at", "integral", "min", "max"):
                values = np.abs(evaluate(result.solved(request.expression), result.mesh.survey()))
                typical = values.mean(where=np.isfinite(values))
                weight = self.volume if request.entry.kind == "integral" else 1
                weight /= self.length if request.entry.on else 1
                sizes[request.name] = max(sizes[request.name], typical * weight)
        for name in sizes.keys() & _eigenvalues(result).keys() | {
            request.name for request in result.setup.report if request.entry.eigenvalue
        }:
            sizes[name] = max(map(abs, result.eigenvalues))
        return {name: float(share * size) for name, size in sizes.items()}


def quantities_of(result: Result) -> dict[str, float]:
    """The report, and the eigenvalues if it names none of them."""
    is_named = any(request.entry.eigenvalue for request in result.setup.report)
    return {**result.report, **({} if is_named else _eigenvalues(result))}


def _eigenvalues(result: Result) -> dict[str, float]:
    return {f"eigenvalue_{n}": value for n, value in enumerate(result.eigenvalues[:6], start=1)}
