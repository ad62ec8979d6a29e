"""The newest frame of a source. A thread drains the source, so that no backlog can form."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing

from ..errors import IlcocError
from .frames import Frame

FIRST_RETRY, LAST_RETRY = 0.25, 4.0  # seconds between attempts to reconnect, doubling


class Feed:
    """Entering it waits for the first frame, or raises. A recording plays at its own speed, as a camera would."""

    def __init__(self, play: Callable[[], Generator[Frame]], name: str, timeout: float, reconnect: bool) -> None:
        self.name, self.timeout = name, timeout
        self.newest: Frame | None = None
        self.problem: str | None = None  # why no frames come at the moment
        self._play, self._reconnect = play, reconnect
        self._error: Exception | None = None
        self._arrived = -math.inf
        self._news = threading.Condition()
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="feed", daemon=True)

    def __enter__(self) -> Feed:
        self._thread.start()
        try:
            # Opening, and then the wait for a key frame, may each take the timeout.
            if self.after(None, 2 * self.timeout) is None:
                raise IlcocError(f"{self.name} gave no picture. Check that it plays elsewhere.")
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        self._thread.join(1)  # one that is stuck in a read ends at its timeout

    def close(self) -> None:
        self._closed.set()
        with self._news:
            self._news.notify_all()

    @property
    def ended(self) -> bool:
        return self._closed.is_set()

    @property
    def flowing(self) -> bool:
        """Whether the newest frame shows the scene as it is now."""
        return not (self.ended or self.problem) and time.monotonic() - self._arrived < self.timeout

    def after(self, last: Frame | None, timeout: float) -> Frame | None:
        """The newest frame, as soon as that is not `last`. None if the time runs out or the source has ended."""
        with self._news:
            self._news.wait_for(lambda: self.newest is not last or self.ended, timeout)
            if self.newest is not last:
                return self.newest
        if self._error:
            raise self._error
        return None

    def _run(self) -> None:
        delay = FIRST_RETRY
        try:
            while not self.ended:
                before = self.newest
                try:
                    self._drain()
                    problem = f"{self.name} has closed the stream."
                except IlcocError as error:
                    if not self._worth_retrying():
                        raise
                    problem = str(error)
                if not self._worth_retrying():
                    return
                self.problem = problem
                delay = FIRST_RETRY if self.newest is not before else min(2 * delay, LAST_RETRY)
                self._closed.wait(delay)
        except Exception as error:  # raised again in the thread that asks for frames
            self._error = None if self.ended else error
        finally:
            self.close()

    def _worth_retrying(self) -> bool:
        """Only a live source that has worked is. With any other, the address is probably wrong."""
        return self._reconnect and not self.ended and self.newest is not None and self.newest.position is None

    def _drain(self) -> None:
        start = None
        with closing(self._play()) as frames:
            for frame in frames:
                if frame.position is not None:
                    start = start or time.monotonic() - frame.position
                    self._closed.wait(start + frame.position - time.monotonic())
                if self.ended:
                    return
                with self._news:
                    self.newest, self.problem, self._arrived = frame, None, time.monotonic()
                    self._news.notify_all()
