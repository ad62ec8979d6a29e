"""One class's network and centre, and their file. It holds no pixels and no paths."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..batch import Fingerprints
from ..calibration.summary import Array
from ..errors import IlcocError
from ..presets import Preset, Training
from ..runtime import Tensors
from ..tensors import ANY_COUNT, expect
from . import layout

TAIL = 0.05  # the share of a class's photos that may lie beyond its `reach`


@dataclass(frozen=True)
class PaperHead:
    """D = ‖φ(x) − c‖²."""

    weights: Tensors  # of φ, as `layout.shapes` lists them
    centre: Array
    reach: float  # the D within which 95% of fresh photos of the class should lie
    training: Training  # as it was for this head; later lessons may change the bank's
    photos: Fingerprints
    negatives: Fingerprints  # of `--not` photos; the other classes of its task are not listed
    independent: bool

    def tensors(self) -> Tensors:
        return {
            **self.weights,
            **{f"training.{name}": np.array(value, np.float64) for name, value in vars(self.training).items()},
            "centre": self.centre,
            "reach": np.array(self.reach, np.float32),
            "photos": self.photos,
            "negatives": self.negatives,
            "independent": np.array(self.independent),
        }


def load(tensors: Tensors, preset: Preset) -> PaperHead:
    network = layout.network_of(preset)
    settings = {name: float(expect(tensors, f"training.{name}", np.float64)) for name in vars(network.training)}
    try:
        training = network.training.changed(settings)
    except IlcocError as error:
        raise ValueError("its training settings are impossible") from error
    head = PaperHead(
        {name: expect(tensors, name, np.float32, *shape) for name, shape in layout.shapes(preset).items()},
        expect(tensors, "centre", np.float32, network.latent),
        float(expect(tensors, "reach", np.float32)),
        training,
        expect(tensors, "photos", np.uint64, ANY_COUNT[1:]),
        expect(tensors, "negatives", np.uint64, ANY_COUNT),
        bool(expect(tensors, "independent", np.bool_)),
    )
    if tensors.keys() != head.tensors().keys():
        raise ValueError("it holds more than a head")
    variances = (value for name, value in head.weights.items() if name.endswith("running_var"))
    if head.reach < 0 or any(each.min() < 0 for each in variances):
        raise ValueError("its statistics are impossible")
    return head
