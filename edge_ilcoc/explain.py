"""Which parts of a photo draw it to a class: hide each part in turn, and see how the answer moves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
from PIL import Image

from .calibration.summary import Array
from .photos import Pixels
from .state import Crop

CELLS = 8  # along each side; a patch hides two by two of them
SIDE = 640
TOWARDS, AGAINST = (255, 64, 0), (0, 128, 255)


def picture(photo: Pixels, crop: Crop, pixels: int, distances: Callable[[Iterable[Pixels]], Array]) -> Image.Image:
    """The region of interest, tinted. `distances` gives (n, classes) for n whole images."""
    left, top, width, height = np.array(crop) * (photo.shape[1::-1] * 2)
    region = Image.fromarray(photo).crop((int(left), int(top), int(np.ceil(left + width)), int(np.ceil(top + height))))
    side = max(pixels // CELLS, 4) * CELLS
    square, step = np.asarray(region.resize((side, side), Image.Resampling.BILINEAR)), side // CELLS
    corners = list(product(range(-1, CELLS), range(-1, CELLS)))

    def cells(row: int, column: int, size: int) -> tuple[slice, slice]:
        return slice(max(row, 0) * size, (row + 2) * size), slice(max(column, 0) * size, (column + 2) * size)

    def hidden(row: int, column: int) -> Pixels:
        # A soft-edged fade to the patch's own colour: a hard grey square would be a stranger thing than what it hides.
        mask, part = np.zeros((CELLS, CELLS), np.uint8), cells(row, column, step)
        mask[cells(row, column, 1)] = 255
        cover = np.asarray(Image.fromarray(mask).resize((side, side), Image.Resampling.BILINEAR))[..., None] / 255
        return np.asarray(square * (1 - cover) + np.median(square[part], axis=(0, 1)) * cover, np.uint8)

    logs = np.log(distances([square, *(hidden(*corner) for corner in corners)]))
    best = logs[0].argmin()
    lead = -logs[:, best]
    if logs.shape[1] > 1:  # against the nearest others, so that what all classes share does not count
        lead += logs[:, np.argsort(logs[0])[1:4]].mean(axis=1)
    heat = np.zeros((CELLS, CELLS), np.float32)
    for (row, column), loss in zip(corners, lead[0] - lead[1:], strict=True):
        heat[cells(row, column, 1)] += loss

    size = tuple(max(round(each * SIDE / max(region.size)), 1) for each in region.size)
    shown = region.resize((size[0], size[1]), Image.Resampling.BICUBIC)
    smooth = np.asarray(
        Image.fromarray(heat / max(abs(heat).max(), 1e-6)).resize(shown.size, Image.Resampling.BICUBIC)
    )[..., None]
    alpha, grey = 0.7 * abs(smooth).clip(max=1) ** 1.5, np.asarray(shown.convert("L"))[..., None]
    tinted = (np.asarray(shown) / 2 + grey / 2) * (1 - alpha) + np.where(smooth > 0, TOWARDS, AGAINST) * alpha
    return Image.fromarray(tinted.astype(np.uint8))
