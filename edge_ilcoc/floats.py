"""The float form of a quantised backbone, for GPUs. It comes from the bank's own file, with no torch."""

from __future__ import annotations

import onnx
from onnx import helper, numpy_helper


def to_float(model_bytes: bytes) -> bytes:
    """Replace each DynamicQuantizeLinear → MatMulInteger → Cast → Mul with one MatMul on the same weights."""
    model = onnx.load_from_string(model_bytes)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    maker = {name: node for node in graph.node for name in node.output}
    for node in graph.node:
        cast = maker.get(node.input[0]) if node.op_type == "Mul" else None
        product = maker.get(cast.input[0]) if cast and cast.op_type == "Cast" else None
        if product is None or product.op_type != "MatMulInteger":
            continue
        activations, name, _, zero_name = product.input
        (scale_name,) = (source for source in maker[node.input[1]].input if source in weights)
        levels, zero, scale = (numpy_helper.to_array(weights[each]) for each in (name, zero_name, scale_name))
        weights[name] = numpy_helper.from_array((levels.astype("float32") - zero) * scale, name)
        node.CopyFrom(helper.make_node("MatMul", [maker[activations].input[0], name], node.output, node.name))

    needed, nodes = {value.name for value in graph.output}, []
    for node in reversed(graph.node):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    kept = [tensor for name, tensor in weights.items() if name in needed]
    model.graph.CopyFrom(helper.make_graph(nodes[::-1], graph.name, graph.input, graph.output, kept))
    return bytes(model.SerializeToString())
