"""The part of `learn` that every kind of head shares: reading the photos, and refusing what makes no sense."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sized
from dataclasses import dataclass
from itertools import chain

from . import photos
from .backbone import Backbone, Progress
from .batch import Batch
from .calibration.summary import Summary
from .compact.head import CompactHead
from .draft import Draft
from .errors import IlcocError, PhotoError
from .kinds import kind_of
from .lessons import ClassLesson
from .live.views import Footage, Views, video_of
from .state import Crop, State, as_name, same_key

MOST_EXAMPLES, ALL_EXAMPLES = 128, 4096  # kept for the report: of one class, and of a whole lesson


@dataclass(frozen=True)
class Material:
    """The photos of a lesson, found but not yet read."""

    classes: Mapping[str, Iterable[photos.Item]]
    negatives: Iterable[photos.Item]

    @classmethod
    def find(
        cls, classes: Mapping[str, photos.Photos], negatives: photos.Photos, state: State, replace: bool
    ) -> Material:
        """Refuse at once, before any backbone is loaded, all that can be seen to be wrong."""
        if not classes:
            raise IlcocError("There is nothing to learn. Name at least one class.")
        if len({same_key(as_name(name)) for name in classes}) < len(classes):
            raise IlcocError("Two of these class names are the same but for their Unicode form. Join their photos.")
        material = cls({name: _existing(given) for name, given in classes.items()}, _existing(negatives))
        for name, items in material.classes.items():
            state.refuse_twin(name)
            if items == [] and (replace or material.negatives == []):
                raise IlcocError(f"No photos were given for {name!r}. Give photos or a folder of them.")
            if items == []:
                state.entry(name)
        return material

    def read(
        self, backbone: Backbone, crop: Crop, known: Draft | None, views: Views, progress: Progress
    ) -> tuple[dict[str, Batch], Batch]:
        """Embed it all. The photos that a head in `known` has already are not embedded again."""
        room = min(max(ALL_EXAMPLES // len(self.classes), 8), MOST_EXAMPLES)
        keeps_all = kind_of(backbone.preset).KEEPS_ALL
        everything = [*self.classes.values(), self.negatives]
        sizes = [len(items) for items in everything if isinstance(items, Sized)]
        total, done = sum(sizes) if len(sizes) == len(everything) else None, 0

        def gather(items: Iterable[photos.Item], room: int, had: set[int], own: Summary | None = None) -> Batch:
            nonlocal done
            batch = Batch(None if keeps_all else room)
            few = isinstance(items, Sized) and len(items) <= room  # a few known photos may be meant as corrections
            items = views.recognise(items)
            if isinstance(items, Footage):  # known frames are embedded too, to tell which others repeat them
                results = views.distinct(backbone.see(items, crop, skip=()), backbone.preset, had, own)
            else:
                results = backbone.see(items, crop, skip=() if few else had)
            for seen in results:
                batch.add(seen)
                progress("Learning", done := done + 1, total)
            batch.settle()
            return batch

        batches = {}
        for name, items in self.classes.items():
            head = known.head_of(name) if known else None
            own = head.own if isinstance(head, CompactHead) else None
            batches[name] = gather(items, room, set(head.photos.tolist()) if head else set(), own)
            _refuse_empty(batches[name], f"for {name!r}", allowed=items == [])
        negatives = gather(self.negatives, MOST_EXAMPLES, set())
        _refuse_empty(negatives, "as negatives", allowed=self.negatives == [])
        return batches, negatives


def _existing(given: photos.Photos) -> Iterable[photos.Item]:
    def checked(item: photos.Item) -> photos.Item:
        if isinstance(item.source, PhotoError):
            raise item.source
        return item

    parts = given if isinstance(given, list | tuple) else [given]
    if any(videos := [video_of(part) for part in parts]):
        found = [video.items() if video else _existing(part) for part, video in zip(parts, videos, strict=True)]
        return Footage(chain(*found))
    items = photos.find(given)
    return [checked(item) for item in items] if isinstance(items, list) else map(checked, items)


def _refuse_empty(batch: Batch, role: str, allowed: bool) -> None:
    if not batch.given and not allowed:
        reason = batch.unreadable[0] if batch.unreadable else "There were none."
        raise IlcocError(f"None of the photos given {role} could be read, so nothing was learned. {reason}")


def teach(draft: Draft, batches: Mapping[str, Batch], negatives: Batch, replace: bool) -> list[ClassLesson]:
    """Check the batches against the bank as it is now, under the lock, and teach them."""
    for name, batch in batches.items():
        draft.state.refuse_twin(name)
        if not batch.photos:
            draft.state.entry(name)
        head = None if replace else draft.head_of(name)
        own, refused = (set(head.photos.tolist()), set(head.negatives.tolist())) if head else (set(), set())
        if both := (own | batch.photos) & (refused | negatives.photos):
            named = (each.name for each in batch.examples + negatives.examples if each.fingerprint in both)
            raise IlcocError(
                f"{next(named, 'One photo')} would count both as {name!r} and as not {name!r}, so nothing was learned."
                " Leave it out. If an earlier lesson was wrong, `edge-ilcoc undo` it, or teach with --replace."
            )
        if not batch.complete and batch.photos & own and not batch.photos <= own:
            raise IlcocError(
                f"Another process taught {name!r} some of these photos meanwhile. Run this again for the rest."
            )
    return list(draft.kind.teach(draft, batches, negatives, replace))
