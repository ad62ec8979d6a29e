"""One data set, preset and schedule, and the folder in which its runs keep their results."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from edge_ilcoc import IlcocError, disk, photos
from edge_ilcoc.backbone import Backbone, Progress, quietly
from edge_ilcoc.calibration.summary import Array
from edge_ilcoc.presets import Preset
from edge_ilcoc.runtime import Device, batches
from edge_ilcoc.weights import obtain

from .data import Classes, DataSet

Row = dict[str, Any]


@dataclass
class Experiment:
    data_set: DataSet
    preset: Preset
    train: Classes
    test: Classes
    out: Path
    changes: Mapping[str, float] = field(default_factory=dict)  # to the preset's training settings
    device: Device = "auto"
    threads: int | None = None
    progress: Progress = quietly
    _embeddings: dict[tuple[str, str], Array] = field(default_factory=dict)

    @property
    def tasks(self) -> list[list[str]]:
        return list(batches(self.train, self.data_set.per_task))

    @cached_property
    def about(self) -> Row:
        """What each row of its results says of it."""
        return {
            "data_set": self.data_set.title,
            "preset": self.preset.name,
            "recipe": self.preset.recipe,
            "tasks": len(self.tasks),
            "training_images": sum(map(len, self.train.values())),
            "test_images": sum(map(len, self.test.values())),
        }

    @cached_property
    def folder(self) -> Path:
        """Named after all that shapes a result, so that one schedule never resumes another."""
        key = json.dumps([self.about, self.preset.training(self.changes)]).encode()
        return self.out / f"{self.data_set.title}-{self.preset.name}-{hashlib.sha256(key).hexdigest()[:8]}".lower()

    def results(self, variant: str, seed: int) -> list[Row]:
        """A row for each task that the run has got through."""
        path = self._file(variant, seed)
        try:
            return pq.read_table(path).to_pylist() if path.exists() else []
        except pa.ArrowException as error:
            raise IlcocError(f"{path} is damaged. Delete it, and its run is measured again.") from error

    def record(self, variant: str, seed: int, row: Row) -> None:
        rows = [*self.results(variant, seed), {**self.about, "variant": variant, "seed": seed, **row}]
        disk.make_folder(self._file(variant, seed).parent)
        with disk.output(self._file(variant, seed)) as file:
            pq.write_table(pa.Table.from_pylist(rows), file)

    def _file(self, variant: str, seed: int) -> Path:
        return self.folder / "results" / f"{variant}-{seed}.parquet"

    def embedded(self, split: str, names: list[str]) -> tuple[Array, np.ndarray]:
        """The "train" or "test" images of these classes as the bank embeds them, and their classes' places."""
        for name in names:
            if (split, name) not in self._embeddings:
                self._embeddings[split, name] = self._embed(name, getattr(self, split)[name])
        parts, order = [self._embeddings[split, name] for name in names], list(self.train)
        return np.concatenate(parts), np.repeat([order.index(name) for name in names], [len(part) for part in parts])

    def _embed(self, name: str, given: list[photos.Photo]) -> Array:
        rows = []
        for seen in self._backbone.see(photos.find(given)):
            if seen.error:
                raise IlcocError(f"The data set is damaged; unpack it again. {seen.error}")
            rows.append(seen.values["embedding"])
            self.progress(f"Embedding {name}", len(rows), len(given))
        return np.stack(rows)

    @cached_property
    def _backbone(self) -> Backbone:
        return Backbone(self.preset, obtain(self.preset, self.progress), self.device, self.threads)
