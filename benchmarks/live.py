"""Teaching from video, watching a stream, and the HTTP service. Run it as `python -m benchmarks.live`."""

from __future__ import annotations

import argparse
import http.client
import io
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median
from typing import Any

import httpx
import numpy as np
from PIL import Image

from edge_ilcoc import Bank, Video, watch
from edge_ilcoc.drawings import THINGS, draw
from tests.filming import film, footage
from tests.loopback import Camera, Running, sent_at

from .photosets import CREDIT, SETS, PhotoSet
from .tables import table
from .timing import seconds

PRESETS = ("accurate", "fast")
COMMAND = [sys.executable, "-m", "edge_ilcoc"]
VGA, FULL_HD, TWELVE_MEGAPIXELS = (640, 480), (1920, 1080), (4000, 3000)
CLASSES, VIEWS, FRAMES_A_VIEW, SHAKE = 5, 6, 8, 0.02
FRAMES = 20_000


def bank_for(folder: Path, preset: str) -> Bank:
    bank = Bank(folder / preset)
    if not bank.classes():
        bank.learn_all({thing: draw(thing, 12) for thing in THINGS[:3]}, preset=preset)
    return bank


def scene(size: tuple[int, int], moving: bool, count: int = 30) -> Iterator[np.ndarray]:
    return footage(draw("star", 1, seed=1), count, shake=0.04 * moving, size=size)


def jpeg(pixels: np.ndarray) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def camera_of(folder: Path, moving: bool, rate: int) -> Camera:
    paths = [folder / f"{number}.jpg" for number in range(30)]
    for path, pixels in zip(paths, scene(VGA, moving), strict=True):
        path.write_bytes(jpeg(pixels))
    return Camera(folder, rate).show(*paths)


def ms(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    return 1000 * seconds(lambda: work(*arguments, **options))


def acceptance(folder: Path, tuning: bool = False) -> None:
    rows = []
    for name in SETS:
        data = PhotoSet.load(name, tuning)
        labels = list(data.train)[:: len(data.train) // CLASSES][:CLASSES]
        photos = {label: data.train[label][:VIEWS] for label in labels}
        clips = {each: film(folder / f"{each}.mp4", footage(photos[each], FRAMES_A_VIEW, SHAKE)) for each in labels}
        frames = {label: list(map(jpeg, Video(clip))) for label, clip in clips.items()}  # as if each were a photo
        fresh = [(label, path) for label in labels for path in data.test[label][:20]]
        for preset in PRESETS:
            row: list[object] = [name, preset]
            for way, classes in (("photos", photos), ("video", clips), ("frames", frames)):
                bank = Bank(folder / f"{name}-{preset}-{way}")
                kept = fmean(each.photos for each in bank.learn_all(classes, preset=preset).classes)
                answers = [each.label for each in bank.predict_all([path for _, path in fresh])]
                right = fmean(answer == label for answer, (label, _) in zip(answers, fresh, strict=True))
                row += [f"{fmean(answer is not None for answer in answers):.0%} ({right:.0%})"]
                row += [kept] * (way == "video")
            rows.append(row)
    title = f"New photos accepted (and rightly named), after {VIEWS} views of each of {CLASSES} classes. {CREDIT}"
    table(title, ["set", "preset", "from photos", "from video", "views kept", "if every frame counted"], rows)


def lag(folder: Path) -> None:
    rows = []
    for preset, rate in zip(PRESETS, (200, 600), strict=True):
        bank = bank_for(folder, preset)
        with camera_of(folder, True, rate) as camera, closing(watch(bank, camera.url)) as readings:
            times = np.array([(time.monotonic(), sent_at(each.frame)) for each in islice(readings, 20, 220)])
        work, lags = 1000 * np.median(np.diff(times[:, 0])), 1000 * (times[:, 0] - times[:, 1])
        rows.append([preset, rate, 1000 / work, work, np.median(lags), *(np.percentile(lags, [50, 95]) / work)])
    headers = ["preset", "sent a second", "answered", "ms of work", "ms of lag", "lag in frames' work", "95th centile"]
    table("Lag from the camera's sending to the reading, 640×480 MJPEG", headers, rows)


def memory(folder: Path) -> None:
    """Every reading runs the model. It reads /proc, so it needs Linux."""
    paths = [folder / f"{thing}.jpg" for thing in THINGS[:3]]
    for path in paths:
        draw(path.stem, 1, seed=1)[0].save(path)
    with Camera(folder, rate=500).show(*paths) as camera:
        command = [*COMMAND, "watch", camera.url, "--json", "--bank", str(bank_for(folder, "fast").path)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as watcher:
            assert watcher.stdout
            sizes = {
                f"{number:,}": int(Path(f"/proc/{watcher.pid}/statm").read_text().split()[1]) * 4096 / 1e6
                for number, _ in enumerate(islice(watcher.stdout, FRAMES), start=1)
                if number in (1000, 5000, 10_000, FRAMES)
            }
            watcher.terminate()
            watcher.communicate()
    table("Resident MB of `watch` after this many predicted frames (fast)", list(sizes), [list(sizes.values())])


def stillness(folder: Path) -> None:
    def load(bank: Bank, source: str | Path) -> float:
        """Percent of one core, between two readings at least two seconds apart."""
        with closing(watch(bank, source)) as readings:
            list(islice(readings, 5))
            cpu, wall = time.process_time(), time.monotonic()
            next(each for each in readings if time.monotonic() - wall >= 2)
            return 100 * (time.process_time() - cpu) / (time.monotonic() - wall)

    loads: dict[tuple[str, str], list[float]] = {}
    for moving in (False, True):
        clip = film(folder / "scene.mp4", islice(cycle(scene(VGA, moving)), 210), rate=30)
        with camera_of(folder, moving, 30) as camera:
            for preset in PRESETS:
                for kind, source in (("MJPEG", camera.url), ("H.264", clip)):
                    loads.setdefault((kind, preset), []).append(load(bank_for(folder, preset), source))
    rows = [[*key, still, moving, f"{still / moving:.2f}"] for key, (still, moving) in sorted(loads.items())]
    table("Percent of a core, 640×480 at 30 frames a second", ["source", "preset", "still", "moving", "ratio"], rows)


@contextmanager
def service(bank: Bank, *options: str) -> Iterator[httpx.Client]:
    with Running([*COMMAND, "serve", "--port", "0", "--json", "--bank", str(bank.path), *options]) as running:
        hooks = {"response": [httpx.Response.raise_for_status]}
        with httpx.Client(base_url=running.expect()["url"], timeout=60, event_hooks=hooks) as client:
            yield client


def overhead(folder: Path) -> None:
    def post(connection: http.client.HTTPConnection, photo: bytes) -> None:
        connection.request("POST", "/predict", photo)
        assert json.load(connection.getresponse())["label"]

    photos = {size: jpeg(next(scene(size, False))) for size in (VGA, TWELVE_MEGAPIXELS)}
    rows = []
    for preset in PRESETS:
        bank = bank_for(folder, preset)
        with service(bank) as client, closing(http.client.HTTPConnection("127.0.0.1", client.base_url.port)) as link:
            for (size, photo), repeats in zip(photos.items(), (120, 20), strict=True):
                pairs = [(ms(bank.predict, photo), ms(post, link, photo)) for _ in range(repeats)]  # in turn
                library, over_http = (median(each) for each in zip(*pairs, strict=True))
                times = [f"{library:.2f}", f"{over_http:.2f}", f"{over_http / library - 1:.0%}"]
                rows.append([preset, "{}×{}".format(*size), *times])
    table("Predicting one JPEG, median ms", ["preset", "photo", "library", "HTTP, as a client sees it", "added"], rows)


def endpoints(folder: Path) -> None:
    small = [("photos", jpeg(np.asarray(each))) for each in draw("keyboard", 20)]
    large = [("photos", jpeg(each)) for each in scene(TWELVE_MEGAPIXELS, False, 2)]
    held = [("photos", jpeg(each)) for each in scene((480, 360), True)]
    steps = [
        ("GET /", "", None),
        ("GET /health", "", None),
        ("GET /classes", "", None),
        ("POST /learn?class=a", "20 small photos", small),
        ("POST /learn?class=b", "two 12-megapixel photos", large),
        ("POST /learn?class=c&frames=true", "30 frames", held),
        ("POST /rename?class=c&to=d", "", None),
        ("POST /forget?class=d", "", None),
        ("POST /undo", "", None),
        ("GET /export", "", None),
    ]
    rows = []
    with service(bank_for(folder / "endpoints", "accurate")) as client:
        client.post("predict", files=small[:1])
        for request, what, files in steps:
            rows.append([request, what, ms(client.request, *request.split(), files=files)])
        taught, answers = threading.Event(), []

        def predict() -> None:
            while not taught.is_set():
                answers.append(ms(client.post, "predict", files=small[:1]))

        with ThreadPoolExecutor(16) as pool:
            clients = [pool.submit(predict) for _ in range(16)]
            try:
                busy = ms(client.post, "learn?class=e", files=small)
            finally:
                taught.set()
            errors = sum(each.exception() is not None for each in clients)
        rows.append(["POST /learn?class=e", "20 small photos, while 16 clients predict", busy])
        rows.append(["POST /predict", f"each of theirs: {len(answers)} answers, {errors} errors", median(answers)])
    table("Requests (accurate)", ["request", "with", "ms"], rows)


def videos(folder: Path) -> None:
    rows = []
    for size in (VGA, FULL_HD):
        clip = film(folder / "long.mp4", islice(cycle(scene(size, True, 10)), 90), rate=30)
        for preset in PRESETS:
            bank = bank_for(folder / "videos", preset)
            learning = ms(bank.learn, "filmed", Video(clip), replace=True)
            rows.append(["{}×{}".format(*size), preset, round(learning), len(list(watch(bank, clip))) / 3])
    table("Three seconds of H.264 at 30 frames a second", ["size", "preset", "ms to learn", "watched a second"], rows)


PARTS = {part.__name__: part for part in (acceptance, lag, memory, stillness, overhead, endpoints, videos)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--tuning", action="store_true", help="score on held-out training photos, to choose settings")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in options.only:
            acceptance(Path(folder), options.tuning) if name == "acceptance" else PARTS[name](Path(folder))


if __name__ == "__main__":
    main()
