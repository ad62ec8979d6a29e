"""Writing that survives a power cut: a file appears whole or not at all."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from .errors import IlcocError

TEMPORARY = ".ilcoc-*.tmp"


def sync_folder(folder: Path) -> None:
    """Make the names in a folder durable."""
    if os.name == "nt":  # Windows cannot open a folder; NTFS journals its renames
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole. The caller syncs the folder."""
    temporary = path.with_name(TEMPORARY.replace("*", os.urandom(8).hex()))
    try:
        with temporary.open("xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(temporary, path)
    except BaseException:
        with suppress(OSError):
            temporary.unlink()
        raise


@contextmanager
def output(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A file that the user asked for. A failure leaves whatever was there before."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise IlcocError(f"{path} is a folder or a device. Give the name of a file to write.")
    try:
        with replacing(target) as file:
            yield file
        sync_folder(target.parent)
    except OSError as error:
        raise IlcocError(
            f"Cannot write {path}: {error.strerror or error}. Check its folder and the free space."
        ) from error
