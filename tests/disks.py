"""A disk that is watched at every I/O step, and knows what a power cut at that step could leave on it."""

import itertools
import os
import stat
import sys
from contextlib import contextmanager
from pathlib import Path

_watchers = []


def _audit(event, arguments):
    writes = event == "open" and isinstance(arguments[2], int) and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if _watchers and (writes or event in ("os.rename", "os.remove", "os.mkdir")):
        root, step = _watchers[-1]
        if str(arguments[0]).startswith(str(root)):
            step()


sys.addaudithook(_audit)  # it cannot be removed, so it stays idle between tests


@contextmanager
def steps(root, step, synced=lambda descriptor: None):
    """Call `step` before each create, rename, delete and fsync under `root`. It may raise."""
    real = os.fsync

    def fsync(descriptor):
        step()
        synced(descriptor)

    os.fsync = fsync
    _watchers.append((root, step))
    try:
        yield
    finally:
        os.fsync = real
        _watchers.pop()


class Disk:
    """Data is durable once its file is synced, and a name once its folder is. What was there at first is durable."""

    def __init__(self, root):
        self.root, self.held = root, {}
        self.names = self._listings()
        self.data = {inode: self._read(inode) for inode in self.held}

    def _listings(self):
        listings = {}
        for folder in [self.root, *(path for path in self.root.rglob("*") if path.is_dir())]:
            listings[folder.stat().st_ino] = listing = {}
            for path in folder.iterdir():
                listing[path.name] = inode = path.stat().st_ino
                if path.is_file() and inode not in self.held:
                    self.held[inode] = os.open(path, os.O_RDONLY)  # so that its number is not used again
        return listings

    def _read(self, inode):
        return os.pread(self.held[inode], os.fstat(self.held[inode]).st_size, 0)

    def sync(self, descriptor):
        info, now = os.fstat(descriptor), self._listings()
        if stat.S_ISDIR(info.st_mode):
            self.names[info.st_ino] = now[info.st_ino]
        else:
            self.data[info.st_ino] = self._read(info.st_ino)

    def outcomes(self):
        """Each folder keeps its synced names, its new ones, both, or only its deletions; unsynced data is lost."""
        now = self._listings()
        choices = []
        for folder, new in now.items():
            old = self.names.get(folder, {})
            choices.append([old] if old == new else [old, new, old | new, dict(old.items() & new.items())])
        for chosen in itertools.product(*choices):
            yield frozenset(self._files(dict(zip(now, chosen, strict=True)), self.root.stat().st_ino, Path()))

    def _files(self, listings, folder, path):
        for name, inode in listings[folder].items():
            if inode in listings:
                yield from self._files(listings, inode, path / name)
            elif not name.endswith(".tmp"):  # nothing reads those, and they would multiply the outcomes
                yield path / name, self.data.get(inode, b"")

    def close(self):
        for descriptor in self.held.values():
            os.close(descriptor)
