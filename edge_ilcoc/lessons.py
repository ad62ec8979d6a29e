"""What `learn` reports: how well a class is likely to be found, and what would help."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from .batch import Batch, Example
from .calibration.summary import Array
from .losses import Losses
from .state import Entry

FEWEST_FOR_ESTIMATE = 3
STRAY = 3.0  # times the class's median distance. A photo about as near to the average photo is a stray sooner
NARROW = 0.1  # a `spread` under this is one view over and over; hands in a fixed scene have 0.3
GOOD = 0.9


@dataclass
class ClassLesson:
    """How teaching went for one class. Photos are named by path, or by their place in the call."""

    name: str
    photos: int  # that the class has now
    added: int
    skipped: int  # that it had already
    negatives: int
    accuracy: float | None = None  # estimated share found, of fresh photos like the ones just taught
    confused_with: str | None = None
    strays: list[str] = field(default_factory=list)  # unlike the rest of the class
    lookalikes: dict[str, str] = field(default_factory=dict)  # photo: the other class that it is nearer to
    advice: str | None = None
    corrected: int = 0  # photos that were wrongly answered, and now are not
    uncorrected: list[str] = field(default_factory=list)  # photos that still get the wrong answer
    losses: Losses | None = None  # at the last step, if there was gradient descent

    @classmethod
    def of(cls, entry: Entry, batch: Batch, had: int) -> ClassLesson:
        added = entry.photos - had
        advice = "More photos would help: aim for 20, from several sides." if added and entry.photos < 10 else None
        return cls(entry.name, entry.photos, added, batch.given - added, entry.negatives, advice=advice)


@dataclass
class Lesson:
    classes: list[ClassLesson]
    unreadable: list[str]  # a message for each photo that was left out
    state: str  # the bank's id afterwards
    calibration_outdated: bool


def review(
    lesson: ClassLesson, labels: Sequence[str], examples: Sequence[Example], fair: int, distances: Array, spread: float
) -> ClassLesson:
    """Add what held-out `distances` show. The first `fair` examples are a fair sample.

    distances: (examples, classes + 1), of which the last is to the average photo.
    """
    own, nearest = labels.index(lesson.name), distances[:, :-1].argmin(axis=1)
    lookalikes = {example.name: labels[best] for example, best in zip(examples, nearest, strict=True) if best != own}
    rival = next((name for name, _ in Counter(lookalikes.values()).most_common(1)), None)
    accuracy = float((nearest[:fair] == own).mean()) if len(labels) > 1 and fair >= FEWEST_FOR_ESTIMATE else None
    usual = np.median(distances[:fair, own])
    far = np.flatnonzero(distances[:, own] > np.clip(0.9 * distances[:, -1], 1.2 * usual, STRAY * usual))
    strays = [examples[place].name for place in sorted(far.tolist(), key=lambda place: -distances[place, own])]
    advice = lesson.advice or "More photos would add little."
    if spread < NARROW:
        advice = "These photos are nearly the same. More varied ones would help, unless the scene never changes."
    elif lesson.photos >= 10 and accuracy is not None and accuracy < GOOD:
        more = f"More photos would help, of this class and of {rival}."
        advice = (
            more
            if lesson.photos < 100
            else f"More photos would add little. Get closer to what sets it apart from {rival}."
        )
    elif 10 <= lesson.photos < 20:
        advice = "A few more photos would help a little."
    return replace(lesson, accuracy=accuracy, confused_with=rival, strays=strays, lookalikes=lookalikes, advice=advice)
