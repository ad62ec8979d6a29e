"""Pictures of made-up things on a table, for the demo, the tests and `doctor`."""

from __future__ import annotations

import math
import random

from PIL import Image, ImageDraw, ImageFilter

THINGS = ("orange", "star", "leaf", "keyboard")


def draw(thing: str, count: int, seed: int = 0, side: int = 256) -> list[Image.Image]:
    """Each has its own place, size, angle, colour and light. The same arguments give the same pictures."""
    return [_one(thing, random.Random(f"{thing} {seed} {number}")).resize((side, side)) for number in range(count)]


def _one(thing: str, chance: random.Random) -> Image.Image:
    def near(*colour: int) -> tuple[int, ...]:
        light = chance.uniform(0.8, 1.1)
        return tuple(min(int(channel * light + chance.uniform(0, 20)), 255) for channel in colour)

    image = Image.new("RGB", (320, 320), near(205, 195, 180))
    pen = ImageDraw.Draw(image)
    for _ in range(chance.randrange(12)):  # the table's grain
        pen.line([(0, chance.uniform(0, 320)), (320, chance.uniform(0, 320))], near(185, 172, 155), 2)
    x, y, size, turn = chance.uniform(125, 195), chance.uniform(125, 195), chance.uniform(70, 115), chance.uniform(0, 7)

    def at(along: float, across: float) -> tuple[float, float]:
        point = complex(along, across) * size * complex(math.cos(turn), math.sin(turn))
        return x + point.real, y + point.imag

    if thing == "orange":
        pen.circle((x, y), 0.8 * size, near(240, 130, 10))
        for _ in range(90):
            pen.circle(at(chance.uniform(-0.55, 0.55), chance.uniform(-0.55, 0.55)), 1.5, near(210, 105, 0))
        pen.circle(at(0.6, 0), 6, near(60, 90, 20))
    elif thing == "star":
        reaches = [(1 if tip % 2 else 0.42, tip * math.pi / 5) for tip in range(10)]
        pen.polygon(
            [at(r * math.cos(a), r * math.sin(a)) for r, a in reaches], near(245, 205, 30), near(140, 100, 0), 3
        )
    elif thing == "leaf":
        pen.polygon(
            [at(math.cos(a / 5), 0.45 * math.sin(a / 5) * abs(math.sin(a / 5))) for a in range(32)], near(40, 140, 50)
        )
        pen.line([at(-1.25, 0), at(0.9, 0)], near(20, 80, 30), 4)
        for start in (-0.5, -0.2, 0.1):
            pen.line([at(start + 0.25, 0.3), at(start, 0), at(start + 0.25, -0.3)], near(20, 80, 30), 2)
    else:
        pen.polygon([at(-1.6, -0.7), at(1.6, -0.7), at(1.6, 0.7), at(-1.6, 0.7)], near(30, 30, 40))
        for u, v in ((column / 4, row / 4) for column in range(-6, 6) for row in range(-2, 2)):
            pen.polygon(
                [at(u + 0.03, v), at(u + 0.22, v), at(u + 0.22, v + 0.19), at(u + 0.03, v + 0.19)], near(190, 195, 210)
            )
    return image.filter(ImageFilter.GaussianBlur(chance.uniform(0.3, 1.5)))
