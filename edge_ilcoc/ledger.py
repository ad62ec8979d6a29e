"""A bank as seen from one process: the newest state for readers, and one change at a time for writers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from .backbone import Progress
from .draft import Draft
from .errors import DamageError, HeadError
from .scorer import Scorer
from .state import State
from .store import REPAIR, Store, files_of

T = TypeVar("T")


class Ledger:
    def __init__(self, store: Store, progress: Progress) -> None:
        self.store, self.progress = store, progress
        self._loaded: tuple[str | None, Scorer] | None = None
        self._loading = threading.Lock()

    def reading(self, read: Callable[[str | None], T]) -> T:
        """Call `read` with the newest index, and again if a writer pruned a file under it."""
        while True:
            newest = self.store.newest()
            try:
                return read(newest)
            except DamageError:
                if self.store.newest() == newest:
                    raise

    def state(self) -> State:
        loaded = self._loaded
        return self.reading(lambda name: loaded[1].state if loaded and loaded[0] == name else self.store.state(name))

    def scorer_of(self, name: str | None) -> Scorer:
        with self._loading:
            if self._loaded is None or self._loaded[0] != name:
                self._loaded = name, self._load(name)
            return self._loaded[1]

    def _load(self, name: str | None) -> Scorer:
        if name and (kept := Scorer.kept(self.store.root, name)):
            return kept
        draft = Draft(self.store, self.store.state(name))
        scorer = draft.scorer()
        if self.store.newest() == name and name:
            scorer.keep(self.store.root, name)
        elif draft.damaged:
            raise DamageError("The bank changed while it was read.")  # `reading` starts again
        return scorer

    def draft(self) -> Draft:
        """Of the newest state. The caller holds the lock."""
        return Draft(self.store, self.store.state(self.store.newest()), self.progress)

    @contextmanager
    def changing(self, action: str) -> Iterator[Draft]:
        """Lock the bank and give a draft of its newest state. What the block leaves in it is committed."""
        with self.store.locked():
            draft = self.draft()
            yield draft
            self.commit(draft, action, draft.base.number)

    def commit(self, draft: Draft, action: str, parent: int | None, always: bool = False) -> None:
        """The caller holds the lock. A draft that changes nothing adds nothing to the history."""
        needed = files_of(draft.state)
        files = {name: draft.files[name] for name in needed if name in draft.files}
        same = (draft.state.id, draft.state.backbone) == (draft.base.id, draft.base.backbone)
        if same and not always and all(map(self.store.is_whole, files)):
            return
        for name in set(needed) - set(files) - set(files_of(draft.base)):  # brought back from the history
            self.store.read(name)
        scorer = draft.scorer()  # first, so that a state that cannot be scored is never committed
        if broken := next(
            (each for each in draft.state.entries if each.head in draft.damaged and each not in draft.base.entries),
            None,
        ):
            raise HeadError(f"The head of {broken.name!r} is damaged. {REPAIR}", broken.head)
        name, draft.state = self.store.commit(replace(draft.state, action=action, parent=parent), files)
        scorer = replace(scorer, state=draft.state)
        self._loaded = name, scorer
        scorer.keep(self.store.root, name)
        draft.keep_carried()
