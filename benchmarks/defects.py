"""How small a blemish a pass/fail check can see. The parts are drawn washers in a fixed scene, not real ones."""

from __future__ import annotations

import io
import random
import tempfile
from functools import partial
from statistics import fmean

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from edge_ilcoc import Bank

from .tables import table

SIDE, GOOD, BAD, TESTS = 480, 60, 5, 40
WIDTHS = (0.005, 0.01, 0.02, 0.04, 0.08)  # of the blemish, as a share of the picture's


def washers(count: int, blemish: float, chance: random.Random) -> list[bytes]:
    """Each lies a little differently, in slightly different light, with a dark spot somewhere on its face."""
    photos = []
    for _ in range(count):
        image = Image.new("RGB", (SIDE, SIDE), (40, 70, 60))
        pen, centre = ImageDraw.Draw(image), complex(*(SIDE * chance.uniform(0.46, 0.54) for _ in "xy"))
        pen.circle((centre.real, centre.imag), 0.4 * SIDE, (185, 185, 190), (130, 130, 135), 5)
        pen.circle((centre.real, centre.imag), 0.12 * SIDE, (40, 70, 60), (130, 130, 135), 5)
        for _ in range(chance.randrange(40)):  # harmless tool marks
            start = centre + SIDE * chance.uniform(0.18, 0.34) * 1j ** chance.uniform(0, 4)
            end = start + 0.05 * SIDE * 1j ** chance.uniform(0, 4)
            pen.line([start.real, start.imag, end.real, end.imag], (chance.randrange(150, 210),) * 3, 2)
        if blemish:
            spot = centre + SIDE * chance.uniform(0.2, 0.32) * 1j ** chance.uniform(0, 4)
            pen.circle((spot.real, spot.imag), blemish * SIDE / 2, (90, 60, 40))
        lit = np.asarray(image.filter(ImageFilter.GaussianBlur(chance.uniform(0.5, 1.5)))) * chance.uniform(0.85, 1.15)
        noisy = lit + np.random.default_rng(chance.getrandbits(32)).normal(0, 3, (SIDE, SIDE, 1))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file := io.BytesIO(), "JPEG")
        photos.append(file.getvalue())
    return photos


def outcome(bank: Bank, *groups: list[bytes]) -> str:
    failed = (fmean(each.label != "good" for each in bank.predict_all(photos)) for photos in groups)
    return " / ".join(f"{100 * share:.0f}" for share in failed)


if __name__ == "__main__":
    chance, rows = random.Random(0), []
    fresh = washers(TESTS, 0, chance)
    with tempfile.TemporaryDirectory() as folder:
        (bank := Bank(folder)).learn("good", washers(GOOD, 0, chance))
        site = washers(GOOD, 0, chance)
        for width in WIDTHS:
            faulty, bad = washers(TESTS, width, chance), washers(BAD, width, chance)
            rows.append([f"{width:.1%}", outcome(bank, faulty, fresh)])
            for step in (partial(bank.calibrate, {"good": site}), partial(bank.learn, "bad", bad)):
                step()
                rows[-1].append(outcome(bank, faulty, fresh))
                bank.undo()
    headers = ["blemish width", "good parts only", f"calibrated on {GOOD} more", f"with {BAD} bad parts taught"]
    table(f"Bad parts caught / good parts failed (%), taught from {GOOD} good ones", headers, rows)
