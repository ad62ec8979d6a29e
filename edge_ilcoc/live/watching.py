"""`watch`: a steady label for a source, with the model at rest while nothing moves."""

from __future__ import annotations

import os
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.decision import RIVALS
from ..errors import IlcocError, PhotoError
from .feed import Feed
from .frames import Frame, Glance, stirred
from .mqtt import Publisher
from .readings import STEADY, Reading, Vote
from .unsure import MOST_UNSURE, Unsure
from .video import Source, Video

if TYPE_CHECKING:
    from ..bank import Bank
    from ..state import State

REFRESH = 2.0  # seconds after which even a still scene is predicted again
REST = 0.15  # seconds between looks at a still scene
POLL = 0.25  # seconds between checks on a source that sends nothing


def watch(
    bank: Bank,
    source: Source | Video,
    *,
    steady: int = STEADY,
    strictness: float | None = None,
    mqtt: str | None = None,
    unsure: str | os.PathLike[str] | None = None,
    most_unsure: int = MOST_UNSURE,
) -> Generator[Reading]:
    """A reading each time the model runs, and one when frames stop. It ends with the source, or when closed.

    The label is a vote of `steady` frames. `mqtt` is a broker's URL, and `unsure` a folder for doubtful frames.
    """
    video = Video.of(source)
    watcher, publisher = Watcher(bank, steady, strictness), Publisher(mqtt) if mqtt else None
    bank.predict(np.zeros((8, 8, 3), np.uint8), strictness=strictness)  # refuse an empty bank, and load the model
    with ExitStack() as stack:
        feed = stack.enter_context(video.feed())
        folder = None if unsure is None else Unsure(unsure, most_unsure)
        if publisher:
            stack.enter_context(publisher)
        for reading in watcher.follow(feed):
            if publisher:
                publisher.publish(reading)
            if folder:
                folder.offer(reading, bank.crop())
            yield reading


class Watcher:
    def __init__(self, bank: Bank, steady: int = STEADY, strictness: float | None = None) -> None:
        self._bank, self._strictness, self._vote = bank, strictness, Vote(steady)
        self._last: Reading | None = None
        self._state: State | None = None  # of the bank, when the model last ran
        self._scene: Glance | None = None  # likewise; against the frame before, a slow drift would never show
        self._due = 0.0
        self._awake = 0  # frames still to predict, so that the vote settles after the last movement

    def follow(self, feed: Feed) -> Iterator[Reading]:
        last, seen = None, time.monotonic()
        broken: str | None = None
        while True:
            reading = None
            if frame := feed.after(last, POLL):
                last = frame
                try:
                    reading = self._look(frame)
                    seen, broken = time.monotonic(), None
                except PhotoError as error:  # one torn frame is no news, but nothing else for long is
                    broken = str(error)
                except IlcocError as error:  # the bank is empty or damaged, which another process may mend
                    reading, seen = self._unavailable(str(error)), time.monotonic()
            elif feed.ended:
                if broken and self._last is None:
                    raise IlcocError(broken)
                return
            if not reading and (feed.problem or time.monotonic() - seen > feed.timeout):
                reading = self._unavailable(feed.problem or broken or f"{feed.name} has stopped sending frames.")
            if reading:
                self._last = reading
                yield reading
            if frame and not self._awake:
                time.sleep(REST)

    def _look(self, frame: Frame) -> Reading | None:
        """A reading, unless nothing can have changed."""
        state, scene = self._bank.state(), frame.glance(self._bank.crop())
        if state != self._state:
            self._vote.clear()  # those answers came from another bank
        if state != self._state or self._scene is None or stirred(scene, self._scene):
            self._awake = self._vote.frames
        elif not self._awake and time.monotonic() < self._due:
            return None
        prediction = self._bank.predict(frame.photo(), top=RIVALS, strictness=self._strictness)
        self._vote.add(prediction)
        self._state, self._scene, self._due = state, scene, time.monotonic() + REFRESH
        if self._awake:
            self._awake -= 1
        elif prediction.label != self._vote.label:  # the timer has found a change too slight to see
            self._awake = self._vote.frames
        label, last = self._vote.label, self._last
        same = last is not None and last.event != "unavailable" and last.label == label
        return Reading("update" if same else "change", label, self._vote.confidence, self._label, prediction, frame)

    def _unavailable(self, problem: str) -> Reading | None:
        """A reading, unless the last one said so already."""
        self._state, self._awake = None, 0
        if self._last and self._last.event == "unavailable":
            return None
        return Reading("unavailable", previous=self._label, problem=problem)

    @property
    def _label(self) -> str | None:
        return self._last.label if self._last else None
