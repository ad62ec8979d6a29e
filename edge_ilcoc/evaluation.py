"""Measuring a bank on labelled photos, and refitting its confidence and boundary on them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import photos
from .backbone import Seen
from .calibration import decision
from .calibration.summary import Array
from .draft import Draft
from .errors import IlcocError
from .photos import Item
from .predictions import Prediction
from .runtime import batches
from .scorer import Scorer
from .state import Calibration

FEWEST_TO_CALIBRATE = 40  # below this, the refit is noisier than the built-in rule


@dataclass(frozen=True)
class Labelled:
    truth: str
    taught: bool  # whether `truth` is a class of the bank
    learned: bool  # whether this very photo was taught, which flatters the result
    seen: Seen


def label(
    draft: Draft, scored: Container[str], dataset: photos.Dataset, see: Callable[[list[Item]], Iterable[Seen]]
) -> Iterator[Labelled]:
    """Each photo of the dataset, with what the bank knows of it. `scored` are the classes that can be the answer."""
    truths, items = [], []
    for folder, given in photos.by_class(dataset).items():
        entry, found = draft.state.find(folder), list(photos.find(given))
        if entry is None and (twin := draft.state.twin(folder)):
            raise IlcocError(
                f"The folder {folder!r} differs from the class {twin.name!r} only in case or spacing. Rename one."
            )
        name = entry.name if entry else folder
        head = draft.head_of(name) if name in scored else None
        truths += [(name, head is not None, set(head.photos.tolist()) if head else set())] * len(found)
        items += found
    for (truth, taught, learned), seen in zip(truths, see(items), strict=True):
        yield Labelled(truth, taught, seen.fingerprint in learned, seen)


def evaluate(scorer: Scorer, labelled: Iterable[Labelled]) -> Evaluation:
    outcomes, unreadable = [], []
    for each in labelled:
        if each.seen.error:
            unreadable.append(each.seen.error)
        else:
            outcomes.append(Outcome(each.truth, each.taught, each.learned, Prediction.of(each.seen, scorer.entries, 1)))
    if not outcomes:
        raise IlcocError(f"There was no photo to evaluate on. {unreadable[0] if unreadable else 'Give some.'}")
    return Evaluation(outcomes, unreadable)


@dataclass(frozen=True)
class Outcome:
    truth: str
    taught: bool
    learned: bool
    prediction: Prediction

    @property
    def right(self) -> bool:
        return self.prediction.label == (self.truth if self.taught else None)

    @property
    def nearest_right(self) -> bool:
        return self.prediction.candidates[0].label == self.truth


def _share(flags: Iterable[bool]) -> float | None:
    counted = list(flags)
    return sum(counted) / len(counted) if counted else None


@dataclass(frozen=True)
class Evaluation:
    """Shares are None where there was no photo to measure them on."""

    outcomes: Sequence[Outcome]
    unreadable: Sequence[str]

    @property
    def known(self) -> list[Outcome]:
        return [each for each in self.outcomes if each.taught]

    @property
    def accuracy(self) -> float | None:
        """The share of known photos that got their label; unknown counts as wrong."""
        return _share(each.right for each in self.known)

    @property
    def nearest_accuracy(self) -> float | None:
        return _share(each.nearest_right for each in self.known)

    @property
    def known_rejected(self) -> float | None:
        return _share(each.prediction.label is None for each in self.known)

    @property
    def unknown_rejected(self) -> float | None:
        return _share(each.right for each in self.outcomes if not each.taught)

    @property
    def calibration_error(self) -> float | None:
        return decision.calibration_error(*self._confidences()) if self.known else None

    @property
    def reliability(self) -> list[tuple[float, float, int]]:
        return decision.reliability(*self._confidences())

    def _confidences(self) -> tuple[Array, Array]:
        known = self.known
        return (
            np.array([each.prediction.confidence for each in known], np.float32),
            np.array([each.nearest_right for each in known], np.float32),
        )

    @property
    def recall(self) -> dict[str, float]:
        """For each folder, the share answered rightly: with its label, or with unknown if it names no class."""
        totals, right = (
            Counter(each.truth for each in self.outcomes),
            Counter(each.truth for each in self.outcomes if each.right),
        )
        return {truth: right[truth] / total for truth, total in totals.items()}

    @property
    def confusions(self) -> Counter[tuple[str, str | None]]:
        """How often each (truth, wrong answer) came up."""
        return Counter((each.truth, each.prediction.label) for each in self.outcomes if not each.right)

    @property
    def headlines(self) -> dict[str, float]:
        """The main figures that could be measured, by their captions."""
        figures = {
            "known photos given their label": self.accuracy,
            "right if forced to the nearest class": self.nearest_accuracy,
            "known photos called unknown": self.known_rejected,
            "untaught photos called unknown": self.unknown_rejected,
            "calibration error": self.calibration_error,
        }
        return {caption: value for caption, value in figures.items() if value is not None}

    def as_dict(self) -> dict[str, Any]:
        shares = ("accuracy", "nearest_accuracy", "known_rejected", "unknown_rejected", "calibration_error")
        return {
            "photos": len(self.outcomes),
            **{name: getattr(self, name) for name in shares},
            "recall": self.recall,
            "untaught": sorted({each.truth for each in self.outcomes if not each.taught}),
            "confusions": [
                {"truth": truth, "label": label, "count": count}
                for (truth, label), count in self.confusions.most_common()
            ],
            "already_learned": sum(each.learned for each in self.outcomes),
            "unreadable": list(self.unreadable),
        }

    def html(self) -> str:
        """One page that needs no network. It holds thumbnails of the worst mistakes."""
        from .report import page

        return page(self)


@dataclass(frozen=True)
class Calibrated:
    """The figures are on the calibration photos themselves, before and after."""

    photos: int
    calibration_error: tuple[float, float]
    known_rejected: tuple[float, float]
    unreadable: list[str]


def calibrate(scorer: Scorer, labelled: Iterable[Labelled]) -> tuple[Calibration, Calibrated]:
    """Only fresh photos of taught classes count: one that was taught lies far closer than a fresh one."""
    settings, places = scorer.state.settings, {name: place for place, name in enumerate(scorer.labels)}
    strictness = settings.strictness or decision.DEFAULT_STRICTNESS
    stages = [scorer.heads(slack) for slack in decision.SLACKS]
    nearest, right, needed, unreadable = [], [], [], []

    def usable() -> Iterator[Labelled]:
        met = set()
        for each in labelled:
            if each.seen.error:
                unreadable.append(each.seen.error)
            elif each.taught and not each.learned and each.seen.fingerprint not in met:
                met.add(each.seen.fingerprint)
                yield each

    for batch in batches(usable(), 128):
        embeddings = np.stack([each.seen.values["embedding"] for each in batch])
        scores = [stage(embedding=embeddings) for stage in stages]
        for row, photo in enumerate(batch):
            distances = scores[0]["head_distances"][row]
            best = distances.argmin()
            nearest.append(np.sort(distances)[: decision.RIVALS])
            right.append(best == places[photo.truth])
            needed.append(
                np.interp(
                    np.log(distances[best]), np.log([each["boundaries"][row, best] for each in scores]), decision.SLACKS
                )
            )
    fewest = max(FEWEST_TO_CALIBRATE, math.ceil(1 / strictness))
    if len(right) < fewest:
        raise IlcocError(
            f"Calibrating needs at least {fewest} photos of taught classes that were not used for teaching, and this"
            f" has {len(right)}. Nothing was changed. Take more photos where the bank is used."
        )

    def confidence_at(sharper: float) -> Array:
        return np.asarray(
            scorer.decider(sharper)(head_distances=np.stack(nearest), boundaries=np.stack(nearest))["chances"][:, 0]
        )

    truth, slacks = np.array(right, np.float32), np.array(needed, np.float32)
    new = Calibration(
        decision.refit_sharpness(confidence_at, truth), decision.refit_slack(slacks, strictness), scorer.state.heads_id
    )
    old = settings.calibration or Calibration(1.0, 0.0, "")
    errors = [decision.calibration_error(confidence_at(each.sharpness), truth) for each in (old, new)]
    rejected = [
        float((slacks > decision.slack_for(settings.strictness) + each.slack + 1e-5).mean()) for each in (old, new)
    ]
    return new, Calibrated(len(right), (errors[0], errors[1]), (rejected[0], rejected[1]), unreadable)
