"""The public photo sets, and scratch banks that embed each of their photos only once."""

from __future__ import annotations

import argparse
import os
import random
import tempfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from edge_ilcoc import Bank, presets
from edge_ilcoc.backbone import Backbone, Seen, quietly
from edge_ilcoc.calibration.summary import Array
from edge_ilcoc.floats import to_float
from edge_ilcoc.photos import Item
from edge_ilcoc.runtime import Tensors, offers
from edge_ilcoc.state import WHOLE, Crop, State
from edge_ilcoc.weights import obtain

DATA = Path(os.environ.get("EDGE_ILCOC_DATA", Path(__file__).parents[2] / "shared" / "data"))
SETS = ("grocery", "trash", "sign")
CREDIT = "Photos: Grocery Store (Klasson, Zhang, Kjellström), TrashNet (Thung, Yang), Sign Language Digits (Mavi)."

Classes = dict[str, list[Path]]


@dataclass(frozen=True)
class PhotoSet:
    name: str
    train: Classes
    test: Classes

    @classmethod
    def load(cls, name: str, tuning: bool = False) -> PhotoSet:
        """With `tuning`, the last third of each class's training photos stands in for its test photos."""
        if not (DATA / name).is_dir():
            raise SystemExit(f"{DATA / name} is missing. docs/benchmarks.md says how to lay out the photo sets.")
        train, test = (
            {folder.name: sorted(folder.glob("*.jpg")) for folder in sorted((DATA / name / split).iterdir())}
            for split in ("train", "test")
        )
        if tuning:
            test = {label: paths[2 * len(paths) // 3 :] for label, paths in train.items()}
            train = {label: paths[: 2 * len(paths) // 3] for label, paths in train.items()}
        return cls(name, train, test)

    def first(self, count: int) -> Classes:
        return {label: paths[:count] for label, paths in self.train.items()}

    def drawn(self, labels: Iterable[str], count: int, chance: random.Random) -> Classes:
        return {label: chance.sample(self.train[label], min(count, len(self.train[label]))) for label in labels}

    def halves(self, chance: random.Random) -> tuple[list[str], list[str]]:
        """The classes to teach, and those to leave untaught."""
        labels = chance.sample(sorted(self.train), len(self.train))
        return labels[: len(labels) // 2], labels[len(labels) // 2 :]

    def tests(self, labels: Iterable[str]) -> Classes:
        return {label: self.test[label] for label in labels}


def flat(classes: Mapping[str, Sequence[Path]]) -> list[Path]:
    return [path for paths in classes.values() for path in paths]


def arguments(description: str | None, parts: Iterable[str]) -> argparse.Namespace:
    parts = list(parts)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--presets", nargs="+", choices=("accurate", "fast"), default=["accurate", "fast"])
    parser.add_argument("--splits", type=int, default=10, help="where classes are split at random")
    parser.add_argument("--tuning", action="store_true", help="score on held-out training photos, to choose settings")
    return parser.parse_args()


class _Remembering(Backbone):
    """The real backbone, run once for each file."""

    seen: dict[str, Seen]

    def see(
        self,
        items: Iterable[Item],
        crop: Crop = WHOLE,
        then: Callable[[Array], Tensors] | None = None,
        skip: Container[int] | None = None,
    ) -> Iterator[Seen]:
        items = list(items)
        assert crop == WHOLE and all(item.path for item in items)
        new = [item for item in items if item.name not in self.seen]
        self.seen |= {each.item.name: each for each in super().see(new, skip=())}
        for item in items:
            known = self.seen[item.name]
            values = {} if skip and known.fingerprint in skip else dict(known.values)
            if then and values:
                values |= {name: rows[0] for name, rows in then(values["embedding"][None]).items()}
            yield Seen(item, known.error, known.fingerprint, values)


@cache
def _backbone(name: str, floats: bool) -> _Remembering:
    model = obtain(presets.named(name), quietly)
    if floats and offers("cuda"):
        backbone = _Remembering(presets.named(name), model, "cuda")
    else:
        backbone = _Remembering(presets.named(name), to_float(model) if floats else model)
    backbone.seen = {}
    return backbone


class QuickBank(Bank):
    floats = False  # run the float graph, on CUDA if this build of ONNX Runtime has it

    def _backbone_of(self, state: State) -> Backbone:
        return _backbone(state.preset.name, self.floats)

    def _new_backbone(self, preset: presets.Preset) -> Backbone:
        return _backbone(preset.name, self.floats)


@contextmanager
def taught(classes: Classes, preset: str, singly: bool = False, floats: bool = False) -> Iterator[QuickBank]:
    """A scratch bank that knows these classes. It is for measuring accuracy, never time."""
    with tempfile.TemporaryDirectory() as folder:
        bank = QuickBank(folder)
        bank.floats = floats
        for lesson in [{label: paths} for label, paths in classes.items()] if singly else [classes]:
            bank.learn_all(lesson, preset=preset)
        yield bank


def nearest_accuracy(bank: Bank, classes: Classes) -> float:
    return 100 * (bank.evaluate(classes).nearest_accuracy or 0)
