"""A spline as a ReLU network whose weights are known in closed form.

The shallow sum of ReLU(x_j - x)^k cancels on fine grids, so the network is built from local
pieces. Along each axis, with knots x_c and cell widths h_c,

    hat_c(x) = ReLU(1 - ReLU((x - x_c) / h_c) - ReLU((x_c - x) / h_(c-1)))
    B_(first[c] + i)(x) = sum_j mixing[c, i, j] hat_c(x)^(k - j) hat_(c+1)(x)^j   on cell c,

and the output is sum_i coefficients[i] B_i1(x_1) ... B_id(x_d). Every unit lies in [0, 1] and
the mixing weights of a spline are not negative, so nothing cancels.
"""

from dataclasses import dataclass
from math import comb
from pathlib import Path

import numpy as np

from fem_relu.arrays import Array
from fem_relu.basis import Axis, Spline
from fem_relu.errors import InputError


@dataclass(frozen=True)
class AxisLayers:
    """The layers that take one coordinate to the B-splines of its axis."""

    name: str
    knots: Array
    periodic: bool
    first: Array
    mixing: Array


@dataclass(frozen=True)
class Network:
    """The weights of a spline's network: the layers of each axis, then the output weights."""

    axes: tuple[AxisLayers, ...]
    coefficients: Array

    def arrays(self) -> dict[str, Array]:
        """Every weight by name, ready for `numpy.savez`. The suffix is the number of the axis."""
        arrays = {
            "names": np.array([axis.name for axis in self.axes]),
            "periodic": np.array([axis.periodic for axis in self.axes]),
            "coefficients": self.coefficients,
        }
        for index, axis in enumerate(self.axes):
            for key in ("knots", "first", "mixing"):
                arrays[f"{key}_{index}"] = getattr(axis, key)
        return arrays


def network_of(spline: Spline) -> Network:
    """The network that equals the spline.

    >>> from fem_relu.basis import Space
    >>> spline = Spline(Space.uniform({"x": (0, 1)}, cells=1, degree=2), [0, 1, 0])
    >>> network_of(spline).axes[0].mixing[0].diagonal().round(12)
    array([1., 2., 1.])
    """
    axes = tuple(map(_layers, spline.space, spline.orders, strict=True))
    return Network(axes, spline.space.unfold(spline.coefficients))


def write_onnx(spline: Spline | dict[str, Spline], path: Path | str) -> None:
    """Write the network in standard ONNX operators.

    The input `points` is float64 of shape (points, axes), in the box's coordinates. The output
    `u`, or one output for each named spline, is float64 of shape (points,).
    """
    try:
        from fem_relu.export.onnx_graph import save_networks
    except ModuleNotFoundError as error:
        raise InputError(f"writing ONNX needs the package {error.name}: pip install onnx") from None
    splines = {"u": spline} if isinstance(spline, Spline) else spline
    if len({part.space.names for part in splines.values()}) != 1:
        raise InputError("the outputs of one network must have the same axes")
    save_networks({name: network_of(part) for name, part in splines.items()}, Path(path))


def _layers(axis: Axis, order: int) -> AxisLayers:
    degree = axis.degree
    if axis.multiplicities[1:-1].max(initial=0) + order > degree:
        raise InputError(f"the function jumps along {axis.name}, and a ReLU network is continuous")
    # Matching at Chebyshev points loses a factor 2^k at most; Taylor coefficients lose 3^k.
    powers = np.arange(degree + 1)
    places = (1 - np.cos(np.pi * powers / degree))[:, None] / 2
    binomials = np.array([comb(degree, power) for power in powers])
    bernstein = binomials * (1 - places) ** (degree - powers) * places**powers
    cells = np.arange(axis.cells)
    values = np.stack([axis.local_values(cells, at * axis.widths, order) for at in places], axis=-1)
    mixing = values @ np.linalg.inv(bernstein).T * binomials
    return AxisLayers(axis.name, axis.knots, axis.periodic, axis.first, mixing)
