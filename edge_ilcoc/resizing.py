"""From a photo's pixels to the backbone's square, by the two graphs that `export` puts first."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from .graphs import graph
from .photos import Pixels
from .runtime import Stage, Tensors
from .state import Crop

BLOCK = 4  # lines of the square that one small matrix product makes; every preset's side is a multiple


def stages(crop: Crop, side: int) -> tuple[Stage, Stage]:
    left, top, width, height = crop
    middles = (np.arange(side) + 0.5).reshape(-1, BLOCK, 1)
    region = {"crop_from": [top, left], "crop_to": [top + height, left + width], "side": side, "middles": middles}
    shapes = {"by_line": [side, -1], "by_column": [-1, 3 * side], "square": [1, 3, side, side]}
    return (
        Stage(graph("taps"), {name: np.array(value, np.float32) for name, value in region.items()}),
        Stage(graph("resize"), {name: np.array(value, np.int64) for name, value in shapes.items()}),
    )


def squash(image: Pixels, crop: Crop, side: int) -> Tensors:
    """`pixels` (1, 3, side, side), of the crop."""
    return _for_size(image.shape, crop, side)(image=image)


@lru_cache(maxsize=16)
def _for_size(shape: tuple[int, ...], crop: Crop, side: int) -> Stage:
    taps, resize = stages(crop, side)
    return Stage(resize.model, resize.constants | taps(image=np.empty(shape, np.uint8)))
