"""The errors that the library raises. Each message names the cause and the way out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager


class IlcocError(Exception):
    """Something that the caller can put right. The bank is as it was."""


class PhotoError(IlcocError):
    """One photo could not be read."""


class DamageError(IlcocError):
    """A file of a bank or a pack is not what was written."""


class HeadError(DamageError):
    """One head is damaged; the other classes are not affected."""

    def __init__(self, message: str, checksum: str) -> None:
        super().__init__(message)
        self.checksum = checksum


class DamageWarning(UserWarning):
    """Some classes of a bank are damaged, and the answers come from the rest."""


@contextmanager
def needs(job: str, install: str) -> Iterator[None]:
    """Turn a failed import of a package that a light install leaves out into advice."""
    try:
        yield
    except ImportError as error:
        raise IlcocError(f"{job} needs {error.name or error}, which is not installed. {install}") from error
