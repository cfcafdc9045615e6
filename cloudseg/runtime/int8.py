"""Rewriting an ONNX graph so that its large matrix products run in 8-bit integers.

The weights are rounded here, and each input is rounded as it comes, to 256 steps between its least and greatest value.
A transformer has a few huge values, which would leave the rest very few steps. Both kinds are scaled down first:
channels that are large in every token, and tokens that are large as a whole.
"""

import copy
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cloudseg.runtime.onnx_sessions import open_session
from cloudseg.system.threads import cores

_LEAST_WIDTH = 192
_LARGEST_WEIGHT = 63
"""Seven bits. With eight, a CPU that has only AVX2 would overflow, and give other results than a newer one."""


def in_int8(model: onnx.ModelProto, example: Mapping[str, np.ndarray]) -> onnx.ModelProto | None:
    """A copy in int8, or None if there is no large product. The input `example` shows which channels are large."""
    model = copy.deepcopy(model)
    graph = model.graph
    matrices = {each.name: each for each in graph.initializer if len(each.dims) == 2 and min(each.dims) >= _LEAST_WIDTH}
    products = [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in matrices]
    if not products:
        return None
    peaks = _channel_peaks(model, sorted({node.input[0] for node in products}), example)
    nodes = []
    for node in graph.node:
        if node in products:
            nodes += _product(graph, node, numpy_helper.to_array(matrices[node.input[1]]), peaks[node.input[0]])
        else:
            nodes.append(node)
    used = {name for node in nodes for name in node.input}
    for name in matrices.keys() - used:
        graph.initializer.remove(matrices[name])
    graph.ClearField("node")
    graph.node.extend(nodes)
    if all(each.domain != "com.microsoft" for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model


def _channel_peaks(
    model: onnx.ModelProto, names: list[str], example: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """The greatest magnitude in each channel of these values."""
    watched = copy.deepcopy(model)
    watched.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    values = open_session(watched.SerializeToString(), cores()).run(names, example)
    return {name: np.abs(each).reshape(-1, each.shape[-1]).max(axis=0) for name, each in zip(names, values)}


def _product(
    graph: onnx.GraphProto, node: onnx.NodeProto, weights: np.ndarray, peaks: np.ndarray
) -> list[onnx.NodeProto]:
    """The nodes that take the place of one product. Their constants are added to the graph."""
    nodes: list[onnx.NodeProto] = []

    def step(operator: str, *inputs: str | np.ndarray, domain: str = "") -> str:
        name = f"{node.output[0]}_int8_{len(nodes)}"
        names = [each if isinstance(each, str) else f"{name}_{place}" for place, each in enumerate(inputs)]
        graph.initializer.extend(
            numpy_helper.from_array(each, own) for each, own in zip(inputs, names) if not isinstance(each, str)
        )
        nodes.append(helper.make_node(operator, names, [name], domain=domain))
        return name

    def times(values: str, matrix: np.ndarray) -> str:
        scales = np.maximum(np.abs(matrix).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        rounded = np.rint(matrix / scales).astype(np.int8)
        return step("DynamicQuantizeMatMul", values, rounded, scales, domain="com.microsoft")

    values = node.input[0]
    if weights.shape[0] > weights.shape[1]:  # An MLP's second layer, whose input has the huge tokens.
        largest = step("ReduceMax", step("Abs", values), np.array([-1]))
        largest = step("Max", largest, np.array(0.5, np.float32))
        step("Mul", times(step("Div", values, largest), weights), largest)
    else:  # SmoothQuant (Xiao et al., 2023): a large channel is scaled down, and its weights up.
        factors = np.sqrt(np.maximum(peaks, 1e-3) / np.maximum(np.abs(weights).max(axis=1), 1e-6))
        times(step("Mul", values, 1 / factors), weights * factors[:, None])
    nodes[-1].output[0] = node.output[0]
    return nodes
