"""The presets, as rows of data."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import IlcocError


@dataclass(frozen=True)
class Weights:
    """A timm model on huggingface.co, pinned."""

    name: str
    revision: str
    sha256: str


@dataclass(frozen=True)
class Preset:
    name: str
    recipe: str  # names the embedding for good: retuning a preset makes a new recipe
    pixels: int  # side of the square that a photo is squashed to
    width: int  # of the embedding
    probe: tuple[float, ...]  # what Backbone.probe gives
    weights: tuple[Weights, ...] = ()
    reach: float = 0.0  # see calibration.decision.boundary


DINO = Weights(
    "vit_small_patch14_dinov2.lvd142m",
    "4610ca143709d58a633b6397a74412c2c3842454",
    "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081",
)
MOBILENET = Weights(
    "mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
)

PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "accurate",
            "accurate-1",
            160,
            2632,
            (-0.62, -1.73, 0.65, 1.29, 0.2, 0.42, -0.33, 1.67),
            (DINO, MOBILENET),
            reach=-1.83,
        ),
        Preset(
            "fast",
            "fast-1",
            160,
            1480,
            (-1.65, -1.83, -0.95, -1.77, 1.32, 0.39, -1.62, -0.9),
            (MOBILENET,),
            reach=-2.34,
        ),
    )
}
DEFAULT = "accurate"


def named(name: str) -> Preset:
    if name not in PRESETS:
        raise IlcocError(f"There is no preset {name!r}. Choose from {', '.join(PRESETS)}.")
    return PRESETS[name]


def of_recipe(recipe: str | None) -> Preset:
    for preset in PRESETS.values():
        if preset.recipe == recipe:
            return preset
    raise IlcocError(f"The bank uses the backbone {recipe!r}, which this release does not know. Upgrade edge-ilcoc.")
