"""One frame, converted only when someone looks at it, and a cheap way to tell whether two differ."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from .. import photos
from ..photos import Item, Photo
from ..state import WHOLE, Crop

if TYPE_CHECKING:
    from av import VideoFrame

Glance: TypeAlias = NDArray[np.int16]
"""(CELLS, CELLS, 3) the mean colour of each cell of a grid over the region of interest."""

CELLS = 32
STIRRED = 14  # levels of 255, in any one cell; above a camera's noise and flicker, which average out in a cell


@dataclass(frozen=True)
class Frame:
    content: Photo = field(repr=False)
    position: float | None = None  # seconds into a recording; None from a camera
    taken: float = field(default_factory=time.monotonic)

    def photo(self) -> Photo:
        """In a form that a `Bank` takes."""
        return self.content

    def image(self, side: int = 1 << 16) -> Image.Image:
        """Upright, and shrunk where that is quicker, but not below `side` pixels."""
        return Image.fromarray(photos.read(Item("a frame", self.content), side))

    def glance(self, crop: Crop = WHOLE) -> Glance:
        left, top, width, height = crop
        image = self.image(math.ceil(CELLS / min(width, height)))
        # Rounded inwards, so that nothing outside the region shows.
        x, y = min(math.ceil(left * image.width), image.width - 1), min(math.ceil(top * image.height), image.height - 1)
        box = x, y, max(int((left + width) * image.width), x + 1), max(int((top + height) * image.height), y + 1)
        return np.asarray(image.resize((CELLS, CELLS), Image.Resampling.BOX, box), np.int16)


@dataclass(frozen=True)
class DecodedFrame(Frame):
    """A frame as FFmpeg left it: in its own colour format, and perhaps on its side."""

    content: VideoFrame = field(repr=False)  # type: ignore[assignment]

    def photo(self) -> Photo:
        return self._upright(1)

    def image(self, side: int = 1 << 16) -> Image.Image:
        return Image.fromarray(self._upright(max(min(self.content.width, self.content.height) // side, 1)))

    def _upright(self, shrink: int) -> photos.Pixels:
        from av.video.reformatter import VideoReformatter

        frame = self.content
        # A converter of its own, because the frame's is not safe to share between threads.
        rgb = VideoReformatter().reformat(
            frame, frame.width // shrink, frame.height // shrink, "rgb24", interpolation="AREA", threads=1
        )
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray(), round(frame.rotation / 90)), np.uint8)


def stirred(now: Glance, before: Glance) -> bool:
    """Whether anything has moved."""
    return bool(np.abs(now - before).max() > STIRRED)


def likeness(first: Glance, second: Glance) -> float:
    """The correlation of two pictures' patterns: near 1 for one scene, whatever the light."""
    a, b = (each - each.mean(axis=(0, 1)) for each in (first, second))
    return float((a * b).sum() / max(np.linalg.norm(a) * np.linalg.norm(b), 1))
