"""The pretrained towers of the `accurate` and `fast` presets, and their export to ONNX.

Imported only to build a backbone, once on a machine. Any change to what these modules compute
needs a new recipe name in `presets.py`, because stored heads only fit the embedding they came from.
"""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import onnx
import timm
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from torch.nn.functional import normalize

from .presets import DINO, MOBILENET, Preset, Weights


def _pretrained(weights: Weights, file: Path, **options: int) -> Any:
    source = {"file": str(file)}
    return timm.create_model(weights.name, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, **options)


class Texture(nn.Module):
    """MobileNetV3 up to its last stride: each stage's channel means and deviations, 1,480 in all.

    The layers after that are tuned to ImageNet's labels, and add nothing for a third of the time.
    """

    # The weights even out how much the blocks, and DINOv2's at 1, vary between photos of one class.
    MEAN, DEVIATION, CENTRE = 0.6, 1.2, 0.72
    CENTRE_WIDTH = 0.3  # of the image: people put the thing in the middle

    def __init__(self, file: Path, pixels: int) -> None:
        super().__init__()
        net = _pretrained(MOBILENET, file)
        self.stem = nn.Sequential(net.conv_stem, net.bn1, net.blocks[0])
        self.stages = net.blocks[1:5]
        self.last = net.blocks[5][0]
        offset = (torch.arange(pixels // 32) + 0.5) / (pixels // 32) - 0.5
        bell = torch.exp(-0.5 * (offset / self.CENTRE_WIDTH) ** 2)
        self.window = nn.Buffer(bell[:, None] * bell)

    def forward(self, x: Tensor) -> list[Tensor]:
        x = self.stem(x)
        maps = [x := stage(x) for stage in self.stages]
        wide = self.last.bn2(self.last.conv_dw(self.last.bn1(self.last.conv_pw(x))))
        maps.append(self.last.bn3(self.last.conv_pwl(self.last.se(wide))))
        means = [m.mean((2, 3), keepdim=True) for m in maps]
        deviations = [((m - mean) * (m - mean)).mean((2, 3)).sqrt() for m, mean in zip(maps, means, strict=True)]
        return [
            *(self.MEAN * normalize(mean.flatten(1)) for mean in means[1:]),
            *(self.DEVIATION * normalize(deviation) for deviation in deviations),
            self.CENTRE * normalize((wide * self.window).mean((2, 3))),
        ]


class Meaning(nn.Module):
    """DINOv2-S: the mean patch after blocks 8 and 11, and the last class token, 1,152 in all."""

    def __init__(self, file: Path, pixels: int) -> None:
        super().__init__()
        # timm resamples the 14 px patch filter, so that both towers share one resized image.
        self.net = _pretrained(DINO, file, img_size=pixels, patch_size=16)

    def forward(self, x: Tensor) -> list[Tensor]:
        net, blocks = self.net, []
        x = net._pos_embed(net.patch_embed(x))
        for depth, block in enumerate(net.blocks[:-1], start=1):
            x = block(x)
            if depth in (8, 11):
                blocks.append(net.norm(x)[:, 1:].mean(1))
        last = net.blocks[-1]  # only its class token is used, so its MLP skips the patches
        token = (x + last.ls1(last.attn(last.norm1(x))))[:, 0]
        blocks.append(net.norm(token + last.ls2(last.mlp(last.norm2(token)))))
        return [normalize(block) for block in blocks]


class Embedding(nn.Module):
    """Pixels (n, 3, side, side), from 0 to 255, to the joined blocks z (n, d)."""

    def __init__(self, preset: Preset, files: Mapping[Weights, Path]) -> None:
        super().__init__()
        kinds = {DINO: Meaning, MOBILENET: Texture}
        self.towers = nn.ModuleList(kinds[weights](files[weights], preset.pixels) for weights in preset.weights)
        self.mean = nn.Buffer(255 * torch.tensor([0.485, 0.456, 0.406])[:, None, None])
        self.gain = nn.Buffer(1 / (255 * torch.tensor([0.229, 0.224, 0.225])[:, None, None]))

    def forward(self, pixels: Tensor) -> Tensor:
        x = (pixels - self.mean) * self.gain
        return torch.cat([block for tower in self.towers for block in tower(x)], dim=1)


def build(preset: Preset, files: Mapping[Weights, Path], scratch: Path) -> bytes:
    """The preset's embed graph, with the transformer's weights in int8."""
    exported, quantised = scratch / "float.onnx", scratch / "int8.onnx"
    logging.disable(logging.WARNING)  # the exporter's and the quantiser's advice is not for our users
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                Embedding(preset, files).eval(),
                (torch.zeros(2, 3, preset.pixels, preset.pixels),),
                exported,
                input_names=["pixels"],
                output_names=["embedding"],
                dynamic_shapes=({0: torch.export.Dim("n")},),
                opset_version=20,
                dynamo=True,
                external_data=False,
                verbose=False,
            )
            model = onnx.load(exported)
            del model.graph.value_info[:]
            # Seven bits a weight: eight can saturate on x86 without VNNI, and a bank must suit every CPU.
            quantize_dynamic(
                model, quantised, ["MatMul"], per_channel=True, reduce_range=True, weight_type=QuantType.QInt8
            )
    finally:
        logging.disable(logging.NOTSET)
    model = onnx.load(quantised)
    graph = model.graph
    parts: list[Any] = [model, graph, *graph.node, *graph.input, *graph.output, *graph.initializer]
    for part in parts:
        part.ClearField("metadata_props")  # stack traces, with this machine's paths in them
    del graph.value_info[:]
    return bytes(model.SerializeToString())
