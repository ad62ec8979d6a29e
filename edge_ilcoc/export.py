"""Joining the stages that `predict` runs into one ONNX model."""

from __future__ import annotations

import json
from collections.abc import Sequence

import onnx
from onnx import compose, helper, numpy_helper

from .errors import IlcocError
from .graphs import graph
from .runtime import Stage

MOST_BYTES = 2**31 - 2**24


def join(stages: Sequence[Stage], labels: Sequence[str], state_id: str) -> bytes:
    """Stages connect by the names of their inputs and outputs. Their constants become initialisers."""
    if sum(len(stage.model) + sum(each.nbytes for each in stage.constants.values()) for stage in stages) > MOST_BYTES:
        raise IlcocError(
            "This bank is over ONNX's limit of 2 GB. Pack some of its classes into another, and export that."
        )
    stages = [*stages, Stage(graph("answer"))]
    models = [onnx.load_from_string(stage.model) for stage in stages]
    parts = [
        compose.add_prefix_graph(model.graph, f"{place}/", rename_inputs=False, rename_outputs=False, inplace=True)
        for place, model in enumerate(models)
    ]
    constants = [numpy_helper.from_array(value, name) for stage in stages for name, value in stage.constants.items()]
    whole = helper.make_graph(
        [node for part in parts for node in part.node],
        "edge-ilcoc",
        parts[0].input[:1],
        parts[-1].output,
        [*constants, *(tensor for part in parts for tensor in part.initializer)],
    )
    whole.output[-1].type.tensor_type.shape.dim[0].dim_value = len(labels)
    model = helper.make_model(
        whole, producer_name="edge-ilcoc", ir_version=models[-1].ir_version, opset_imports=models[-1].opset_import
    )
    helper.set_model_props(model, {"labels": json.dumps(list(labels)), "state": state_id})
    return bytes(model.SerializeToString())
