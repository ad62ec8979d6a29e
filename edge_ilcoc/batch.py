"""The photos of one class in one lesson, gathered in memory that does not grow with their number."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from .backbone import Seen
from .calibration.summary import RANK, Array, Summary

Fingerprints: TypeAlias = NDArray[np.uint64]

CHUNK = 256  # embeddings that wait to be summarised together
ODD = 8  # of the photos farthest from the rest, kept so that a stray is noticed among thousands


def fingerprints(values: set[int]) -> Fingerprints:
    return np.array(sorted(values), np.uint64)


@dataclass(frozen=True)
class Example:
    name: str
    fingerprint: int
    embedding: Array


def stack(examples: Sequence[Example]) -> Array:
    return np.stack([example.embedding for example in examples])


@dataclass
class Batch:
    room: int | None  # examples to keep; None keeps all
    given: int = 0  # readable photos, repeats included
    photos: set[int] = field(default_factory=set)
    unreadable: list[str] = field(default_factory=list)  # the message for each
    examples: list[Example] = field(default_factory=list)  # a fair sample, in no order that depends on the caller
    odd: list[Example] = field(default_factory=list)
    repeat: Example | None = None  # a frame given alone, which adds no view but may be meant as a correction
    _waiting: list[Example] = field(default_factory=list)
    _summary: Summary | None = None

    def add(self, seen: Seen) -> None:
        if seen.error:
            self.unreadable.append(seen.error)
            return
        self.given += 1
        self.repeat = None
        if seen.repeat and self.given == 1:
            self.repeat = Example(seen.item.name, seen.fingerprint, seen.values["embedding"])
        elif seen.values and not seen.repeat and seen.fingerprint not in self.photos:
            self.photos.add(seen.fingerprint)
            self._waiting.append(Example(seen.item.name, seen.fingerprint, seen.values["embedding"]))
            if self.room is not None and len(self._waiting) == CHUNK:
                self.settle()

    def settle(self) -> None:
        """Take in the photos that wait. Call it after the last one."""
        waiting, self._waiting = sorted(self._waiting, key=lambda example: example.fingerprint), []
        self.examples = sorted(self.examples + waiting, key=lambda example: example.fingerprint)
        if self.room is not None and len(self.photos) > self.room and waiting:
            self._summary = Summary.of(stack(waiting), 2 * RANK).merged(self._summary, 2 * RANK)
            self.examples, rest = self.examples[: self.room], self.odd + self.examples[self.room :]
            offsets = ((stack(rest) - self._summary.centre) ** 2).sum(axis=1)
            self.odd = [rest[place] for place in np.argsort(-offsets)[:ODD]]

    @property
    def complete(self) -> bool:
        """Whether `examples` holds every photo."""
        return self._summary is None

    def summary(self, known: Container[int]) -> Summary | None:
        """Of the photos that are not `known`. Only a complete batch can leave some out."""
        if not self.complete:
            return None if all(photo in known for photo in self.photos) else self._summary
        new = [example for example in self.examples if example.fingerprint not in known]
        return Summary.of(stack(new), 2 * RANK) if new else None
