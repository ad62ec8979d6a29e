"""The peers' networks, and the peers that run in torch: B again, C and D."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from .pixels import BATCH, SIDE, in_batches, load, on_all_cores

MOBILENET, DINO, RESNET = "mobilenetv3_large_100.ra_in1k", "vit_small_patch14_dinov2.lvd142m", "resnet18.a1_in1k"
EPOCHS = 10  # the Jetson tutorial's default is 35 epochs


@cache
def network(name: str) -> nn.Module:
    options = {"img_size": SIDE} if name == DINO else {}
    return timm.create_model(name, pretrained=True, num_classes=0, **options).eval()


def exported(name: str, folder: Path, device: str = "cpu") -> Path:
    if not (path := folder / f"{name}.onnx").exists():
        size, shapes = (1, None) if device == "cpu" else (2, ({0: torch.export.Dim.DYNAMIC},))
        example, options = (torch.zeros(size, 3, SIDE, SIDE),), {"external_data": False, "verbose": False}
        torch.onnx.export(network(name), example, path, input_names=["x"], dynamic_shapes=shapes, **options)
    return path


def batch(photos: np.ndarray, device: torch.device | str) -> Tensor:
    return torch.from_numpy(photos).to(device, memory_format=torch.channels_last)


@torch.inference_mode()
def through(net: nn.Module, paths: Sequence[Path]) -> Tensor:
    device = next(net.parameters()).device
    return torch.cat([net(batch(photos, device)) for photos in in_batches(paths)]).cpu()


@dataclass
class InTorch:
    net: nn.Module

    def __call__(self, paths: Sequence[Path]) -> np.ndarray:
        return through(self.net, paths).numpy()


class FineTuned:
    """C, our rendering: a new class means training again on all photos."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.kept: dict[str, Sequence[Path]] = {}

    def learn(self, classes: Mapping[str, Sequence[Path]]) -> None:
        from torchvision.transforms.v2 import RandomResizedCrop

        self.kept |= classes
        torch.manual_seed(0)
        photos = batch(on_all_cores(load, [path for each in self.kept.values() for path in each]), self.device)
        crop = RandomResizedCrop(SIDE, (0.6, 1))
        targets = torch.tensor([place for place, each in enumerate(self.kept.values()) for _ in each]).to(self.device)
        self.net = timm.create_model(RESNET, pretrained=True, num_classes=len(self.kept))
        optimiser = torch.optim.AdamW(self.net.to(self.device, memory_format=torch.channels_last).parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 2e-3, EPOCHS * -(-len(photos) // BATCH))
        for _ in range(EPOCHS):
            for chosen in torch.randperm(len(photos)).split(BATCH):
                outputs = self.net(torch.stack([crop(photo) for photo in photos[chosen]]))
                optimiser.zero_grad()
                nn.functional.cross_entropy(outputs, targets[chosen]).backward()
                optimiser.step()
                schedule.step()
        self.net.eval()

    def predict(self, paths: Sequence[Path]) -> list[str]:
        return [list(self.kept)[place] for place in through(self.net, paths).argmax(dim=1)]

    def class_bytes(self, label: str) -> int:
        return sum(path.stat().st_size for path in self.kept[label])


class Streaming:
    """D, the real library: Avalanche's StreamingLDA, on ResNet-18 as in its paper."""

    def __init__(self, classes: int) -> None:
        from avalanche.training import StreamingLDA

        net = network(RESNET).to(memory_format=torch.channels_last).requires_grad_(False)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            self.lda = StreamingLDA(
                slda_model=net, criterion=nn.CrossEntropyLoss(), input_size=512, num_classes=classes, evaluator=None
            )
        self.labels: list[str] = []

    def learn(self, classes: Mapping[str, Sequence[Path]]) -> None:
        """By its `fit`, as `train` would, but without the data loaders and the predictions on the way."""
        for label, paths in classes.items():
            for features in through(self.lda.model, paths).clone():
                self.lda.fit(features[None], torch.tensor([len(self.labels)]))
            self.labels.append(label)
        self.lda.predict(torch.zeros(1, 512))  # it inverts the covariance at the first prediction

    def predict(self, paths: Sequence[Path]) -> list[str]:
        scores = self.lda.predict(through(self.lda.model, paths).clone())[:, : len(self.labels)]
        return [self.labels[place] for place in scores.argmax(dim=1)]

    def class_bytes(self, label: str) -> int:
        return self.lda.muK[0].nbytes
