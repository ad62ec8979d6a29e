"""Reading a bank's past, going back to it, and erasing a class from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from . import disk
from .errors import HeadError, IlcocError
from .ledger import Ledger
from .state import Entry, State


@dataclass(frozen=True)
class Change:
    number: int
    time: str  # UTC, ISO 8601
    action: str
    state: str  # the bank's id after it
    details: tuple[str, ...]


def _pairs(before: State, after: State) -> Iterator[tuple[Entry | None, Entry | None]]:
    """Each class that differs, as it was and as it is."""
    unchanged = set(before.entries) & set(after.entries)
    old = [entry for entry in before.entries if entry not in unchanged]
    for new in (entry for entry in after.entries if entry not in unchanged):
        kin = (entry for entry in old if entry.origins & new.origins)
        was = next((entry for entry in old if entry.name == new.name), None) or next(kin, None)
        old = [entry for entry in old if entry is not was]
        yield was, new
    yield from ((entry, None) for entry in old)


def describe(before: State, after: State) -> Change:
    details = []
    for was, now in _pairs(before, after):
        if was and now and was.name != now.name:
            details.append(f"{was.name} → {now.name}")
        elif was and now:
            counts = [(what, vars(was)[what], vars(now)[what]) for what in ("photos", "negatives")]
            moved = ", ".join(f"{old} → {new} {what}" for what, old, new in counts if old != new)
            details.append(f"{now.name}: {moved or 'changed'}")
        elif was or now:
            details.append(f"+ {now.name}" if now else f"− {was.name}" if was else "")
    details += [name for name, value in vars(after.settings).items() if value != vars(before.settings)[name]]
    return Change(after.number, after.time, after.action, after.id, tuple(details))


def _numbered(states: Mapping[int, State], number: int) -> State:
    if number not in states:
        raise IlcocError(f"The history holds no state {number}. `edge-ilcoc history` lists those that it has.")
    return states[number]


def step_back(states: Mapping[int, State], now: State) -> State:
    """The state before the last change that has not been undone."""
    target = now
    while target.id == now.id:  # a purge leaves changes that no longer change anything
        if target.parent is None or target.parent not in states:
            raise IlcocError("There is nothing left to undo. `edge-ilcoc history` lists the states that are kept.")
        target = states[target.parent]
    return target


def revert(states: Mapping[int, State], now: State, number: int) -> State:
    """`now` without change `number`, and with all the changes after it."""
    after, before = _numbered(states, number), _numbered(states, number - 1)
    _refuse_other_backbone(before, now)
    pairs = list(_pairs(before, after))
    removed, restored = [new for _, new in pairs if new], [old for old, _ in pairs if old]
    rest = now.without(*removed)
    clashes = [new for new in removed if new not in now.entries]
    clashes += [
        old for old in restored if rest.find(old.name) or any(old.origins & each.origins for each in rest.entries)
    ]
    if clashes:
        raise IlcocError(
            f"The class {clashes[0].name!r} has changed again since change {number}. Undo the later change first, or go"
            f" back with `edge-ilcoc undo --to {number - 1}`, for the whole bank or with --class for one class."
        )
    settings = {name: old for name, old in vars(before.settings).items() if old != vars(after.settings)[name]}
    state = now.without(*(new for new in removed if not before.find(new.name))).having(*restored)
    return state.setting(**settings) if before.recipe else state


def go_back(states: Mapping[int, State], now: State, number: int, name: str | None) -> State:
    """The bank, or only the class `name`, as it was in state `number`."""
    then = _numbered(states, number)
    if name is None:
        return then
    current = now.find(name)
    kin = (entry for entry in then.entries if current and entry.origins & current.origins)
    entry = then.find(name) or next(kin, None)
    if entry is None:
        raise IlcocError(f"There was no class {name!r} in state {number}. `edge-ilcoc history` shows when it came.")
    _refuse_other_backbone(then, now)
    return now.having(replace(entry, name=current.name) if current else entry)


def _refuse_other_backbone(then: State, now: State) -> None:
    if then.recipe not in (None, now.recipe):
        raise IlcocError(
            f"The bank had another backbone then. Only `edge-ilcoc undo --to {then.number}` can go back there."
        )


def _traces(states: Iterable[State], now: State, name: str) -> set[Entry]:
    """Every version of a class in the history: under earlier names, merged from others, or already forgotten."""
    states = list(states)
    current = now.find(name)
    living = {origin for entry in now.entries if entry != current for origin in entry.origins}
    named = [entry for state in states if (entry := state.find(name))]
    origins = {origin for entry in named for origin in entry.origins} - living
    origins |= current.origins if current else set()
    if not origins:
        into = next((entry for entry in now.entries if any(entry.origins & old.origins for old in named)), None)
        if into:
            raise IlcocError(f"{name!r} lives on in the class {into.name!r}. Purge that one instead.")
        now.entry(name)
    found = {entry for state in states for entry in state.entries if entry.origins & origins}
    return found - {entry for entry in now.entries if entry != current}


def purge(ledger: Ledger, name: str) -> tuple[str, int, tuple[str, ...]]:
    """Erase a class everywhere. The caller holds the lock. A run that is cut short can be repeated.

    It returns the bank's new id, the number of head files erased, and the classes that may bear its mark.
    """
    store, draft = ledger.store, ledger.draft()
    doomed = _traces((state for _, state in store.history()), draft.base, name)
    draft.state = draft.state.without(*doomed)
    draft.carry({})  # the pooled scatter is summed afresh, so that not even rounding remembers the class
    for cached in (store.root / "cache").iterdir():
        cached.unlink(missing_ok=True)
    ledger.commit(draft, "purge", draft.base.number, always=True)
    readable = dict(store.history())
    for index in store.indexes():
        state = readable.get(index)
        if state and doomed.intersection(state.entries):
            store.write_index(state.without(*doomed))
        if state is None or doomed.intersection(state.entries):
            store.remove_indexes([index])
    store.prune()
    for folder in ("heads", "cache"):
        disk.sync_folder(store.root / folder)
    influenced = []
    for entry in draft.state.entries:
        with suppress(HeadError):
            influenced += [] if draft.head(entry.head).independent else [entry.name]
    return draft.state.id, len({entry.head for entry in doomed}), tuple(influenced)
