"""`Video`: frames from anywhere, to teach from or to watch."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sized
from itertools import chain, count, islice, takewhile
from typing import TypeAlias

import numpy as np
from PIL import Image

from ..errors import IlcocError
from ..photos import Item, Photo
from . import addresses
from .decoding import decode
from .feed import Feed
from .frames import Frame

Source: TypeAlias = "str | os.PathLike[str] | int | Callable[[], Photo] | Iterable[Photo]"

RATE = 10  # frames a second that are taught from; those between are near-copies
SECONDS = 10.0  # for which a camera is taught from, unless told otherwise
TIMEOUT = 5.0
EXPOSURE = 1.0  # seconds that a camera needs after it is switched on, before its frames are bright enough


class Video:
    """A video file, a camera's number or device, a stream's URL, a function that takes a frame, or frames.

    `Bank.learn` keeps only its distinct views. `frames` and `seconds` limit how much of it is read,
    and a source that sends nothing for `timeout` seconds has failed.
    """

    def __init__(
        self, source: Source, *, frames: int | None = None, seconds: float | None = None, timeout: float = TIMEOUT
    ) -> None:
        for what, value in (("frames", frames), ("seconds", seconds), ("timeout", timeout)):
            if value is not None and not 0 < value < 1e9:
                raise IlcocError(f"{what} cannot be {value}. Give a number above 0.")
        self._source: str | Callable[[], Photo] | Iterable[Photo]
        if isinstance(source, str | os.PathLike | int):
            self._source = str(source) if isinstance(source, int) else os.fspath(source)
        elif callable(source) or (isinstance(source, Iterable) and not isinstance(source, bytes)):
            self._source = source
        else:
            raise IlcocError(f"A {type(source).__name__} is not a video. Give a path, a URL, a function or frames.")
        self.frames, self.seconds, self.timeout = frames, seconds, timeout

    @classmethod
    def of(cls, source: Source | Video) -> Video:
        return source if isinstance(source, Video) else cls(source)

    @property
    def name(self) -> str:
        """Fit to print: it holds no password."""
        if not isinstance(self._source, str):
            return "the camera"
        return f"camera {self._source}" if addresses.is_camera(self._source) else addresses.shown(self._source)

    def __repr__(self) -> str:
        return f"Video({self.name!r})"

    def __iter__(self) -> Iterator[Photo]:
        return (frame.photo() for frame in self._sample())

    def items(self) -> Iterator[Item]:
        """Its frames, each under a name by which a person can find it."""
        for number, frame in enumerate(self._sample(), start=1):
            place = f"frame {number}" if frame.position is None else f"at {frame.position:.1f} s"
            yield Item(f"{self.name} {place}", frame.photo(), frame=True)

    def feed(self) -> Feed:
        """Its newest frame, for as long as it lasts. A camera or a stream that drops is opened again."""
        return Feed(self._play, self.name, self.timeout, reconnect=isinstance(self._source, str))

    def _play(self) -> Generator[Frame]:
        source = self._source
        if isinstance(source, str):
            yield from decode(source, self.timeout)
        elif isinstance(source, Sized) and isinstance(source, Iterable):  # all there already, so a recording
            yield from (Frame(photo, number / RATE) for number, photo in enumerate(source))
        else:
            for photo in (source() for _ in count()) if callable(source) else source:
                yield Frame(photo.copy() if isinstance(photo, np.ndarray | Image.Image) else photo)  # a reused buffer

    def _sample(self) -> Iterator[Frame]:
        return islice(self._timed(), self.frames)

    def _timed(self) -> Iterator[Frame]:
        played = self._play()
        first = next(played, None)
        if first is None:
            raise IlcocError(f"{self.name} gave no picture. Check that it plays elsewhere.")
        frames = (frame for frame in chain([first], played))
        if first.position is not None:
            yield from _spaced(frames, self.seconds or math.inf)
        elif isinstance(self._source, str) or callable(self._source):
            yield from self._record(frames, self.seconds or (math.inf if self.frames else SECONDS))
        else:
            yield from takewhile(lambda frame: frame.taken - first.taken < (self.seconds or math.inf), frames)

    def _record(self, frames: Generator[Frame], seconds: float) -> Iterator[Frame]:
        """From a live source: the newest frame each time, however long the last one took to learn."""
        with Feed(lambda: frames, self.name, self.timeout, reconnect=False) as feed:
            if isinstance(self._source, str) and addresses.is_camera(self._source):
                time.sleep(EXPOSURE)
            frame, end = None, time.monotonic() + seconds
            while (now := time.monotonic()) < end:
                frame = feed.after(frame, self.timeout)
                if frame is None:
                    raise IlcocError(f"{self.name} stopped sending frames. Check the camera, and try again.")
                yield frame
                time.sleep(max(now + 1 / RATE - time.monotonic(), 0))


def _spaced(frames: Iterable[Frame], seconds: float) -> Iterator[Frame]:
    """From a recording: the first frame of each tick."""
    last = None
    for frame in frames:
        assert frame.position is not None
        if frame.position >= seconds:
            return
        if (tick := int(frame.position * RATE + 1e-6)) != last:
            last = tick
            yield frame
