"""The layers of φ, as data. The torch module, the ONNX graph and the check of a head file all follow it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from ..presets import Network, Preset

NORM_EPSILON = 1e-5


@dataclass(frozen=True)
class Convolution:
    """With no bias, and followed by a batch norm with no affine terms."""

    inputs: int
    outputs: int
    size: int = 3
    stride: int = 1


def network_of(preset: Preset) -> Network:
    assert preset.network is not None
    return preset.network


def image_shape(preset: Preset) -> tuple[int, int, int]:
    return len(network_of(preset).mean), preset.pixels, preset.pixels


def stem(network: Network) -> Convolution:
    return Convolution(len(network.mean), network.widths[0])


def blocks(network: Network) -> Iterator[dict[str, Convolution]]:
    """A ResNet-18's eight basic blocks. One that widens also halves the image, and so needs a `shortcut`."""
    twice = [width for width in network.widths for _ in range(2)]
    for inputs, outputs in pairwise([twice[0], *twice]):
        stride = 1 if inputs == outputs else 2
        block = {"first": Convolution(inputs, outputs, stride=stride), "second": Convolution(outputs, outputs)}
        yield block if stride == 1 else block | {"shortcut": Convolution(inputs, outputs, 1, stride)}


def convolutions(network: Network) -> dict[str, Convolution]:
    """By their names in the torch module. An MLP has none."""
    if not network.residual:
        return {}
    inner = {f"blocks.{at}.{part}": each for at, block in enumerate(blocks(network)) for part, each in block.items()}
    return {"stem": stem(network), **inner}


def linears(preset: Preset) -> list[tuple[int, int]]:
    """(inputs, outputs) of the layers that φ ends with, which have a ReLU between them and no bias."""
    network = network_of(preset)
    before = network.widths[-1:] if network.residual else (preset.width, *network.widths)
    return list(pairwise((*before, network.latent)))


def shapes(preset: Preset) -> dict[str, tuple[int, ...]]:
    """Of every tensor of φ, by its name in the torch module."""
    found: dict[str, tuple[int, ...]] = {}
    for name, each in convolutions(network_of(preset)).items():
        found[f"{name}.conv.weight"] = each.outputs, each.inputs, each.size, each.size
        found[f"{name}.norm.running_mean"] = found[f"{name}.norm.running_var"] = (each.outputs,)
    return found | {f"linears.{at}.weight": (outputs, inputs) for at, (inputs, outputs) in enumerate(linears(preset))}
