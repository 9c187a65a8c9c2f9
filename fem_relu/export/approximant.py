"""An approximant's weights, and a picture of it with its error."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fem_relu.approximation import Approximant, Function, Samples
from fem_relu.arrays import Array
from fem_relu.basis import Spline
from fem_relu.basis.tensor import open_grid
from fem_relu.export.files import written_whole
from fem_relu.export.network import network_of, write_onnx

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVE_POINTS, MAP_POINTS = 2001, 301
MOST_MARKERS = 101


def write_approximant(
    approximant: Approximant,
    samples: Samples,
    function: Function | None,
    title: str,
    stem: Path,
    onnx: bool = False,
) -> list[Path]:
    """Write the picture, the weights and, if asked, the ONNX network. Return their paths."""
    import matplotlib
    from matplotlib.figure import Figure

    picture, weights, network = (Path(f"{stem}.{suffix}") for suffix in ("png", "npz", "onnx"))
    if onnx:
        assert isinstance(approximant, Spline)
        write_onnx(approximant, network)
    with written_whole(weights) as draft:
        np.savez(draft, **weight_arrays(approximant))  # type: ignore[arg-type]
    with matplotlib.rc_context({"text.parse_math": False}), written_whole(picture) as draft:
        count = 1 if function is None else 2
        figure = Figure((5.2 * count + 0.8, 4.2), layout="constrained")
        draw(list(figure.subplots(1, count, squeeze=False)[0]), approximant, samples, function)
        figure.suptitle(title)
        figure.savefig(draft, dpi=120)
    return [picture, weights, network][: 2 + onnx]


def weight_arrays(approximant: Approximant) -> dict[str, Array]:
    if isinstance(approximant, Spline):
        return network_of(approximant).arrays()
    arrays = {"names": np.array(approximant.space.names), "weights": approximant.weights()}
    for index, basis in enumerate(approximant.bases):
        layer = {"knots": basis.axis.knots, "centres": basis.centres, "signs": basis.signs}
        arrays |= {f"{key}_{index}": array for key, array in layer.items()}
    return arrays


def draw(
    panels: "list[Axes]", approximant: Approximant, samples: Samples, function: Function | None
) -> None:
    """The approximant in the first panel, and its error in the second, if there is one.

    Past two axes, the picture is a slice through the middle of the box.
    """
    if approximant.space.dimension == 1:
        _draw_curves(panels, approximant, samples, function)
    else:
        _draw_maps(panels, approximant, samples, function)
    for panel in panels:
        panel.locator_params(axis="x", nbins=5)


def _draw_curves(
    panels: "list[Axes]", approximant: Approximant, samples: Samples, function: Function | None
) -> None:
    ((name, nodes),) = samples.positions.items()
    x = np.union1d(np.linspace(nodes[0], nodes[-1], CURVE_POINTS), nodes)
    values = approximant(x)
    if function is not None:
        exact = function.unchecked(x)
        panels[0].plot(x, exact, color="0.75", linewidth=3, label="function")
    panels[0].plot(x, values, color="C0", linewidth=1.2, label="approximant")
    if len(nodes) <= MOST_MARKERS:
        panels[0].plot(nodes, samples.values, "o", color="C1", markersize=3.5, label="samples")
    panels[0].set(xlabel=name, ylabel=samples.name)
    low, high = panels[0].get_ylim()
    panels[0].set_ylim(low, high + 0.12 * (high - low))
    panels[0].legend(frameon=False, fontsize="small", loc="upper center", ncols=3, columnspacing=1)
    for panel in panels[1:]:
        panel.plot(x, values - exact, color="C3", linewidth=1)
        panel.set(xlabel=name, ylabel="approximant - function")


def _draw_maps(
    panels: "list[Axes]", approximant: Approximant, samples: Samples, function: Function | None
) -> None:
    first, second, *others = approximant.space
    x, y = (np.linspace(axis.start, axis.end, MAP_POINTS) for axis in (first, second))
    middle = {axis.name: axis.start + axis.length / 2 for axis in others}
    grid = open_grid([x, y, *([place] for place in middle.values())])
    layers: list[tuple[Array, str, dict]] = [(approximant(*grid), samples.name, {})]
    if function is not None:
        error = layers[0][0] - function.unchecked(*grid)
        size = np.nanmax(np.abs(error))
        layers += [(error, "approximant - function", {"cmap": "RdBu_r", "clim": (-size, size)})]
    for panel, (values, label, style) in zip(panels, layers, strict=False):
        image = panel.imshow(
            values.reshape(MAP_POINTS, MAP_POINTS).T,
            origin="lower",
            extent=(first.start, first.end, second.start, second.end),
            aspect="auto",
            **style,
        )
        panel.figure.colorbar(image, ax=panel, label=label)
        panel.set(xlabel=first.name, ylabel=second.name)
        panel.set_title(", ".join(f"{name} = {place:g}" for name, place in middle.items()))
