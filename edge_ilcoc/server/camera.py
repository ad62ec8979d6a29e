"""The device's own camera, opened once and shared by the page and MQTT."""

from __future__ import annotations

import io
import logging
import threading
from contextlib import ExitStack

from ..bank import Bank
from ..live.mqtt import Publisher
from ..live.readings import Reading
from ..live.video import Video
from ..live.watching import Watcher

SIDE = 360  # pixels across the region of interest, enough for any backbone

log = logging.getLogger(__name__)


class Camera:
    def __init__(self, bank: Bank, video: Video, mqtt: str | None = None) -> None:
        self.reading = Reading("unavailable", problem="No frame has been seen yet.")
        self._bank, self._feed = bank, video.feed()
        self._publisher = Publisher(mqtt) if mqtt else None
        self._thread = threading.Thread(target=self._watch, name="watch", daemon=True)
        self._stack = ExitStack()

    def __enter__(self) -> Camera:
        with ExitStack() as stack:
            if self._publisher:
                stack.enter_context(self._publisher)
            stack.enter_context(self._feed)
            self._thread.start()
            stack.callback(self._thread.join)
            stack.callback(self._feed.close)  # which ends the thread
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def live(self) -> bool:
        return self._feed.flowing

    def jpeg(self) -> bytes | None:
        """The newest frame, unless frames have stopped."""
        frame = self._feed.newest
        if frame is None or not self.live:
            return None
        file = io.BytesIO()
        frame.image(int(SIDE / min(self._bank.crop()[2:]))).save(file, "JPEG", quality=90)
        return file.getvalue()

    def _watch(self) -> None:
        problem = f"{self._feed.name} has ended."
        try:
            for reading in Watcher(self._bank).follow(self._feed):
                self._report(reading)
                if reading.problem and not self.live:
                    log.warning("%s", reading.problem)
        except Exception as error:  # the service goes on without it
            log.warning("%s", problem := f"{self._feed.name} has failed: {error}")
        self._report(Reading("unavailable", previous=self.reading.label, problem=problem))

    def _report(self, reading: Reading) -> None:
        self.reading = reading
        if self._publisher:
            self._publisher.publish(reading)
