"""Verifying every file of a bank, and finding the newest whole version of what is damaged."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace

from .backbone import Backbone, Progress
from .draft import Draft
from .errors import DamageError
from .scorer import Scorer
from .state import State
from .store import Store, backbone_file, files_of, head_file
from .weights import obtain


@dataclass(frozen=True)
class Health:
    files: int  # that were verified
    damaged: tuple[str, ...]  # each file, and what it belongs to
    repairs: tuple[str, ...] = ()

    @property
    def whole(self) -> bool:
        return not self.damaged or bool(self.repairs)


@dataclass(frozen=True)
class Survey:
    states: dict[str, State]  # by index file, newest first; only the readable ones
    bad: dict[str, str]  # damaged file: what it belongs to
    files: int

    @classmethod
    def of(cls, store: Store, newest: str | None, progress: Progress) -> Survey:
        names, states = store.indexes(), dict(store.history())
        bad = {f"index/{name}": "an index" for name in names if name not in states}
        owners: dict[str, tuple[State, str, str]] = {}
        for name, state in states.items():
            when = "" if name == newest else f" in state {state.number}"
            if state.backbone:
                owners.setdefault(backbone_file(state.backbone), (state, "", f"the backbone{when}"))
            for entry in state.entries:
                owners.setdefault(head_file(entry.head), (state, entry.head, f"the class {entry.name!r}{when}"))
        for done, (file, (state, head, owner)) in enumerate(owners.items(), start=1):
            try:
                Draft(store, state).head(head) if head else store.read(file)
            except DamageError:
                bad[file] = owner
            progress("Checking", done, len(owners))
        if bad and store.newest() != newest:
            raise DamageError("The bank changed while it was checked.")  # the ledger starts again
        return cls(states, bad, len(names) + len(owners))

    def health(self, repairs: tuple[str, ...] = ()) -> Health:
        return Health(self.files, tuple(f"{file} ({owner})" for file, owner in self.bad.items()), repairs)

    def mend(self, store: Store, progress: Progress) -> tuple[Draft, list[str]]:
        """A draft of the newest whole state, class by class, and what was done to reach it."""
        newest, repairs = store.indexes()[-1], []
        cached = Scorer.kept(store.root, newest)
        state = self.states.get(newest) or (cached.state if cached else next(iter(self.states.values()), None))
        if state is None:
            raise DamageError(f"No index in {store.root} can be read. Restore the bank from a copy or a pack.")
        if newest not in self.states:
            repairs.append(
                "Restored the index from its cached copy." if cached else f"Went back to state {state.number}."
            )
        draft = Draft(store, state, progress)
        if state.backbone and not store.is_whole(backbone_file(state.backbone)):
            model = obtain(state.preset, progress)
            Backbone(state.preset, model).verify("this machine's cache")
            draft.adopt(state.preset, model)
            repairs.append("Put in a new copy of the backbone.")
        for entry in state.entries:
            versions = [(state, entry)] + [
                (old, each)
                for old in (self.states.values() if not _loads(draft, entry.head) else ())
                for each in old.entries
                if old.recipe == state.recipe and each.origins <= entry.origins
            ]
            old, whole = next(((old, each) for old, each in versions if _loads(draft, each.head)), (state, None))
            if whole is None:
                draft.state = draft.state.without(entry)
                repairs.append(f"Removed {entry.name!r}, which has no whole version. Teach or import it again.")
            elif whole != entry:
                draft.state = draft.state.having(replace(whole, name=entry.name, lineage=entry.lineage))
                repairs.append(
                    f"Took {entry.name!r} back to state {old.number}: {whole.photos} photos, not {entry.photos}."
                )
        return draft, repairs

    def tidy(self, store: Store) -> list[str]:
        """Take the damage out of the history too, once a whole state is the newest."""
        past = store.indexes()[:-1]
        lost = [name for name in past if name not in self.states]
        for name in past:
            if (state := self.states.get(name)) and (
                missing := [f for f in files_of(state) if f in self.bad and not _back(store, state, f)]
            ):
                if state.backbone and backbone_file(state.backbone) not in missing:
                    store.write_index(
                        state.without(*(each for each in state.entries if head_file(each.head) in missing))
                    )
                lost.append(name)
        store.remove_indexes(lost)
        with suppress(OSError):
            store.prune()
        return [f"Cleared the damage from {len(lost)} earlier state(s)."] if lost else []


def _loads(draft: Draft, checksum: str) -> bool:
    try:
        draft.head(checksum)
    except DamageError:
        return False
    return True


def _back(store: Store, state: State, file: str) -> bool:
    """Whether the repair put this very file back."""
    return file == backbone_file(state.backbone or "") and store.is_whole(file)
