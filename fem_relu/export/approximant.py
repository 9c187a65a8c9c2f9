"""An approximant's weights, and a picture of it with its error."""

from pathlib import Path

import numpy as np

from fem_relu.approximation import Approximant, Function, Samples
from fem_relu.arrays import Array
from fem_relu.basis import Spline
from fem_relu.basis.tensor import open_grid
from fem_relu.errors import describe_point
from fem_relu.export.files import write_bytes, written_whole
from fem_relu.export.network import network_of, write_onnx
from fem_relu.export.painter import Painter
from fem_relu.export.sheets import Curves, Pixels, Row, Sheet

CURVE_POINTS, PIXELS = 2001, 400
ERROR = "approximant - function"


def write_approximant(
    approximant: Approximant, sheet: Sheet, stem: Path, paint: Painter, onnx: bool = False
) -> list[Path]:
    """Write the picture, the weights and, if asked, the ONNX network. Return their paths."""
    picture, weights, network = (Path(f"{stem}.{suffix}") for suffix in ("png", "npz", "onnx"))
    painted = paint([sheet])
    if onnx:
        assert isinstance(approximant, Spline)
        write_onnx(approximant, network)
    with written_whole(weights) as draft:
        np.savez(draft, **_weights(approximant))  # type: ignore[arg-type]
    write_bytes(painted()[0], picture)
    return [picture, weights, network][: 2 + onnx]


def _weights(approximant: Approximant) -> dict[str, Array]:
    if isinstance(approximant, Spline):
        return network_of(approximant).arrays()
    arrays = {"names": np.array(approximant.space.names), "weights": approximant.weights()}
    for index, basis in enumerate(approximant.bases):
        layer = {"knots": basis.axis.knots, "centres": basis.centres, "signs": basis.signs}
        arrays |= {f"{key}_{index}": array for key, array in layer.items()}
    return arrays


def approximant_sheet(
    approximant: Approximant, samples: Samples, function: Function | None, title: str
) -> Sheet:
    """The approximant and, if there is a function, its error. Past two axes, a middle slice."""
    if approximant.space.dimension == 1:
        return Sheet(title, curves=_curves(approximant, samples, function))
    return Sheet(title, rows=_rows(approximant, samples.name, function))


def _curves(approximant: Approximant, samples: Samples, function: Function | None) -> list[Curves]:
    ((label, nodes),) = samples.positions.items()
    x = np.union1d(np.linspace(nodes[0], nodes[-1], CURVE_POINTS), nodes)
    values, exact = approximant(x), [] if function is None else [function.unchecked(x)]
    whole = Curves(samples.name, label, x, {"approximant": values}, exact, (nodes, samples.values))
    return [whole, *(Curves(ERROR, label, x, {ERROR: values - own}) for own in exact)]


def _rows(approximant: Approximant, name: str, function: Function | None) -> list[Row]:
    first, second, *others = approximant.space
    x, y = (np.linspace(axis.start, axis.end, PIXELS + 1) for axis in (first, second))
    middle = {axis.name: axis.start + axis.length / 2 for axis in others}
    grid = open_grid([(x[1:] + x[:-1]) / 2, (y[1:] + y[:-1]) / 2, *([z] for z in middle.values())])

    def panels(title: str, values: Array) -> list[Pixels]:
        title = ", ".join(filter(None, [title, describe_point(middle)]))
        labels, values = [first.name, second.name], values.reshape(PIXELS, PIXELS)
        return [Pixels(title, labels, x, y, values, are_lengths=False)]

    rows = [Row("field", panels(name, values := approximant(*grid)))]
    if function is not None:
        rows.append(Row("error", panels(ERROR, values - function.unchecked(*grid))))
    return rows
