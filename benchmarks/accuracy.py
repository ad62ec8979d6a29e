"""Nearest-class accuracy, and what must not move it: order, instalments, lopsided counts, a huge class, merging."""

from __future__ import annotations

import itertools
import random
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageDraw

from .photosets import CREDIT, SETS, PhotoSet, arguments, flat, nearest_accuracy, taught
from .tables import by_set

Runs = list[dict[str, float]]
FRAMES = 3000


def photos(data: PhotoSet, preset: str) -> Runs:
    """Classes taught one at a time, from their first photos"""
    figures = {}
    for count in (1, 5, 20, 100):
        with taught(data.first(count), preset, singly=True) as bank:
            figures[f"{count} a class"] = nearest_accuracy(bank, data.test)
    return [figures]


def order(data: PhotoSet, preset: str) -> Runs:
    """The same 20 photos a class, taught in other ways"""
    classes, figures = data.first(20), {}
    with taught(classes, preset) as bank:
        figures["all at once"] = nearest_accuracy(bank, data.test)
    with taught(dict(reversed(classes.items())), preset, singly=True) as bank:
        figures["one at a time, in reverse"] = nearest_accuracy(bank, data.test)
    with taught({label: paths[::4] for label, paths in classes.items()}, preset) as bank:
        for start in (1, 2, 3):
            bank.learn_all({label: paths[start::4] for label, paths in classes.items()})
        figures["in four instalments"] = nearest_accuracy(bank, data.test)
    first, second = ({label: paths[start::2] for label, paths in classes.items()} for start in (0, 1))
    with taught(first, preset) as bank, taught(second, preset) as other:
        other.pack(other.path / "half.ilcoc")
        bank.import_pack(other.path / "half.ilcoc")
        figures["on two devices, then pooled"] = nearest_accuracy(bank, data.test)
    return [figures]


def lopsided(data: PhotoSet, preset: str) -> Runs:
    """Alternate classes given 3 photos and all their photos, over six draws"""
    runs = []
    for seed in range(6):
        small = data.drawn(list(data.train)[seed % 2 :: 2], 3, random.Random(seed))
        with taught(data.train | small, preset) as bank:
            found, overall = nearest_accuracy(bank, data.tests(small)), nearest_accuracy(bank, data.test)
        runs.append({"small classes found": found, "overall": overall})
    return runs


@cache
def _tray() -> tempfile.TemporaryDirectory[str]:
    """Frames of an empty tray, which differ by sensor noise and flicker."""
    folder, noise = tempfile.TemporaryDirectory(), np.random.default_rng(0)
    scene = Image.new("RGB", (160, 120), (90, 85, 80))
    ImageDraw.Draw(scene).rounded_rectangle((15, 10, 145, 110), 12, (200, 200, 205), (150, 150, 155), 4)
    for number in range(FRAMES):
        frame = np.asarray(scene) * noise.uniform(0.97, 1.03) + noise.normal(0, 2, (120, 160, 3))
        Image.fromarray(frame.astype(np.uint8)).save(Path(folder.name, f"{number}.jpg"))
    return folder


def tray(data: PhotoSet, preset: str) -> Runs:
    """20 photos a class, beside a class of 3,000 near-identical frames"""
    with taught(data.first(20), preset) as bank:
        before = nearest_accuracy(bank, data.test)
        bank.learn("empty tray", _tray().name)
        return [{"without it": before, "with it": nearest_accuracy(bank, data.test)}]


def export(data: PhotoSet, preset: str) -> Runs:
    """The exported model on Pillow's full-size pixels, against `predict`"""
    paths = flat(data.test)
    with taught(data.first(20), preset) as bank:
        ours = list(bank.predict_all(paths))
        bank.export(bank.path / "model.onnx")
        session, names = onnxruntime.InferenceSession(bank.path / "model.onnx"), [*bank.classes(), None]
    theirs = [session.run(None, {"image": np.asarray(Image.open(path).convert("RGB"))}) for path in paths]
    pairs = list(zip(ours, theirs, strict=True))
    return [
        {
            "same answer, unknown included": 100 * np.mean([each.label == names[other[0]] for each, other in pairs]),
            "largest gap in confidence": 100 * float(max(abs(each.confidence - other[1]) for each, other in pairs)),
        }
    ]


def devices(data: PhotoSet, preset: str) -> Runs:
    """Taught and served with the int8 graph, which a CPU runs, or the float one, which a GPU does"""
    figures, forms = {}, {"int8": False, "float": True}
    for teacher, server in itertools.product(forms, forms):
        with taught(data.first(20), preset, floats=forms[teacher]) as bank:
            bank.floats = forms[server]
            result = bank.evaluate(data.test)
        figures[f"{teacher} → {server}: nearest class right"] = 100 * result.nearest_accuracy
        figures[f"{teacher} → {server}: called unknown"] = 100 * result.known_rejected
    return [figures]


PARTS = {part.__name__: part for part in (photos, order, lopsided, tray, export, devices)}

if __name__ == "__main__":
    chosen = arguments(__doc__, PARTS)
    sets = [PhotoSet.load(name, chosen.tuning) for name in SETS]
    for preset in chosen.presets:
        for part in (PARTS[name] for name in chosen.only):
            by_set(f"{preset}: {part.__doc__} (%)", {data.name: part(data, preset) for data in sets})
    print(f"\n{CREDIT}")
