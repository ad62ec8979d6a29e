"""How every peer reads photos: JPEGs decoded at reduced size, squashed to 224 px, on all cores."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
from PIL import Image

SIDE, BATCH, CORES = 224, 16, os.cpu_count() or 1
MEAN = np.array([123.675, 116.28, 103.53], np.float32)[:, None, None]
GAIN = 1 / np.array([58.395, 57.12, 57.375], np.float32)[:, None, None]


def load(path: Path) -> np.ndarray:
    image = Image.open(path)
    image.draft("RGB", (SIDE, SIDE))
    square = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BILINEAR)
    return (np.asarray(square).transpose(2, 0, 1).astype(np.float32, order="C") - MEAN) * GAIN


def on_all_cores(work: Callable[[Path], np.ndarray], paths: Sequence[Path]) -> np.ndarray:
    if len(paths) == 1:
        return work(paths[0])[None]
    with ThreadPoolExecutor(CORES) as pool:
        return np.stack(list(pool.map(work, paths)))


def in_batches(paths: Sequence[Path]) -> Iterator[np.ndarray]:
    """The next ones are read while the network works."""
    if len(paths) == 1:
        yield load(paths[0])[None]
        return
    with ThreadPoolExecutor(CORES) as pool:
        photos = pool.map(load, paths)
        while batch := list(islice(photos, BATCH)):
            yield np.stack(batch)
