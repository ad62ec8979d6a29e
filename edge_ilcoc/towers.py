"""The pretrained towers of the `accurate` and `fast` presets, and their export to ONNX.

Imported only to build a backbone, once on a machine. Any change to what these modules compute
needs a new recipe name in `presets.py`, because stored heads only fit the embedding they came from.
The lengths of the blocks were chosen on training photos.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import onnx
import timm
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from .presets import DINO, MOBILENET, Preset, Weights

Block: TypeAlias = tuple[float, Tensor]  # features (n, size), and the length that they get in the embedding

WINDOWS = (1e3, 0.3, 0.2)  # the widths of the bells under which features are pooled, as shares of the image
EVEN, WIDE, NARROW = range(3)
MEAN, DEVIATION = 255 * torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]


def _pretrained(weights: Weights, file: Path, **options: int) -> Any:
    """The network, made to take pixels less their MEAN."""
    source = {"file": str(file)}
    net = timm.create_model(weights.name, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, **options)
    first = next(each for each in net.modules() if isinstance(each, nn.Conv2d))
    first.weight.data /= DEVIATION
    return net


def _window(side: int, width: float) -> Tensor:
    """(side², 1) weights that add up to 1 and fall away from the middle, where people put the thing."""
    offset = (torch.arange(side) + 0.5) / side - 0.5
    bell = torch.exp(-0.5 * (offset / width) ** 2)
    return (bell[:, None] * bell).reshape(-1, 1) / bell.sum() ** 2


class Texture(nn.Module):
    """MobileNetV3 up to its last stride: channel means and deviations of its stages, 1,568 in all.

    The layers after that are tuned to ImageNet's labels, and add little for a third of the time.
    """

    def __init__(self, file: Path, pixels: int) -> None:
        super().__init__()
        net = _pretrained(MOBILENET, file)
        self.stem = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0], net.blocks[1])
        self.stages = net.blocks[2:5]
        self.last = net.blocks[5][0]
        sides = (pixels // 8, pixels // 16, pixels // 32)
        self.windows = {side**2: torch.cat([_window(side, width) for width in WINDOWS], dim=1) for side in sides}

    def moments(self, maps: Tensor) -> tuple[Tensor, Tensor]:
        """Each channel's mean and deviation under each window: (n, channels, windows) twice."""
        flat = maps.flatten(2)
        window = self.windows[flat.shape[2]]
        mean = flat @ window
        return mean, ((flat * flat) @ window - mean * mean).clamp(min=1e-6).sqrt()

    def forward(self, x: Tensor) -> list[Block]:
        x = self.stem(x)
        maps = [x := stage(x) for stage in self.stages]
        wide = self.last.bn2(self.last.conv_dw(self.last.bn1(self.last.conv_pw(x))))
        maps.append(self.last.bn3(self.last.conv_pwl(self.last.se(wide))))
        means, deviations = zip(*map(self.moments, maps), strict=True)
        return [
            *((1.12, each[..., NARROW]) for each in deviations),
            *((0.84, each[..., EVEN]) for each in deviations[:3]),
            (0.42, means[2][..., WIDE]),
            (0.49, means[3][..., EVEN]),
            (0.70, self.moments(wide)[0][..., WIDE]),
        ]


class Colour(nn.Module):
    """A soft histogram of hue and saturation, whatever the brightness, 121 in all. The networks half ignore colour."""

    CELL, STEPS, SHARPNESS = 8, 11, 60.0

    def __init__(self, pixels: int) -> None:
        super().__init__()
        steps = torch.linspace(-1, 1, self.STEPS)
        steps = steps * (0.4 + 0.6 * steps.abs())  # finer near grey, where most things are
        bins = torch.stack([1.2 * steps + 0.2, 1.4 * steps + 0.3])[..., None]
        opponents = torch.tensor([[1.0, -1.0, 0.0], [0.5, 0.5, -1.0]])  # red against green, yellow against blue
        # −SHARPNESS·(colour − bin)² along each of the two axes, less the term that all bins share.
        self.slopes = nn.Buffer((2 * self.SHARPNESS * bins * opponents[:, None]).flatten(0, 1))
        self.offsets = nn.Buffer(-self.SHARPNESS * bins.square().flatten(0, 1))
        self.window = nn.Buffer(_window(pixels // self.CELL, WINDOWS[WIDE]).T)

    def forward(self, pixels: Tensor) -> Block:
        rows = torch.unflatten(pixels, 2, (-1, self.CELL)).sum(3)  # far quicker in ONNX Runtime than AveragePool
        cells = torch.unflatten(rows.flatten(2), 2, (-1, self.CELL)).sum(3)
        logs = (cells / (255 * self.CELL**2) + 0.08).log()
        # A cell's share of a bin is the product of its shares along the two axes.
        nearness = torch.unflatten(self.slopes @ logs + self.offsets, 1, (2, -1))
        nearness = (nearness - nearness.amax(2, keepdim=True)).exp()  # Softmax is slow on any axis but the last
        totals = torch.ones(1, self.STEPS) @ nearness  # ReduceSum would round these by the number of threads
        first, second = (nearness / totals).unbind(1)
        return 0.70, ((first * self.window) @ second.mT).flatten(1).sqrt()


class Meaning(nn.Module):
    """DINOv2-S: the class token after blocks 11 and 12, and the middle patches after block 11, 1,152 in all."""

    def __init__(self, file: Path, pixels: int) -> None:
        super().__init__()
        # timm resamples the 14 px patch filter, so that both towers share one resized image.
        self.net = _pretrained(DINO, file, img_size=pixels, patch_size=16)
        self.window = nn.Buffer(_window(pixels // 16, WINDOWS[WIDE]).T)

    def forward(self, x: Tensor) -> list[Block]:
        net, last = self.net, self.net.blocks[-1]
        x = net.blocks[:-1](net._pos_embed(net.patch_embed(x)))
        tokens = net.norm(x)
        token = (x + last.ls1(last.attn(last.norm1(x))))[:, 0]  # only this token is used, so the MLP skips the rest
        token = net.norm(token + last.ls2(last.mlp(last.norm2(token))))
        middle = (self.window @ tokens[:, 1:])[:, 0]
        return [(1.54, token), (0.84, tokens[:, 0]), (0.98, middle)]


class Embedding(nn.Module):
    """Pixels (n, 3, side, side), from 0 to 255, to the joined blocks z (n, d)."""

    def __init__(self, preset: Preset, files: Mapping[Weights, Path]) -> None:
        super().__init__()
        kinds = {DINO: Meaning, MOBILENET: Texture}
        self.towers = nn.ModuleList(kinds[weights](files[weights], preset.pixels) for weights in preset.weights)
        self.colour = Colour(preset.pixels)

    def forward(self, pixels: Tensor) -> Tensor:
        x = pixels - MEAN
        lengths, blocks = zip(*(block for tower in self.towers for block in tower(x)), self.colour(pixels), strict=True)
        # All blocks are scaled at once: a few dozen tiny operators would cost `fast` a twentieth of its time.
        joined = torch.cat(blocks, dim=1)
        member = torch.block_diag(*(torch.ones(block.shape[1]) for block in blocks))  # type: ignore[no-untyped-call]
        return joined.mul((torch.tensor(lengths) / ((joined * joined) @ member.T).sqrt()) @ member)


def build(preset: Preset, files: Mapping[Weights, Path], scratch: Path) -> bytes:
    """The preset's embed graph, with the transformer's weights in int8."""
    file = scratch / "backbone.onnx"
    logging.disable(logging.WARNING)  # the exporter's and the quantiser's advice is not for our users
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                Embedding(preset, files).eval(),
                (torch.zeros(2, 3, preset.pixels, preset.pixels),),
                file,
                input_names=["pixels"],
                output_names=["embedding"],
                dynamic_shapes=({0: torch.export.Dim.DYNAMIC},),
                opset_version=20,
                dynamo=True,
                external_data=False,
                verbose=False,
            )
            model = onnx.load(file)
            del model.graph.value_info[:]
            layers = {each.name for each in model.graph.initializer if min(each.dims, default=0) >= 384}
            rest = [node.name for node in model.graph.node if not layers.intersection(node.input)]
            # Seven bits a weight: eight can saturate on x86 without VNNI, and a bank must suit every CPU.
            quantize_dynamic(
                model,
                file,
                ["MatMul"],
                per_channel=True,
                reduce_range=True,
                weight_type=QuantType.QInt8,
                nodes_to_exclude=rest,
            )
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(file)
    graph = model.graph
    for node in graph.node:
        if node.op_type == "ReduceMean":  # all are over a picture, which this does in the convolutions' own layout
            node.CopyFrom(onnx.helper.make_node("GlobalAveragePool", node.input[:1], node.output, node.name))
    used = {name for node in graph.node for name in node.input}
    for unused in [each for each in graph.initializer if each.name not in used]:
        graph.initializer.remove(unused)
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")  # stack traces, with this machine's paths in them
    del graph.value_info[:]
    return bytes(model.SerializeToString())
