"""Teaching compact heads: summarise the photos, take corrections, and say how it went."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from ..batch import Batch, Example, fingerprints, stack
from ..calibration.heldout import leave_one_out
from ..calibration.summary import RANK, Summary
from ..kinds import Head
from ..lessons import ClassLesson, review
from ..runtime import batches as grouped
from .corrections import Standing, pull_in
from .head import NEGATIVE_RANK, CompactHead
from .negatives import oppose
from .scoring import average_photo, head_in, pool_of

if TYPE_CHECKING:
    from ..draft import Draft

MOST_CORRECTIONS = 64  # more photos than this at once are plain teaching, strays and all
REVIEWED_TOGETHER = 1024  # photos; the work grows with the square of this


def teach(draft: Draft, batches: Mapping[str, Batch], negatives: Batch, replace: bool) -> list[ClassLesson]:
    before = {name: None if replace else _head(draft, name) for name in batches}
    suspects = {name: _suspects(batch, before[name]) for name, batch in batches.items()}
    standings = {name: Standing.of(draft, name, stack(examples)) for name, examples in suspects.items() if examples}

    new_negatives = {
        name: negatives.summary(set(old.negatives.tolist()) if old else ()) for name, old in before.items()
    }
    for name, batch in batches.items():
        if head := _extended(before[name], batch, new_negatives[name], negatives.photos):
            draft.put(name, head)
    refused, losses = negatives.examples + negatives.odd, {}
    for name, old in before.items():
        against = old.against if old else None
        if more := new_negatives[name]:
            losses[name] = oppose(draft, name, more.merged(against, 2 * RANK), more, stack(refused))
        elif against and len(refused) <= MOST_CORRECTIONS and (again := _claimed(draft, name, refused)):
            taken_back = stack(again)
            losses[name] = oppose(draft, name, against, Summary.of(taken_back), taken_back)
    for name, standing in standings.items():
        pull_in(draft, name, stack(suspects[name]), standing)

    lessons = []
    reviews = _held_out(draft, batches, before)
    for name, batch in batches.items():
        entry, old = draft.state.entry(name), before[name]
        lesson = ClassLesson.of(entry, batch, len(old.photos) if old else 0)
        if name in reviews:
            labels, spread = draft.scorer().labels, draft.carried["spreads"][draft.whole.index(entry)]
            lesson = review(lesson, labels, *reviews[name], float(spread))
        if name in standings:
            right = Standing.of(draft, name, stack(suspects[name])).right
            lesson.corrected = int((right & ~standings[name].right).sum())
            lesson.uncorrected = [example.name for example, took in zip(suspects[name], right, strict=True) if not took]
        lesson.losses = losses.get(name)
        lesson.uncorrected += [example.name for example in _claimed(draft, name, refused)]
        lessons.append(lesson)
    return lessons


def _head(draft: Draft, name: str) -> CompactHead | None:
    entry = draft.state.find(name)
    return head_in(draft, entry.head) if entry else None


def _claimed(draft: Draft, name: str, examples: Sequence[Example]) -> list[Example]:
    """Those that `predict` gives to this class."""
    return list(compress(examples, Standing.of(draft, name, stack(examples)).right)) if examples else []


def _suspects(batch: Batch, head: CompactHead | None) -> list[Example]:
    """The photos that may have been given because they were wrongly answered."""
    if head is None or not batch.complete or len(batch.examples) > MOST_CORRECTIONS:
        return []
    if batch.repeat:
        return [batch.repeat]
    repeated = batch.photos.issuperset(head.photos.tolist())  # the whole folder again is no complaint about its photos
    known = set(head.photos.tolist()) if repeated else set()
    return [example for example in batch.examples if example.fingerprint not in known]


def _extended(
    head: CompactHead | None, batch: Batch, against: Summary | None, negatives: set[int]
) -> CompactHead | None:
    """The head with the photos that it lacks, and with `against`, of the negatives that it lacks; or else None."""
    known = set(head.photos.tolist()) if head else set()
    own = batch.summary(known)
    if own is None and against is None:
        return None
    photos = fingerprints(known | batch.photos)
    if head is None:
        assert own is not None
        head = CompactHead.new(own, photos)
    elif own:
        head = dataclasses.replace(head, own=head.own.merged(own), photos=photos)
    if against:
        head = _opposed(head, against, {*head.negatives.tolist(), *negatives})
    return head


def _opposed(head: CompactHead, more: Summary, negatives: set[int]) -> CompactHead:
    against = more.merged(head.against)
    against = dataclasses.replace(against, directions=against.directions[:NEGATIVE_RANK])
    return dataclasses.replace(head, against=against, negatives=fingerprints(negatives))


def _held_out(
    draft: Draft, batches: Mapping[str, Batch], before: Mapping[str, CompactHead | None]
) -> dict[str, tuple[list[Example], int, np.ndarray]]:
    """For each class with new photos: a sample of them, how many of those are a fair one, and held-out distances."""
    samples = {}
    for name, batch in batches.items():
        old = before[name]
        known = set(old.photos.tolist()) if old else set()
        fair = [example for example in batch.examples if example.fingerprint not in known]
        if len(fair) >= 2:
            samples[name] = fair + batch.odd, len(fair)
    if not samples:
        return {}
    scorer, pool = draft.scorer(), pool_of(draft)
    reviews: dict[str, tuple[list[Example], int, np.ndarray]] = {}
    centres = np.vstack([draft.carried["centres"], average_photo(draft.state.preset)])
    counts = np.append(scorer.fitted["counts"], np.float32("inf"))
    places = {entry: place for place, entry in enumerate(scorer.entries)}
    for names in grouped(samples, max(REVIEWED_TOGETHER // max(len(each) for each, _ in samples.values()), 1)):
        entries = [draft.state.entry(name) for name in names]
        earlier = pool.plus([head_in(draft, entry.head).own for entry in entries], -1)
        earlier = earlier.plus([old.own for name in names if (old := before[name])])
        taught = [(places[entry], stack(samples[name][0])) for name, entry in zip(names, entries, strict=True)]
        distances = leave_one_out(earlier, pool, taught, centres, counts)
        reviews |= {name: (*samples[name], each) for name, each in zip(names, distances, strict=True)}
    return reviews


def merge(draft: Draft, name: str, heads: Sequence[Head]) -> None:
    first, second = heads
    assert isinstance(first, CompactHead) and isinstance(second, CompactHead)
    photos = np.union1d(first.photos, second.photos)
    own = first.own.merged(second.own, min(RANK, len(photos) - 1))
    for part in (first, second):
        if len(part.photos) == len(photos):  # it has all of the other's photos already
            own = part.own
    head = dataclasses.replace(CompactHead.new(own, photos), pull=np.vstack([first.pull, second.pull]))
    for part in (first, second):
        # Negatives that kept the two classes apart would now refuse the class's own photos.
        if part.against and not np.isin(part.negatives, photos).any():
            head = _opposed(head, part.against, {*head.negatives.tolist(), *part.negatives.tolist()})
    draft.put(name, head)
    if head.against:  # the earlier rows and walls were fitted to one part of the class
        oppose(draft, name, head.against, head.against, head.push[:0])
