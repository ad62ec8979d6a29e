"""An answer, as the API gives it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .backbone import Seen
from .state import Entry


@dataclass(frozen=True)
class Candidate:
    label: str
    confidence: float
    distance: float  # D; a fresh photo of a middling class lies at about 1


@dataclass(frozen=True)
class Prediction:
    path: str | None  # None for a photo given in memory
    label: str | None = None  # None for unknown
    confidence: float = 0.0  # that the nearest class is right, given that the photo shows a taught class
    candidates: tuple[Candidate, ...] = ()  # best first
    strangeness: float = 0.0  # D over the nearest class's boundary; past 1 the answer is unknown
    error: str | None = None

    @classmethod
    def of(cls, seen: Seen, entries: Sequence[Entry], top: int) -> Prediction:
        if seen.error:
            return cls(seen.item.path, error=seen.error)
        values = seen.values
        distances, order, chances = values["head_distances"], values["ranking"].tolist(), values["chances"].tolist()
        if top > len(order):  # the classes after the rivals have no share of the confidence
            order, chances = np.argsort(distances, kind="stable").tolist(), chances + [0.0] * len(entries)
        candidates = tuple(
            Candidate(entries[place].name, chance, float(distances[place]))
            for place, chance in zip(order[:top], chances, strict=False)
        )
        label = None if values["verdict"][0] < 0 else candidates[0].label
        return cls(seen.item.path, label, chances[0], candidates, float(values["strangeness"][0]))

    def as_dict(self) -> dict[str, Any]:
        """What `predict --json` prints."""
        if self.error:
            return {"path": self.path, "error": self.error}
        return {
            "path": self.path,
            "label": self.label,
            "confidence": round(self.confidence, 4),
            "candidates": [
                {"label": each.label, "confidence": round(each.confidence, 4), "distance": round(each.distance, 4)}
                for each in self.candidates
            ],
            "strangeness": round(self.strangeness, 4),
        }
