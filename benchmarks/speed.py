"""Whole commands and API calls against their floors, and how they grow with classes, photos and pixels."""

from __future__ import annotations

import argparse
import io
import itertools
import shutil
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from statistics import median

import numpy as np
import pillow_heif
from PIL import Image

from edge_ilcoc import Bank

from .photosets import CREDIT, SETS, PhotoSet, flat
from .tables import table
from .timing import in_turn, process, seconds

TEN_LINES = """
import json, os, sys
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import numpy as np
import onnxruntime
from PIL import Image
session = onnxruntime.InferenceSession(sys.argv[1])
labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
label, confidence = session.run(["label", "confidence"], {"image": np.asarray(Image.open(sys.argv[2]).convert("RGB"))})
print(labels[label] if label >= 0 else "unknown", confidence)
"""


class Bench:
    """Banks of 10 and of 1,000 classes, and things to give them."""

    def __init__(self, folder: Path, preset: str) -> None:
        self.folder, self.preset = folder, preset
        sets = [PhotoSet.load(name) for name in SETS]
        *self.ten, (_, self.twenty) = [each for each in sets[0].first(20).items() if len(each[1]) == 20][:11]
        self.photo, self.tests = self.twenty[0], sets[0].tests(dict(self.ten))
        self.all = [path for data in sets for path in flat(data.train) + flat(data.test) if path not in self.twenty]

    def taught(self, classes: dict[str, list[Path]]) -> Bank:
        (bank := Bank(self.folder / f"{self.preset}-{len(classes)}")).learn_all(classes, preset=self.preset)
        return bank

    @cached_property
    def small(self) -> Bank:
        return self.taught(dict(self.ten))

    @cached_property
    def large(self) -> Bank:
        rest = [path for path in self.all if path.parent.name not in self.tests]
        return self.taught(dict(self.ten) | {f"class {n}": rest[4 * n : 4 * n + 4] for n in range(990)})

    def command(self, bank: Bank, *arguments: object, undo: bool = False) -> tuple[float, float]:
        result = process("-m", "edge_ilcoc", *arguments, "--bank", bank.path)
        if undo:
            bank.undo()
        return result

    def timed(self, bank: Bank, *arguments: object, undo: bool = False) -> Callable[[], float]:
        return lambda: self.command(bank, *arguments, undo=undo)[0]

    def learn_call(self, bank: Bank) -> float:
        taken = seconds(partial(bank.learn, "new", self.twenty))
        bank.undo()
        return taken

    def files(self, count: int) -> Path:
        """A folder of this many different photos."""
        if not (folder := self.folder / f"files-{count}").exists():
            folder.mkdir()
            pairs = itertools.product(range(count), self.all)
            for number, (turn, path) in enumerate(itertools.islice(pairs, count)):
                copy = folder / f"{number}.jpg"
                Image.open(path).rotate(3 * turn).save(copy, quality=90) if turn else shutil.copy(path, copy)
        return folder


def _compared(title: str, headers: Sequence[str], pairs: dict[str, Sequence[Callable[[], float]]], rounds: int) -> None:
    times = in_turn({(name, side): pair[side] for name, pair in pairs.items() for side in (0, 1)}, rounds)
    rows = [
        [name, 1000 * times[name, 0], 1000 * times[name, 1], f"{times[name, 1] / times[name, 0]:.2f}"] for name in pairs
    ]
    table(title, ["", *headers, "ratio"], rows)


def floors(bench: Bench) -> None:
    bank, model = bench.small, bench.folder / "model.onnx"
    bank.export(model)

    def script() -> float:
        return process("-c", TEN_LINES, model, bench.photo)[0]

    pairs = {
        "`predict` on one photo, against a ten-line script on the export": [
            script,
            bench.timed(bank, "predict", bench.photo),
        ],
        "the same with `--json`": [script, bench.timed(bank, "predict", bench.photo, "--json")],
        "`learn` on 20 photos, against `predict` on them": [
            bench.timed(bank, "predict", *bench.twenty),
            bench.timed(bank, "learn", "--class", "new", *bench.twenty, undo=True),
        ],
        "`Bank.learn`, against `Bank.predict_all`": [
            partial(seconds, lambda: list(bank.predict_all(bench.twenty))),
            partial(bench.learn_call, bank),
        ],
    }
    _compared(f"{bench.preset}: against the floor (ms)", ["floor", "ours"], pairs, 11)


def classes(bench: Bench) -> None:
    def one_call(bank: Bank) -> float:
        return median(seconds(partial(bank.predict, photo)) for photo in bench.twenty)

    measures: dict[str, Callable[[Bank], Callable[[], float]]] = {
        "`learn`, 20 photos": lambda bank: bench.timed(bank, "learn", "--class", "new", *bench.twenty, undo=True),
        "`Bank.learn`, 20 photos": lambda bank: partial(bench.learn_call, bank),
        "`predict`, one photo": lambda bank: bench.timed(bank, "predict", bench.photo),
        "`Bank.predict`": lambda bank: partial(one_call, bank),
        "`Bank.predict_all`, 100 photos": lambda bank: partial(
            seconds, lambda: list(bank.predict_all(bench.all[:100]))
        ),
    }
    pairs = {name: [make(bench.small), make(bench.large)] for name, make in measures.items()}
    _compared(f"{bench.preset}: 10 classes and 1,000 (ms)", ["10", "1,000"], pairs, 9)


def commands(bench: Bench) -> None:
    site, out, (first, _), (second, _) = bench.folder / "site", bench.folder / "out", *bench.ten[:2]
    for label, paths in bench.tests.items():
        shutil.copytree(paths[0].parent, site / label, dirs_exist_ok=True)
    count, pack = len(flat(bench.tests)), bench.folder / "bank.ilcoc"
    # For each: the command line, the API call, and whether it changes the bank.
    lines: dict[str, tuple[list[object], Callable[[Bank], object], bool]] = {
        "learn --not, 20 photos": (
            ["learn", "-c", first, *(part for path in bench.twenty for part in ("--not", path))],
            lambda bank: bank.learn(first, negatives=bench.twenty),
            True,
        ),
        "predict --explain": (["predict", bench.photo, "--explain", out], lambda b: b.explain(bench.photo), False),
        f"evaluate, {count} photos": (["evaluate", site], lambda bank: bank.evaluate(site), False),
        f"calibrate, {count} photos": (["calibrate", site], lambda bank: bank.calibrate(site), True),
        "export": (["export", out], lambda bank: bank.export(out), False),
        "classes": (["classes"], Bank.classes, False),
        "history": (["history"], Bank.history, False),
        "settings": (["settings", "--strictness", 0.1], lambda bank: bank.configure(strictness=0.1), True),
        "rename": (["rename", first, "new"], lambda bank: bank.rename(first, "new"), True),
        "merge": (["merge", first, second], lambda bank: bank.merge(first, second), True),
        "forget": (["forget", first], lambda bank: bank.forget(first), True),
        "check": (["check"], Bank.check, False),
        "pack": (["pack", pack], lambda bank: bank.pack(pack), False),
        "import, of that pack": (["import", pack], lambda bank: bank.import_pack(pack), False),
    }
    rows: dict[str, list[object]] = {name: [name] for name in [*lines, "undo", "doctor"]}
    for bank in (bench.small, bench.large):
        for name, (line, call, changes) in lines.items():
            whole, calls = bench.command(bank, *line, undo=changes)[0], []
            for _ in range(2):  # the first may import something
                calls.append(seconds(partial(call, bank)))
                if changes:
                    bank.undo()
            rows[name] += [round(1000 * whole), round(1000 * calls[-1])]
        bank.forget(first), bank.forget(second)
        rows["undo"] += [round(1000 * bench.command(bank, "undo")[0]), round(1000 * seconds(bank.undo))]
        rows["doctor"] += [round(1000 * bench.command(bank, "doctor")[0]), ""]
    headers = ["", "10 classes: command", "API", "1,000 classes: command", "API"]
    table(f"{bench.preset}: the other commands (ms)", headers, list(rows.values()))


def photos(bench: Bench) -> None:
    rows = []
    for verb, count in itertools.product(("predict", "learn"), (1000, 10_000)):
        extra = ["--class", "new"] if verb == "learn" else []
        taken, peak = bench.command(bench.small, verb, bench.files(count), *extra, undo=bool(extra))
        rows.append([f"`{verb}`, {count:,} files", taken, round(peak)])
    taken, peak = bench.command(bench.large, "predict", bench.files(1000))
    rows.append(["`predict`, 1,000 files and 1,000 classes", taken, round(peak)])
    table(f"{bench.preset}: many photos", ["", "seconds", "peak MB"], rows)


def pixels(bench: Bench) -> None:
    pillow_heif.register_heif_opener()
    grain = np.random.default_rng(0).integers(0, 8, (3000, 4000, 1), np.uint8)
    image, rows = Image.fromarray(np.asarray(Image.open(bench.photo).resize((4000, 3000))).clip(0, 247) + grain), []
    quick = {"enc_params": {"preset": "ultrafast"}, "tile_size": 512}
    forms = {
        "256 px JPEG": None,
        "12-megapixel JPEG": ("JPEG", {"quality": 90}),
        "12-megapixel HEIC": ("HEIF", quick),
        "12-megapixel PNG": ("PNG", {"compress_level": 1}),
    }
    for name, form in forms.items():
        path = bench.folder / name if form else bench.photo
        if form and not path.exists():
            image.save(path, form[0], **form[1])
        data = path.read_bytes()
        measures = {
            "decode": partial(seconds, lambda data=data: Image.open(io.BytesIO(data)).load()),
            "call": partial(seconds, partial(bench.small.predict, path)),
            "command": bench.timed(bench.small, "predict", path),
        }
        peak = bench.command(bench.small, "predict", *[path] * 8)[1]
        rows.append([name, *(1000 * taken for taken in in_turn(measures, 5).values()), round(peak)])
    headers = ["", "decoding it whole", "`Bank.predict`", "`predict`", "peak MB, for eight"]
    table(f"{bench.preset}: large photos (ms)", headers, rows)


PARTS = {part.__name__: part for part in (floors, classes, commands, photos, pixels)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--presets", nargs="+", choices=("accurate", "fast"), default=["accurate", "fast"])
    chosen = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for preset in chosen.presets:
            bench = Bench(Path(scratch), preset)
            for name in chosen.only:
                PARTS[name](bench)
    print(f"\n{CREDIT}")
