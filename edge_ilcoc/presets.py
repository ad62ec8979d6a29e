"""The presets, as rows of data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Real
from typing import Any

from .errors import IlcocError


@dataclass(frozen=True)
class Weights:
    """A timm model on huggingface.co, pinned."""

    name: str
    revision: str
    sha256: str


@dataclass(frozen=True)
class Training:
    """The settings of gradient descent that a user may change. A bank records them."""

    radius_sq: float  # r²
    alpha1: float
    alpha2: float
    penalty: float  # λ, on ‖W‖²
    epochs: int
    learning_rate: float
    seed: int = 0

    def changed(self, changes: Mapping[str, float]) -> Training:
        checked: dict[str, Any] = {}
        for name, value in changes.items():
            if name not in vars(self):
                raise IlcocError(f"There is no training setting {name!r}. Choose from {', '.join(vars(self))}.")
            whole, positive = name in ("epochs", "seed"), name in ("epochs", "learning_rate")
            in_range = isinstance(value, Real) and 0 <= value < 1e9 and (value or not positive)
            if not in_range or (whole and value % 1):
                wanted = f"{'a whole' if whole else 'a'} number {'above 0' if positive else 'of 0 or more'}"
                raise IlcocError(f"{value!r} will not do for {name}. Give {wanted}, under a billion.")
            checked[name] = int(value) if whole else float(value)
        return replace(self, **checked)


@dataclass(frozen=True)
class Network:
    """The network that each class of a paper preset owns, and what is fixed about training it."""

    residual: bool  # a ResNet-18, trained on shifted and flipped photos; otherwise an MLP
    widths: tuple[int, ...]  # of the hidden layers, or of the ResNet's stages
    latent: int
    mean: tuple[float, ...]  # for each channel, of pixels from 0 to 1; one channel is grey
    deviation: tuple[float, ...]
    least_centre: float  # coordinates of the centre are pushed out to this size
    batch: int
    training: Training
    one_mean: bool = False  # average over the whole batch, instead of over positives and negatives apart


@dataclass(frozen=True)
class Preset:
    name: str
    recipe: str  # names the embedding for good: retuning a preset makes a new recipe
    pixels: int  # side of the square that a photo is squashed to
    width: int  # of the embedding
    probe: tuple[float, ...]  # what Backbone.probe gives
    weights: tuple[Weights, ...] = ()
    network: Network | None = None  # with one, the "embedding" is only the small image, flattened

    def training(self, changes: Mapping[str, float]) -> dict[str, float]:
        """All of its training settings, with these changes. A compact preset has none."""
        if self.network:
            return asdict(self.network.training.changed(changes))
        if changes:
            raise IlcocError(
                f"The preset {self.name} solves its heads in closed form, so it has no training settings. Leave out"
                f" {', '.join(changes)}, or start a bank with --preset paper-mlp or paper-resnet."
            )
        return {}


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


# The paper's text, and its authors' code for what the text leaves out; docs/paper.md says which is which.
MLP = Network(
    residual=False,
    widths=(100, 100),
    latent=150,
    mean=(0.5,),
    deviation=(1.0,),
    least_centre=0.1,
    batch=128,
    training=Training(radius_sq=0.1, alpha1=1.0, alpha2=0.8, penalty=0.0, epochs=10, learning_rate=1e-3),
)
MLP_OF_THE_CODE = replace(MLP, widths=(128, 256), one_mean=True, training=replace(MLP.training, alpha1=5.0, alpha2=1.0))
RESNET = Network(
    residual=True,
    widths=(32, 64, 128, 256),
    latent=250,
    mean=(0.615, 0.604, 0.577),  # CIFAR-10's, plus half a deviation: the code standardises and then takes off 0.5
    deviation=(0.247, 0.243, 0.262),
    least_centre=1.0,
    batch=32,
    training=Training(radius_sq=0.1, alpha1=1.0, alpha2=0.8, penalty=0.005, epochs=50, learning_rate=1e-3),
)
RESNET_64 = replace(
    RESNET,
    mean=(0.480, 0.448, 0.398),  # Tiny-ImageNet's
    deviation=(0.277, 0.269, 0.282),
    training=replace(RESNET.training, alpha1=0.5, alpha2=0.04, epochs=100, learning_rate=2e-3),
    one_mean=True,  # what this α2 is for: with 19 negatives to a positive, 0.04 weighs as CIFAR-10's 0.8 does
)
GREY_28_PROBE = (0.77, 2.87, -1.78, -0.63, -0.6, 0.59, 0.97, 0.61)
RGB_32_PROBE = (0.51, 0.16, 0.78, 1.35, 0.67, 0.59, -0.6, 0.93)
RGB_64_PROBE = (-0.37, -0.08, -0.61, 0.45, 0.74, -0.42, 0.59, 0.93)

PRESETS = {
    preset.name: preset
    for preset in (
        Preset(
            "accurate",
            "accurate-1",
            160,
            2841,
            (0.99, -0.26, 1.2, 0.81, 1.19, -0.91, 0.13, -0.47),
            (DINO, MOBILENET),
        ),
        Preset(
            "fast",
            "fast-1",
            160,
            1689,
            (-0.14, 1.85, 1.59, -0.23, 0.45, -0.5, 0.77, -0.12),
            (MOBILENET,),
        ),
        Preset("paper-mlp", "paper-mlp-1", 28, 28 * 28, GREY_28_PROBE, network=MLP),
        Preset("paper-mlp-code", "paper-mlp-code-1", 28, 28 * 28, GREY_28_PROBE, network=MLP_OF_THE_CODE),
        Preset("paper-resnet", "paper-resnet-1", 32, 3 * 32 * 32, RGB_32_PROBE, network=RESNET),
        Preset("paper-resnet-64", "paper-resnet-64-1", 64, 3 * 64 * 64, RGB_64_PROBE, network=RESNET_64),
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
