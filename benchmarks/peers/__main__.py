"""Accuracy, time to add a class, photos a second, latency, start-up, memory and size, for us and four peers."""

from __future__ import annotations

import argparse
import copy
import importlib.util
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean, median
from typing import Any

import cloudpickle
import numpy as np

from edge_ilcoc import Bank
from edge_ilcoc.runtime import Device

from ..photosets import CREDIT, SETS, PhotoSet, flat
from ..tables import table
from ..timing import in_turn, process, seconds, steady
from .embedded import Embedded, InOnnx, session
from .pixels import CORES, load
from .torched import DINO, MOBILENET, FineTuned, InTorch, Streaming, exported, network

HEADS = ("imprinting", "nearest neighbour", "logistic")
B_ONNX, B_TORCH, C, D = "B DINOv2-S, ONNX Runtime", "B DINOv2-S, torch", "C ResNet-18 fine-tuned", "D Avalanche SLDA"
LOAD_AND_PREDICT = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).predict(sys.argv[2:]))"


class Ours:
    def __init__(self, preset: str, folder: Path, device: Device) -> None:
        self.preset, self.device, self.bank = preset, device, Bank(tempfile.mkdtemp(dir=folder), device=device)

    def learn(self, classes: Mapping[str, Sequence[Path]]) -> None:
        self.bank.learn_all(classes, preset=self.preset)

    def predict(self, paths: Sequence[Path]) -> list[str | None]:
        return [each.label for each in self.bank.predict_all(paths, strictness=0)]

    def class_bytes(self, label: str) -> int:
        return self.bank.state().entry(label).size


class Remembered:
    """An embedding that is worked out once for each photo. It is for accuracy, never for time."""

    def __init__(self, embed: InOnnx) -> None:
        self.embed, self.known = embed, {}

    def __call__(self, paths: Sequence[Path]) -> np.ndarray:
        if new := [path for path in paths if path not in self.known]:
            self.known |= zip(new, self.embed(new), strict=True)
        return np.stack([self.known[path] for path in paths])


def contenders(
    folder: Path, device: Device, wrap: Callable[[InOnnx], Any] = lambda embed: embed
) -> dict[str, Callable[[], Any]]:
    mobilenet, dino = (wrap(InOnnx(exported(name, folder, device), device)) for name in (MOBILENET, DINO))
    return {
        **{preset: partial(Ours, preset, folder, device) for preset in ("accurate", "fast")},
        **{f"A MobileNetV3, {head}": partial(Embedded, mobilenet, head) for head in HEADS},
        B_ONNX: partial(Embedded, dino, "logistic"),
        B_TORCH: partial(Embedded, InTorch(copy.deepcopy(network(DINO)).to(device)), "logistic"),
        C: partial(FineTuned, device),
        **({D: partial(Streaming, 100)} if device == "cpu" else {}),
    }


def accuracy(sets: Sequence[PhotoSet], folder: Path, device: Device, slow: bool) -> None:
    rows = []
    for name, make in contenders(folder, device, Remembered).items():
        if name == B_TORCH or (name == C and not slow):  # the first is the same model as in ONNX Runtime
            continue
        row: list[object] = [name]
        for count in (5, 20):
            scores = []
            for data in sets:
                (learner := make()).learn(data.first(count))
                answers = zip(learner.predict(flat(data.test)), flat(data.test), strict=True)
                scores.append(100 * fmean(label == path.parent.name for label, path in answers))
            row += [" / ".join(f"{score:.1f}" for score in scores), fmean(scores)]
        rows.append(row)
    each = " / ".join(SETS)
    table("Nearest-class accuracy (%)", ["", f"5 photos: {each}", "mean", f"20 photos: {each}", "mean"], rows)


def adding(learner: Any, label: str, paths: Sequence[Path]) -> float:
    """Seconds to add a class. The learner is left without it."""
    taken = seconds(partial((learner if isinstance(learner, Ours) else copy.deepcopy(learner)).learn, {label: paths}))
    if isinstance(learner, Ours):
        learner.bank.forget(label, purge=True)
    return taken


def starting(learner: Any, photo: Path, folder: Path) -> tuple[float, float]:
    if isinstance(learner, Ours):
        line = ["-m", "edge_ilcoc", "predict", photo, "--json", "--bank", learner.bank.path, "--device", learner.device]
    else:
        (folder / "learner").write_bytes(cloudpickle.dumps(learner))
        line = ["-c", LOAD_AND_PREDICT, folder / "learner", photo]
    return sorted(process(*line) for _ in range(5))[2]


def speed(sets: Sequence[PhotoSet], folder: Path, device: Device) -> None:
    *ten, (label, eleventh) = [each for each in sets[0].first(20).items() if len(each[1]) == 20][:11]
    photos = [path for data in sets for path in flat(data.test)[::5][:64]]
    learners = {name: make() for name, make in contenders(folder, device).items()}
    quick = {name: learner for name, learner in learners.items() if name != C}
    for learner in quick.values():
        learner.learn(dict(ten))
    added = in_turn({name: partial(adding, each, label, eleventh) for name, each in quick.items()}, 5)
    added[C] = seconds(partial(learners[C].learn, dict(ten) | {label: eleventh}))

    def latency(learner: Any) -> float:
        return median(seconds(partial(learner.predict, [photo])) for photo in photos[::16])

    plain = session(exported(DINO, folder, device), CORES, device)
    runs = {name: partial(each.predict, photos) for name, each in learners.items()}
    runs["plain"] = lambda: [plain.run(None, {"x": load(photo)[None]}) for photo in photos]
    whole = in_turn({name: partial(steady, run) for name, run in runs.items()}, 3)
    single = in_turn({name: partial(latency, each) for name, each in learners.items()}, 5)
    rows = [
        [name, f"{added[name]:.3f}", len(photos) / whole[name], 1000 * single[name], f"{start:.2f}", round(peak), size]
        for name, each in learners.items()
        for (start, peak), size in [(starting(each, photos[0], folder), round(each.class_bytes(ten[0][0]) / 1000))]
    ]
    headers = ["", "add a class, s", "photos a second", "one photo, ms", "start-up, s", "peak MB", "KB a class"]
    table("Speed and size", headers, rows)

    def quickest(times: Mapping[str, float], family: str) -> float:
        return min(taken for name, taken in times.items() if name.startswith(family))

    ratios = [
        ["accurate against B, photos a second", quickest(whole, "B") / whole["accurate"]],
        ["accurate against B, one photo", quickest(single, "B") / single["accurate"]],
        ["accurate against DINOv2-S in a plain loop", whole["plain"] / whole["accurate"]],
        ["fast against A, photos a second", quickest(whole, "A") / whole["fast"]],
        ["fast against A, one photo", quickest(single, "A") / single["fast"]],
        *(
            [f"accurate against {name[0]}, adding a class", added[name] / added["accurate"]]
            for name in (C, D)
            if name in added
        ),
    ]
    table("Times as fast, against the quickest of each family", ["", "ratio"], [[a, f"{b:.2f}"] for a, b in ratios])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=("accuracy", "speed"), default=["accuracy", "speed"])
    parser.add_argument("--slow", action="store_true", help="also measure C's accuracy, which takes 20 minutes")
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="for all but D, which cuda leaves out")
    chosen = parser.parse_args()
    if chosen.device == "cpu" and not importlib.util.find_spec("avalanche"):
        raise SystemExit('Peer D is the real library. Run `pip install ".[peers]"` first.')
    sets = [PhotoSet.load(name) for name in SETS]
    with tempfile.TemporaryDirectory() as folder:
        if "accuracy" in chosen.only:
            accuracy(sets, Path(folder), chosen.device, chosen.slow)
        if "speed" in chosen.only:
            speed(sets, Path(folder), chosen.device)
    print(f"\n{CREDIT}")
