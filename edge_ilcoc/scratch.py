"""Files that only save time. One that is missing, torn or unwritable is simply made again."""

from __future__ import annotations

import os
import zlib
from contextlib import suppress
from pathlib import Path

from . import disk


def machine_folder() -> Path:
    """Where this machine keeps built backbones, compiled graphs and TensorRT engines."""
    if chosen := os.environ.get("EDGE_ILCOC_CACHE"):
        return Path(chosen)
    from platformdirs import user_cache_path

    return user_cache_path("edge-ilcoc", appauthor=False)


def _seal(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little") + len(data).to_bytes(8, "little")


def read(path: Path) -> bytes | None:
    with suppress(OSError), path.open("rb", buffering=0) as file:
        seal, data = file.read(12), file.readall()
        if seal == _seal(data):
            return data
    return None


def write(path: Path, data: bytes) -> None:
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with disk.replacing(path, durable=False) as file:
            file.write(_seal(data))
            file.write(data)
