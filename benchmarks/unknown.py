"""Unknown, confidence and corrections at default settings, over ten seeded splits with half of each set taught."""

from __future__ import annotations

import random
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from edge_ilcoc import Bank, Prediction

from .photosets import CREDIT, SETS, Classes, PhotoSet, arguments, flat, nearest_accuracy, taught
from .tables import by_set

UNRELATED, IN_A_ROW = 300, 50
NIGHTS = tempfile.TemporaryDirectory()


class Split:
    def __init__(self, data: PhotoSet, others: Sequence[PhotoSet], preset: str, seed: int) -> None:
        self.data, self.preset, self.chance = data, preset, random.Random(seed)
        self.known, self.untaught = data.halves(self.chance)
        self.unrelated = [path for other in others for path in self.chance.sample(flat(other.test), UNRELATED // 2)]

    def photos(self, count: int = 20, classes: int | None = None) -> Classes:
        return self.data.drawn(self.known[:classes], count, self.chance)


def _unknown(predictions: Sequence[Prediction]) -> float:
    return 100 * fmean(each.label is None for each in predictions)


def _answers(bank: Bank, classes: Classes) -> list[Prediction]:
    return list(bank.predict_all(flat(classes)))


def rejection(split: Split) -> dict[str, float]:
    """Called unknown"""
    figures = {}
    cases = {"20 photos": (20, None), "5 photos": (5, None), "1 photo": (1, None), "one class": (20, 1)}
    for case, (count, classes) in (cases | {"one class, 5 photos": (5, 1)}).items():
        with taught(photos := split.photos(count, classes), split.preset) as bank:
            known, alike = _answers(bank, split.data.tests(photos)), _answers(bank, split.data.tests(split.untaught))
            strangeness = [each.strangeness for each in known + alike]
            figures |= {
                f"{case}: known": _unknown(known),
                f"{case}: unrelated": _unknown(list(bank.predict_all(split.unrelated))),
                f"{case}: untaught half": _unknown(alike),
                f"{case}: AUROC": 100 * roc_auc_score([0] * len(known) + [1] * len(alike), strangeness),
            }
    return figures


def confidence(split: Split) -> dict[str, float]:
    """Calibration error, and the accuracy that `learn` estimates"""
    tests, photos = split.data.tests(split.known), split.photos()
    site, rest = ({label: paths[start::2] for label, paths in tests.items()} for start in (0, 1))
    with taught(photos, split.preset) as bank:
        lesson = bank.learn_all(photos, replace=True)
        whole, before = bank.evaluate(tests), bank.evaluate(rest)
        bank.calibrate(site)
        after = bank.evaluate(rest)
    return {
        "calibration error": 100 * whole.calibration_error,
        "on half of the photos": 100 * before.calibration_error,
        "after `calibrate` on the other half": 100 * after.calibration_error,
        "known called unknown, after it": 100 * after.known_rejected,
        "accuracy estimated": 100 * fmean(each.accuracy for each in lesson.classes),
        "accuracy found": 100 * whole.nearest_accuracy,
    }


def negatives(split: Split) -> dict[str, float]:
    """The untaught half's training photos given as --not to every class"""
    tests = split.data.tests(split.known + split.untaught)
    with taught(split.photos(), split.preset) as bank:
        before = bank.evaluate(tests)
        refused = flat({label: split.data.train[label] for label in split.untaught})
        bank.learn_all(dict.fromkeys(split.known, ()), negatives=refused)
        after = bank.evaluate(tests)
    return {
        "untaught called unknown, before": 100 * before.unknown_rejected,
        "untaught called unknown, after": 100 * after.unknown_rejected,
        "known given their label, before": 100 * before.accuracy,
        "known given their label, after": 100 * after.accuracy,
    }


def corrections(split: Split) -> dict[str, float]:
    """Up to 50 wrong answers in a row, each corrected with its one photo: taught to its class, or given as --not"""
    figures, data = {}, split.data
    for case, lesson in {"20 photos": split.photos(), "all photos": split.photos(100)}.items():
        witnesses = {label: data.test[label][1::2] for label in lesson}
        queue = sorted({*flat(data.train), *flat(data.test)} - {*flat(lesson), *flat(witnesses)})
        split.chance.shuffle(queue)
        with taught(lesson, split.preset) as bank:
            before, corrected = bank.evaluate(witnesses).accuracy, {}
            for path in queue:
                truth, answer = path.parent.name if path.parent.name in lesson else None, bank.predict(path).label
                if answer != truth:
                    bank.learn(truth, path) if truth else bank.learn(answer, negatives=path)
                    corrected[path] = truth, answer
                if len(corrected) == IN_A_ROW:
                    break
            answers = zip(corrected.values(), bank.predict_all(list(corrected)), strict=True)
            held = [now.label == truth if truth else now.label != was for (truth, was), now in answers]
            figures[f"{case}: made (count)"] = len(held)
            figures[f"{case}: still hold"] = 100 * fmean(held)
            figures[f"{case}: change in accuracy on other photos"] = 100 * (bank.evaluate(witnesses).accuracy - before)
    return figures


def _by_night(paths: Sequence[Path]) -> list[Path]:
    copies = [Path(NIGHTS.name, "-".join(path.parts[-4:])) for path in paths]
    for path, copy in zip(paths, copies, strict=True):
        if not copy.exists():
            Image.fromarray((0.3 * np.asarray(Image.open(path).convert("L"))).astype(np.uint8)).save(copy, quality=90)
    return copies


def lighting(split: Split) -> dict[str, float]:
    """One class taught by day and as dark grey copies, and another by day only"""
    (first, both), (second, _) = (photos := split.photos(classes=2)).items()
    with taught(photos | {first: both + _by_night(both)}, split.preset) as bank:
        nights = _answers(bank, {second: _by_night(split.data.test[second])})
        own = bank.evaluate({first: _by_night(split.data.test[first])})
        by_day = nearest_accuracy(bank, split.data.tests(photos))
    return {
        "the second's night photos get the first's label": 100 * fmean(each.label == first for each in nights),
        "they are called unknown": _unknown(nights),
        "the first's night photos get its label": 100 * own.accuracy,
        "nearest class right by day": by_day,
    }


PARTS: dict[str, Callable[[Split], dict[str, float]]] = {
    part.__name__: part for part in (rejection, confidence, negatives, corrections, lighting)
}

if __name__ == "__main__":
    chosen = arguments(__doc__, PARTS)
    sets = [PhotoSet.load(name, chosen.tuning) for name in SETS]
    for preset in chosen.presets:
        for part in (PARTS[name] for name in chosen.only):
            runs = {
                data.name: [
                    part(Split(data, [each for each in sets if each is not data], preset, seed))
                    for seed in range(chosen.splits)
                ]
                for data in sets
            }
            by_set(f"{preset}: {part.__doc__} (%)", runs)
    print(f"\n{CREDIT}")
