"""A bank's folder, and the commit protocol. docs/bank-format.md describes both.

Files never change, and each carries its checksum in its name. A change becomes real with one rename,
after all that it refers to is on the disk, so readers need no lock.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from . import disk
from .errors import DamageError, IlcocError
from .state import State, digest

HISTORY = 30  # changes that can be undone
FOLDERS = ("index", "heads", "backbones", "cache")
REPAIR = "Run `edge-ilcoc check --repair`."
_INDEX = re.compile(r"\d{10}-[0-9a-f]{16}\.parquet")
_FILE = re.compile(r"[0-9a-f]{64}\.(safetensors|onnx)")
_HARMLESS = {*FOLDERS, "lock", "lost+found", ".DS_Store", "Thumbs.db"}


def head_file(checksum: str) -> str:
    return f"heads/{checksum}.safetensors"


def backbone_file(checksum: str) -> str:
    return f"backbones/{checksum}.onnx"


def files_of(state: State) -> list[str]:
    backbone = [backbone_file(state.backbone)] if state.backbone else []
    return [*backbone, *dict.fromkeys(head_file(entry.head) for entry in state.entries)]


def number_of(index: str) -> int:
    return int(index[:10])


def _names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []


class Store:
    def __init__(self, root: Path) -> None:
        self.root = root

    def indexes(self) -> list[str]:
        """The names of the index files, oldest first. A folder that is not yet a bank has none."""
        try:
            names = self._indexes()
            if not names:
                foreign = [name for name in _names(self.root) if name not in _HARMLESS]
                inside = [name for folder in FOLDERS for name in _names(self.root / folder) if name[0] != "."]
                names = self._indexes()  # another process may have made the bank meanwhile
                if not names and any(map(_FILE.fullmatch, inside)):
                    raise DamageError(f"The bank in {self.root} has lost its index folder. Restore it from a copy.")
                if not names and (foreign or inside):
                    raise IlcocError(
                        f"{self.root} is not a bank: it holds other files, such as {min(foreign or inside)}."
                        " Give a bank, or a new or empty folder."
                    )
        except OSError as error:
            raise IlcocError(
                f"Cannot open the bank {self.root}: {error.strerror}. Give a folder that you can read."
            ) from error
        return names

    def _indexes(self) -> list[str]:
        return sorted(filter(_INDEX.fullmatch, _names(self.root / "index")))

    def newest(self) -> str | None:
        names = self.indexes()
        return names[-1] if names else None

    def read(self, name: str) -> bytes:
        """A file's bytes, checked against the checksum in its name."""
        path = self.root / name
        try:
            data = path.read_bytes() if path.is_file() else None
        except PermissionError as error:
            raise IlcocError(f"Cannot read {path}: {error.strerror}. Check the bank's permissions.") from error
        except OSError:
            data = None
        if data is None or not digest(data).startswith(path.stem.rpartition("-")[2]):
            raise DamageError(f"{path} is {'missing or unreadable' if data is None else 'damaged'}. {REPAIR}")
        return data

    def is_whole(self, name: str) -> bool:
        try:
            self.read(name)
        except DamageError:
            return False
        return True

    def state(self, name: str | None) -> State:
        if name is None:
            return State()
        from . import index  # Arrow is slow to import, and `predict` does without it

        state = index.decode(self.read(f"index/{name}"), self.root / "index" / name)
        if state.number != number_of(name):
            raise DamageError(f"{self.root / 'index' / name} has been renamed. {REPAIR}")
        return state

    def history(self) -> Iterator[tuple[str, State]]:
        """Each readable index and its state, newest first."""
        for name in reversed(self.indexes()):
            with suppress(DamageError):
                yield name, self.state(name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system frees the lock if the process dies."""
        from filelock import FileLock

        self.indexes()
        try:
            for folder in FOLDERS:
                disk.make_folder(self.root / folder)
            with FileLock(self.root / "lock").acquire(poll_interval=0.01):
                # A writer that was killed may have left names that we can see, but that are not yet on the disk.
                for path in (self.root / "index", self.root):
                    disk.sync_folder(path)
                yield
        except OSError as error:
            raise IlcocError(
                f"Cannot write to the bank {self.root}: {error.strerror or error}. No class was lost."
                " Check the free space and the permissions, and try again."
            ) from error

    def commit(self, state: State, files: Mapping[str, bytes]) -> tuple[str, State]:
        """Make `state`, with its new files, the bank's newest. The caller holds the lock."""
        newest = self.newest() or self.write_index(State())  # heads never lie in a folder without an index
        now = datetime.now(timezone.utc).isoformat(timespec="seconds")
        state = replace(state, number=number_of(newest) + 1, time=now)
        try:
            for name, data in files.items():
                if not self.is_whole(name):
                    with disk.replacing(self.root / name) as file:
                        file.write(data)
            for folder in {name.partition("/")[0] for name in files}:
                disk.sync_folder(self.root / folder)
            return self.write_index(state), state
        finally:
            with suppress(OSError):  # it only frees space, also that of a change that failed
                self.prune()

    def write_index(self, state: State) -> str:
        from . import index

        data = index.encode(state)
        name = f"{state.number:010}-{digest(data)[:16]}.parquet"
        with disk.replacing(self.root / "index" / name) as file:
            file.write(data)
        disk.sync_folder(self.root / "index")
        return name

    def remove_indexes(self, names: list[str]) -> None:
        for name in names:
            (self.root / "index" / name).unlink(missing_ok=True)
        if names:
            disk.sync_folder(self.root / "index")  # before any file that they refer to goes

    def prune(self) -> None:
        """Drop the oldest states, and each file that no state left refers to."""
        self.remove_indexes(self.indexes()[: -HISTORY - 1])
        unused = {
            f"{each}/{name}"
            for each in ("heads", "backbones")
            for name in _names(self.root / each)
            if _FILE.fullmatch(name)
        }
        for name in reversed(self.indexes()):
            try:
                unused.difference_update(files_of(self.state(name)) if unused else ())
            except IlcocError:
                unused.clear()  # what a damaged index refers to is unknown, so all stays until it is repaired
        leftovers = [path for folder in FOLDERS for path in (self.root / folder).glob(disk.TEMPORARY)]
        for path in [*leftovers, *(self.root / name for name in unused)]:
            path.unlink(missing_ok=True)
