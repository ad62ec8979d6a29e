"""Keeping one frame of each view.

A hundred frames of one view are one photo's worth of evidence. Counted as a hundred, they would say that
the class hardly varies, and its sphere would shut out every fresh photo.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice, pairwise
from statistics import median

import numpy as np
from PIL import Image

from ..backbone import Seen
from ..batch import CHUNK
from ..calibration.summary import Array, Summary
from ..errors import PhotoError
from ..photos import Item
from ..presets import Preset
from .addresses import is_video
from .frames import Frame, Glance, likeness
from .video import Video

# Two frames are one view if ‖z − z′‖² is under either of these. They were chosen on shaky videos of training photos.
SAME_VIEW = {"accurate": 0.05, "fast": 0.025}  # times ‖z‖²; more would join distinct views of a fixed scene
SAME_PIXELS = 0.001  # in its place for a paper preset, whose z is the small image itself
CLOSE = 0.3  # times the mean between the class's views: the more a class varies, the more a shake changes a view
REMEMBERED = 1024  # views that a frame is compared with
ONE_SCENE = 0.9  # `likeness`: of successive frames over 0.95, and of successive training photos under 0.75
PEEKED = 8  # pictures that show whether a run of them comes from a camera


@dataclass(frozen=True)
class Footage:
    """Items among which some are frames."""

    items: Iterable[Item]

    def __iter__(self) -> Iterator[Item]:
        return iter(self.items)


def video_of(given: object) -> Video | None:
    """The video that `given` is or names."""
    if isinstance(given, str | os.PathLike) and is_video(os.fspath(given)):
        return Video(given)
    return given if isinstance(given, Video) else None


class Views:
    """The views that one process has taught, so that a later lesson does not count them again. Never stored."""

    def __init__(self) -> None:
        self._embeddings: dict[int, Array] = {}  # by fingerprint, oldest first
        self._last: Glance | None = None  # of the last picture that was given in memory
        self._lock = threading.Lock()

    def clear(self) -> None:
        with self._lock:
            self._embeddings, self._last = {}, None

    def recognise(self, items: Iterable[Item]) -> Iterable[Item]:
        """As `Footage` if they are frames, also where a caller hands over a camera's arrays without saying so."""
        if isinstance(items, Footage):
            return items
        rest = iter(items)
        first = list(islice(rest, PEEKED))
        items = items if isinstance(items, list) else chain(first, rest)
        if any(item.frame for item in first):
            return Footage(items)
        try:
            glances = [Frame(item.source).glance() for item in first if _is_raw(item)]  # type: ignore[arg-type]
        except PhotoError:  # it is reported when it is read
            return items
        if not glances:
            return items
        before, self._last = self._last, glances[-1]
        run = [before, *glances] if before is not None and len(glances) == 1 else glances
        if len(run) < 2 or median(likeness(*pair) for pair in pairwise(run)) < ONE_SCENE:
            return items
        return Footage(replace(item, frame=_is_raw(item)) for item in items)

    def distinct(self, seen: Iterable[Seen], preset: Preset, had: set[int], own: Summary | None) -> Iterator[Seen]:
        """Mark each frame that repeats a view, and each photo that the class `had`.

        `own` summarises the class as it is, for the views that other processes taught it.
        """
        with self._lock:
            recalled = [z for fingerprint, z in self._embeddings.items() if fingerprint in had]
        unrecalled = own if len(recalled) < len(had) else None
        same = SAME_VIEW.get(preset.name, SAME_PIXELS)
        kept = _Recent(preset.width, recalled)

        def settle(waiting: list[Seen]) -> Iterator[Seen]:
            close = CLOSE * max(_usual_gap([_embedding(each) for each in waiting]), _usual_gap(recalled))
            for each in waiting:
                z, known = _embedding(each), each.fingerprint in had
                near = max(same * float(z @ z), close)
                # Half of a fresh photo's distance from the nearest one lies within the span of them all.
                repeat = kept.nearest(z) <= near or (unrecalled is not None and _off_span(z, unrecalled) <= near / 2)
                if known or not repeat:
                    kept.add(z)
                    self._remember(each.fingerprint, z)
                yield replace(each, repeat=known or repeat)

        # Plain repeats go at once. The rest wait until it is clear how far apart this class's views lie.
        waiting: list[Seen] = []
        fresh = _Recent(preset.width)
        for each in seen:
            if not (each.item.frame and each.values):
                yield replace(each, repeat=each.fingerprint in had)
            elif fresh.nearest(z := _embedding(each)) <= same * float(z @ z):
                yield replace(each, repeat=True)
            else:
                fresh.add(z)
                waiting.append(replace(each, item=replace(each.item, source=b"")))  # its pixels need not wait
            if len(waiting) == CHUNK:
                yield from settle(waiting)
                waiting = []
        yield from settle(waiting)

    def _remember(self, fingerprint: int, embedding: Array) -> None:
        with self._lock:
            self._embeddings[fingerprint] = embedding
            if len(self._embeddings) > REMEMBERED:
                del self._embeddings[next(iter(self._embeddings))]


class _Recent:
    """The last REMEMBERED embeddings, as one matrix."""

    def __init__(self, width: int, embeddings: Iterable[Array] = ()) -> None:
        self._rows, self._lengths = np.empty((REMEMBERED, width), np.float32), np.empty(REMEMBERED, np.float32)
        self._count = 0
        for z in embeddings:
            self.add(z)

    def add(self, z: Array) -> None:
        place = self._count % REMEMBERED
        self._rows[place], self._lengths[place] = z, z @ z
        self._count += 1

    def nearest(self, z: Array) -> float:
        """The squared distance to the nearest."""
        rows, lengths = self._rows[: self._count], self._lengths[: self._count]
        return float((lengths - 2 * np.einsum("nd,d->n", rows, z)).min(initial=np.inf) + z @ z)


def _embedding(seen: Seen) -> Array:
    return np.asarray(seen.values["embedding"], np.float32)


def _usual_gap(embeddings: list[Array]) -> float:
    """The mean squared distance between two of them."""
    return 2 * float(np.var(embeddings, axis=0, ddof=1).sum()) if len(embeddings) > 1 else 0.0


def _off_span(z: Array, summary: Summary) -> float:
    """The squared distance from the flat through a class's photos. It is exact for up to RANK + 1 of them."""
    offset, directions = z - summary.centre, summary.directions  # which are orthogonal
    return float(offset @ offset - ((directions @ offset) ** 2 / np.maximum((directions**2).sum(axis=1), 1e-12)).sum())


def _is_raw(item: Item) -> bool:
    """Whether it is pixels that came from no file."""
    return isinstance(item.source, np.ndarray | Image.Image) and not getattr(item.source, "filename", None)
