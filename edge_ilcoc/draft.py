"""A state being worked on, with its new files and what is derived from its heads."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from . import scratch, tensors
from .backbone import Progress, quietly
from .errors import DamageError, HeadError
from .kinds import Head, Kind, kind_of
from .presets import Preset
from .runtime import Tensors
from .scorer import CACHE_VERSION, Scorer
from .state import Entry, State, digest
from .store import REPAIR, Store, backbone_file, head_file


class Draft:
    def __init__(self, store: Store, state: State, progress: Progress = quietly) -> None:
        self.store, self.state, self.progress = store, state, progress
        self.base = state  # as it was before this change
        self.files: dict[str, bytes] = {}
        self.damaged: set[str] = set()  # checksums of heads that could not be read
        self._carried: Tensors | None = None
        self._fitted: tuple[object, Tensors] | None = None

    @property
    def kind(self) -> Kind:
        return kind_of(self.state.preset)

    @property
    def whole(self) -> tuple[Entry, ...]:
        """The classes that can be scored."""
        return tuple(entry for entry in self.state.entries if entry.head not in self.damaged)

    def read(self, name: str) -> bytes:
        return self.files[name] if name in self.files else self.store.read(name)

    def head(self, checksum: str) -> Head:
        kind = self.kind
        try:
            return kind.load(tensors.decode(self.read(head_file(checksum))), self.state.preset)
        except (DamageError, *tensors.MALFORMED) as error:
            names = " and ".join(repr(entry.name) for entry in self.state.entries if entry.head == checksum)
            raise HeadError(f"The head of {names or 'a class'} is damaged or missing. {REPAIR}", checksum) from error

    def head_of(self, name: str) -> Head | None:
        entry = self.state.find(name)
        return self.head(entry.head) if entry else None

    def put(self, name: str, head: Head) -> None:
        """Make `head` the head of the class `name`, new or known."""
        self.state.refuse_twin(name)
        data = tensors.encode(head.tensors())
        checksum, known = digest(data), self.state.find(name)
        self.files[head_file(checksum)] = data
        lineage = known.lineage if known else digest(f"{checksum}{name}".encode())[:12]
        entry = Entry(
            known.name if known else name, len(head.photos), len(head.negatives), checksum, len(data), lineage
        )
        self.state = self.state.having(entry)

    def adopt(self, preset: Preset, model: bytes) -> None:
        """Give the bank its backbone."""
        self.files[backbone_file(checksum := digest(model))] = model
        self.state = replace(self.state, recipe=preset.recipe, backbone=checksum)

    @property
    def carried(self) -> Tensors:
        """What the last `Kind.fit` left for the next, so that one new class does not mean reading every head."""
        if self._carried is None:
            self._carried = {}
            with suppress(*tensors.MALFORMED):
                self._carried = tensors.decode(
                    scratch.read(self.store.root / "cache" / f"carried-{CACHE_VERSION}") or b""
                )
        return self._carried

    def carry(self, values: Tensors) -> None:
        self._carried = values

    def keep_carried(self) -> None:
        if self._carried is not None:
            scratch.write(self.store.root / "cache" / f"carried-{CACHE_VERSION}", tensors.encode(self._carried))

    def scorer(self) -> Scorer:
        """The state as it now stands, ready to answer. A damaged head costs its own class and no other."""
        while self.whole:
            key = [entry.head for entry in self.whole]
            if self._fitted and self._fitted[0] == key:
                return Scorer(self.state, self._fitted[1], self.whole)
            try:
                self._fitted = key, self.kind.fit(self)
            except HeadError as error:
                self.damaged.add(error.checksum)
        return Scorer(self.state, {}, ())
