"""The paper presets in ONNX: the trivial "backbone", and every class's φ side by side.

The weights are inputs, as in all of a bank's score graphs. So a graph is small, and a bank may pass ONNX's 2 GB.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from ..presets import Preset
from . import layout

Shape: TypeAlias = "tuple[int | str, ...]"

LUMA = (0.299, 0.587, 0.114)


class Graph:
    """A graph being written. Each method returns the name of the value that it adds."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.inputs: list[ValueInfoProto] = []

    def input(self, name: str, *shape: int | str) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def op(self, kind: str, *inputs: str, to: str | None = None, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(kind, inputs, [to or f"{kind}{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def floats(self, values: Any, *shape: int) -> str:
        return self.op("Constant", value=numpy_helper.from_array(np.array(values, np.float32).reshape(shape)))

    def ints(self, *values: int) -> str:
        return self.op("Constant", value_ints=values)

    def model(self, outputs: Mapping[str, Shape]) -> bytes:
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in outputs.items()]
        graph = helper.make_graph(self.nodes, "paper", self.inputs, ends)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])
        return bytes(model.SerializeToString())


def pixels_graph(preset: Preset) -> bytes:
    """From `pixels` to an `embedding` that is only the image, grey or RGB, from 0 to 1 and flattened."""
    graph = Graph()
    x = graph.op("Div", graph.input("pixels", "n", 3, preset.pixels, preset.pixels), graph.floats(255))
    if layout.image_shape(preset)[0] == 1:
        x = graph.op("ReduceSum", graph.op("Mul", x, graph.floats(LUMA, 3, 1, 1)), graph.ints(1))
    graph.op("Flatten", x, to="embedding")
    return graph.model({"embedding": ("n", preset.width)})


def distances_graph(preset: Preset, classes: int) -> bytes:
    """From `embedding` to `head_distances` and `boundaries`."""
    graph, network = Graph(), layout.network_of(preset)
    x = graph.op("Reshape", graph.input("embedding", "n", preset.width), graph.ints(-1, *layout.image_shape(preset)))
    x = graph.op(
        "Div", graph.op("Sub", x, graph.floats(network.mean, -1, 1, 1)), graph.floats(network.deviation, -1, 1, 1)
    )
    columns = []
    for head in (f"head{place}" for place in range(classes)):
        offsets = graph.op("Sub", _phi(graph, x, head, preset), graph.input(f"{head}.centre", network.latent))
        columns.append(graph.op("ReduceSumSquare", offsets, graph.ints(1)))
    distances = graph.op("Concat", *columns, axis=1, to="head_distances")
    graph.op("Expand", graph.input("limits", classes), graph.op("Shape", distances), to="boundaries")
    return graph.model({"head_distances": ("n", classes), "boundaries": ("n", classes)})


def _phi(graph: Graph, x: str, head: str, preset: Preset) -> str:
    """What `modules.Phi` computes, from standardised images on."""
    network = layout.network_of(preset)
    layers = layout.convolutions(network)

    def convolve(name: str, x: str) -> str:
        layer = layers[name]
        weight = graph.input(f"{head}.{name}.weight", layer.outputs, layer.inputs, layer.size, layer.size)
        offset = graph.input(f"{head}.{name}.offset", layer.outputs)
        return graph.op("Conv", x, weight, offset, strides=[layer.stride] * 2, pads=[layer.size // 2] * 4)

    if network.residual:
        x = graph.op("Relu", convolve("stem", x))
        for at, block in enumerate(layout.blocks(network)):
            residual = convolve(f"blocks.{at}.second", graph.op("Relu", convolve(f"blocks.{at}.first", x)))
            shortcut = convolve(f"blocks.{at}.shortcut", x) if "shortcut" in block else x
            x = graph.op("Relu", graph.op("Add", residual, shortcut))
        x = graph.op("GlobalAveragePool", x)
    x = graph.op("Flatten", x)
    for at, (inputs, outputs) in enumerate(layout.linears(preset)):
        weight = graph.input(f"{head}.linears.{at}.weight", outputs, inputs)
        x = graph.op("Gemm", graph.op("Relu", x) if at else x, weight, transB=1)
    return x
