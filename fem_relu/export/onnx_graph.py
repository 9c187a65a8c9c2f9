"""Lay a network out in ONNX operators.

At a point, all but two hats of each axis are zero. The graph finds those two by bisection and
gathers their weights, so a point costs (k + 1)^d products however fine the grid is.
"""

import json
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fem_relu.errors import InputError
from fem_relu.export.files import write_bytes
from fem_relu.export.network import AxisLayers, Network

OPSET, IR_VERSION = 17, 8
MAX_BYTES = 2 * 10**9
"""An ONNX file is one protocol buffer, which ends at 2 GiB."""
INPUT = "points"


class _Graph:
    """Collects nodes. An operand is the name of a value, or else a constant."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        inputs = [part if isinstance(part, str) else self.constant(part) for part in operands]
        output = f"{operator}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def constant(self, value: Any) -> str:
        name = f"weight/{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def save_networks(networks: Mapping[str, Network], path: Path) -> None:
    """Write one model, with an output for each of the networks, which have the same axes."""
    size = sum(array.nbytes for part in networks.values() for array in part.arrays().values())
    if size > MAX_BYTES:
        raise InputError(f"the network has {size / 1e9:.3g} GB of weights, and ONNX holds 2 GB")
    graph = _Graph()
    for name, network in networks.items():
        graph.nodes.append(helper.make_node("Identity", [_output(graph, network)], [name]))
    axes = next(iter(networks.values())).axes
    model = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "field",
            [helper.make_tensor_value_info(INPUT, TensorProto.DOUBLE, ["count", len(axes)])],
            [helper.make_tensor_value_info(n, TensorProto.DOUBLE, ["count"]) for n in networks],
            graph.constants,
        ),
        producer_name="fem-relu",
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
    )
    box = {axis.name: axis.knots[[0, -1]].tolist() for axis in axes}
    helper.set_model_props(model, {"box": json.dumps(box)})
    write_bytes(model.SerializeToString(), path)


def _output(graph: _Graph, network: Network) -> str:
    shape = network.coefficients.shape
    local_shape = [axis.mixing.shape[1] for axis in network.axes]
    splines, starts = [], []
    for index, axis in enumerate(network.axes):
        x = _into_box(graph, axis, graph("Gather", INPUT, [index], axis=1))
        cell = _cell(graph, axis, x)
        splines.append(_splines(graph, axis, x, cell))
        starts.append(graph("Gather", axis.first * prod(shape[index + 1 :]), cell))
    places: Any = np.ravel_multi_index(tuple(np.indices(local_shape)), shape).ravel()
    for start in starts:
        places = graph("Add", start, places)
    values = graph("Gather", network.coefficients.ravel(), places)
    for index, factor in enumerate(splines):
        block = graph("Reshape", values, [-1, local_shape[index], prod(local_shape[index + 1 :])])
        values = graph("MatMul", factor, block)
    return graph("Reshape", values, [-1])


def _into_box(graph: _Graph, axis: AxisLayers, x: str) -> str:
    start, end = axis.knots[[0, -1]]
    if axis.periodic:
        turns = graph("Floor", graph("Div", graph("Sub", x, start), end - start))
        x = graph("Sub", x, graph("Mul", turns, end - start))
    return graph("Clip", x, start, end)


def _cell(graph: _Graph, axis: AxisLayers, x: str) -> str:
    """The number of inner knots up to x, found one binary digit at a time."""
    cells = len(axis.first)
    digits = max(1, (cells - 1).bit_length())
    starts = graph.constant(np.append(axis.knots[:-1], np.full(2**digits - cells, np.inf)))
    cell = graph.constant(0)
    for digit in reversed(range(digits)):
        further = graph("Add", cell, 2**digit)
        reached = graph("LessOrEqual", graph("Gather", starts, further), x)
        cell = graph("Where", reached, further, cell)
    return cell


def _splines(graph: _Graph, axis: AxisLayers, x: str, cell: str) -> str:
    """The k + 1 B-splines alive at each point, in the shape (points, 1, k + 1)."""
    knots = graph.constant(axis.knots)
    left, right = graph("Gather", knots, cell), graph("Gather", knots, graph("Add", cell, 1))
    width = graph("Sub", right, left)
    falling = graph("Relu", graph("Div", graph("Sub", right, x), width))
    rising = graph("Relu", graph("Div", graph("Sub", x, left), width))
    powers = np.arange(axis.mixing.shape[2], dtype=float)
    pieces = graph("Mul", graph("Pow", falling, powers[::-1]), graph("Pow", rising, powers))
    mixing = graph("Gather", axis.mixing.transpose(0, 2, 1), graph("Squeeze", cell, [1]))
    return graph("MatMul", graph("Unsqueeze", pieces, [1]), mixing)
