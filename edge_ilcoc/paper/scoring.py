"""From the heads of a bank to a graph that measures them all, and the constants of that graph."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from ..calibration.decision import slack_for
from ..calibration.summary import Array
from ..losses import EPSILON
from ..presets import Preset
from ..runtime import Stage, Tensors
from . import layout
from .head import TAIL, PaperHead

if TYPE_CHECKING:
    from ..draft import Draft

# Both were chosen on held-out training images of MNIST.
LOG_DEVIATION = 0.5  # of a class's D; 0.4 to 0.7 from 100 photos up
SHARPNESS = 4.0  # κ; Eq. 2's scores as they are, which is κ = 1, are far too modest


def head_in(draft: Draft, name: str) -> PaperHead:
    head = draft.head_of(name)
    assert isinstance(head, PaperHead)
    return head


def boundary(reach: Array, slack: float) -> Array:
    """The D past which a photo is unknown, taking a class's D as log-normal. reach: (classes,)."""
    logs = np.log(reach + EPSILON) + LOG_DEVIATION * (slack - slack_for(TAIL))
    return np.asarray(np.exp(logs.clip(max=80)), np.float32)  # float32 ends at e⁸⁸


def folded(head: PaperHead, preset: Preset) -> Tensors:
    """Its constants for the graph, with each batch norm folded into the convolution before it."""
    constants = {name: value for name, value in head.weights.items() if name.startswith("linears.")}
    for name in layout.convolutions(layout.network_of(preset)):
        scale = 1 / np.sqrt(head.weights[f"{name}.norm.running_var"] + layout.NORM_EPSILON)
        constants[f"{name}.weight"] = head.weights[f"{name}.conv.weight"] * scale[:, None, None, None]
        constants[f"{name}.offset"] = -head.weights[f"{name}.norm.running_mean"] * scale
    return constants | {"centre": head.centre}


def fit(draft: Draft) -> Tensors:
    from .graphs import distances_graph  # it imports onnx, which `predict` is spared by the cache

    preset, reaches = draft.state.preset, []
    constants: Tensors = {}
    for place, entry in enumerate(draft.whole):
        head = head_in(draft, entry.name)
        constants |= {f"head{place}.{name}": value for name, value in folded(head, preset).items()}
        reaches.append(head.reach)
    return constants | {
        "graph": np.frombuffer(distances_graph(preset, len(reaches)), np.uint8),
        "reach": np.array(reaches),
        "sharpness": np.array(SHARPNESS),
    }


def stage(fitted: Tensors, preset: Preset, slack: float) -> Stage:
    constants = {name: value for name, value in fitted.items() if name.startswith("head")}
    return Stage(fitted["graph"].tobytes(), constants | {"limits": boundary(fitted["reach"], slack)})
