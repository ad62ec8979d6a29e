"""The frozen network that turns pixels into an embedding: getting it, checking it and running it."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Sized
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias

import numpy as np

from . import photos, runtime
from .calibration.summary import Array, signs
from .errors import IlcocError, PhotoError
from .presets import Preset
from .resizing import squash
from .runtime import Session, Tensors
from .state import WHOLE, Crop

Progress: TypeAlias = Callable[[str, int, "int | None"], None]
"""Told (what is going on, how much is done, of how much if that is known) during long work."""

OVERSAMPLE = 2  # photos are decoded at no less than twice the network's size, so that shrinking early changes little


def quietly(task: str, done: int, total: int | None) -> None:
    """The `Progress` that shows nothing."""


@dataclass
class Seen:
    """What became of one photo."""

    item: photos.Item
    error: str | None = None
    fingerprint: int = 0
    values: Tensors = field(default_factory=dict)  # its row of the embedding, and of each later stage's outputs
    repeat: bool = False  # of a photo or a view that its class has already


class Backbone:
    def __init__(self, preset: Preset, model: bytes, device: str = "cpu", threads: int | None = None) -> None:
        self.preset, self.model = preset, model
        self.threads = threads or runtime.cores()
        self._wanted = device
        self._sessions: dict[int, Session] = {}
        self._loading = threading.Lock()

    @cached_property
    def _gpu(self) -> tuple[str, Session] | None:
        device = "cuda" if self._wanted == "auto" else self._wanted
        if device == "cpu" or not runtime.offers(device):
            return None
        from .floats import to_float  # CUDA would hand the int8 operators back to the CPU

        try:
            session = Session(to_float(self.model), 1, device, f"3x{self.preset.pixels}x{self.preset.pixels}")
            self._check(session)
        except Exception as error:  # ONNX Runtime's errors share no base class
            problem = f"The {device} device does not work: {runtime.reason(error)}."
            if self._wanted != "auto":
                raise IlcocError(f"{problem} Run `edge-ilcoc doctor`, or use --device cpu.") from error
            warnings.warn(f"{problem} Using the CPU; `edge-ilcoc doctor` says more.", stacklevel=2)
            return None
        return device, session

    @property
    def device(self) -> str:
        """The device that really runs it."""
        return self._gpu[0] if self._gpu else "cpu"

    def session(self, threads: int) -> Session:
        with self._loading:
            return self._gpu[1] if self._gpu else self._on_cpu(threads)

    def _on_cpu(self, threads: int) -> Session:
        if threads not in self._sessions:
            try:
                self._sessions[threads] = Session(self.model, threads)
            except Exception as error:
                raise IlcocError(f"ONNX Runtime cannot load the backbone: {runtime.reason(error)}.") from error
        return self._sessions[threads]

    def probe(self, session: Session) -> Array:
        """Eight numbers from the embedding of a fixed picture. Two builds of a recipe agree on them."""
        side = self.preset.pixels
        y, x = np.mgrid[:side, :side] / side
        picture = 127 + 127 * np.sin([9 * x + 14 * y * y, 31 * x * y, 5 * y - 40 * (x - 0.5) ** 2])
        z = session({"pixels": picture[None].astype(np.float32)})["embedding"][0]
        return np.asarray(signs(8, len(z)) @ z / np.linalg.norm(z))

    def _check(self, session: Session) -> None:
        # Rounding to int8 moves them by about 0.05, and another network by about 1.
        if not np.allclose(self.probe(session), self.preset.probe, rtol=0, atol=0.25):
            raise IlcocError(f"it does not compute the embedding {self.preset.recipe}")

    def verify(self, source: object) -> None:
        """Refuse a model that is not what its recipe says. The CPU judges, so that a broken GPU blames no file."""
        try:
            self._check(self._on_cpu(1))
        except Exception as error:
            reason = runtime.reason(error)
            raise IlcocError(f"The backbone in {source} is unusable: {reason}. Replace or delete that file.") from error

    def threads_for(self, items: Iterable[photos.Item]) -> int:
        """On each photo. Workers of one thread each get through more photos; one is sooner done by all threads."""
        return self.threads if isinstance(items, Sized) and len(items) == 1 else 1

    def see(
        self,
        items: Iterable[photos.Item],
        crop: Crop = WHOLE,
        then: Callable[[Array], Tensors] | None = None,
        skip: Container[int] | None = None,
    ) -> Iterator[Seen]:
        """Decode, resize and embed each photo, and run `then` on it, in order and on all cores.

        With `skip`, photos are fingerprinted, and those in it are not embedded.
        """
        threads = self.threads_for(items)
        session = self.session(threads)
        side = int(OVERSAMPLE * self.preset.pixels / min(crop[2:]))

        def work(batch: list[photos.Item]) -> list[Seen]:
            results = [Seen(item) for item in batch]
            wanted, squares = [], []
            for seen in results:
                try:
                    image = photos.read(seen.item, side)
                except PhotoError as error:
                    seen.error = str(error)
                    continue
                if skip is not None:
                    seen.fingerprint = photos.fingerprint(image)
                if skip is None or seen.fingerprint not in skip:
                    wanted.append(seen)
                    squares.append(squash(image, crop, self.preset.pixels)["pixels"])
            # On the CPU photos run singly, so that not even rounding depends on a neighbour. int8 scales would.
            inputs = [np.concatenate(squares)] if self._gpu and squares else squares
            embedded = [session({"pixels": each}) for each in inputs]
            outputs = [values | then(values["embedding"]) if then else values for values in embedded]
            rows = (
                dict(zip(values, row, strict=True)) for values in outputs for row in zip(*values.values(), strict=True)
            )
            for seen, row in zip(wanted, rows, strict=True):
                seen.values = row
            return results

        # Of a long list, workers take several photos at a time, and so wait less for each other in Python.
        share = min(max(len(items) // (8 * self.threads), 1), 8) if isinstance(items, Sized) else 1
        grouped = runtime.batches(items, runtime.GPU_BATCH if self._gpu else share)
        for results in runtime.overlapped(work, grouped, self.threads // threads):
            yield from results
