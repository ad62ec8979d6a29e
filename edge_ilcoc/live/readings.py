"""What `watch` reports, and the vote that steadies it."""

from __future__ import annotations

from collections import Counter, deque
from dataclasses import dataclass, field
from datetime import datetime, timezone
from statistics import fmean
from typing import Any, Literal

from ..errors import IlcocError
from ..predictions import Prediction
from .frames import Frame

STEADY = 5
MOST_STEADY = 1000


def _now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


@dataclass(frozen=True)
class Reading:
    """`change` is a new label, or the first after a gap; `update` is the same label again."""

    event: Literal["change", "update", "unavailable"]
    label: str | None = None  # steadied over frames; None for unknown, and while unavailable
    confidence: float = 0.0
    previous: str | None = None  # the label before this reading
    prediction: Prediction | None = None  # of this frame alone
    frame: Frame | None = None
    problem: str | None = None  # why it is unavailable
    time: str = field(default_factory=_now)

    def as_dict(self) -> dict[str, Any]:
        """What `watch --json` prints and MQTT carries."""
        fields = {"event": self.event, "time": self.time, "label": self.label, "confidence": round(self.confidence, 4)}
        if self.event != "update":
            fields["previous"] = self.previous
        if self.prediction is None:
            return {**fields, "problem": self.problem}
        return {**fields, "candidates": self.prediction.as_dict()["candidates"]}


class Vote:
    """The label that most of the last few frames got. It holds until another has a majority, or it has no vote."""

    def __init__(self, frames: int) -> None:
        if not 1 <= frames <= MOST_STEADY:
            raise IlcocError(f"Cannot steady the label over {frames} frames. Give 1 to {MOST_STEADY}.")
        self.frames = frames
        self.label: str | None = None
        self._recent: deque[Prediction] = deque(maxlen=frames)

    def clear(self) -> None:
        self._recent.clear()

    def add(self, prediction: Prediction) -> None:
        self._recent.append(prediction)
        votes = Counter(each.label for each in reversed(self._recent))  # so that a tie goes to the newest
        leader, most = votes.most_common(1)[0]
        if 2 * most > len(self._recent) or not votes[self.label]:
            self.label = leader

    @property
    def confidence(self) -> float:
        return fmean(each.confidence for each in self._recent if each.label == self.label)
