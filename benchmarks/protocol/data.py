"""The paper's three data sets: how each is split into tasks, what Table 1 reports, and reading it from a folder."""

from __future__ import annotations

import gzip
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np

from edge_ilcoc import IlcocError
from edge_ilcoc.photos import Photo, by_class, find

Classes: TypeAlias = dict[str, list[Photo]]  # in the order of teaching
Splits: TypeAlias = tuple[Classes, Classes]  # training and test images


@dataclass(frozen=True)
class DataSet:
    title: str
    credit: str
    per_task: int  # classes
    preset: str  # that the paper used
    published: Mapping[str, float]  # Table 1: final accuracy in percent
    read: Callable[[Path], Splits]
    layout: str  # of the folder, for the error that says it is wrong
    torchvision: str | None = None  # the class there that downloads it

    def load(self, folder: Path, download: bool = False) -> Splits:
        if download:
            self._download(folder)
        try:
            train, test = self.read(folder)
            if not train or train.keys() != test.keys():
                raise ValueError("its training and test images are not of the same classes")
        except (OSError, EOFError, ValueError, RuntimeError, IlcocError) as error:
            reason = str(error).split(". ")[0].rstrip(".")
            or_download = ", or add --download" if self.torchvision and not download else ""
            raise IlcocError(
                f"Cannot read {self.title} from {folder}: {reason}. Give a folder with {self.layout}{or_download}."
            ) from error
        return train, test

    def _download(self, folder: Path) -> None:
        if self.torchvision is None:
            raise IlcocError(f"torchvision does not offer {self.title}. Give a folder with {self.layout}.")
        from torchvision import datasets

        try:
            getattr(datasets, self.torchvision)(folder, download=True)
        except (OSError, RuntimeError) as error:
            raise IlcocError(
                f"Cannot download {self.title} to {folder} ({type(error).__name__}). Connect to the network and try"
                f" again, or give a folder with {self.layout}."
            ) from error


def capped(classes: Classes, names: Iterable[str], most: int | None) -> Classes:
    """These classes, cut to a fixed random sample. The first files would not do: CIFAR-10's are sorted by subject."""
    if most is None:
        return {name: classes[name] for name in names}
    return {name: random.Random(name).sample(classes[name], min(most, len(classes[name]))) for name in names}


def _grouped(photos: Iterable[Photo], labels: Iterable[object]) -> Classes:
    classes: Classes = {}
    for photo, label in zip(photos, labels, strict=True):
        classes.setdefault(str(label), []).append(photo)
    return dict(sorted(classes.items()))


def _class_folders(folder: Path) -> Classes:
    return {name: [item.name for item in find(photos)] for name, photos in by_class(folder).items()}


def _idx(folder: Path, name: str) -> np.ndarray:
    places = [folder / inner / f"{name}{suffix}" for inner in ("", "raw", "MNIST/raw") for suffix in ("", ".gz")]
    path = next(filter(Path.is_file, places), None)
    if path is None:
        raise ValueError(f"it has no {name}")
    data = gzip.decompress(path.read_bytes()) if path.suffix else path.read_bytes()
    if len(data) < 4 or data[:3] != b"\0\0\x08":
        raise ValueError(f"{path.name} is not an idx file of bytes")
    return np.frombuffer(data, np.uint8, offset=4 + 4 * data[3]).reshape(np.frombuffer(data, ">u4", data[3], 4))


def _mnist(folder: Path) -> Splits:
    def split(prefix: str) -> Classes:
        images = _idx(folder, f"{prefix}-images-idx3-ubyte")[..., None].repeat(3, axis=3)
        return _grouped(images, _idx(folder, f"{prefix}-labels-idx1-ubyte"))

    return split("train"), split("t10k")


def _cifar10(folder: Path) -> Splits:
    if not (folder / "cifar-10-batches-py").is_dir():
        return _class_folders(folder / "train"), _class_folders(folder / "test")
    from torchvision.datasets import CIFAR10

    def split(train: bool) -> Classes:
        batches = CIFAR10(folder, train=train)
        return _grouped(batches.data, (batches.classes[target] for target in batches.targets))

    return split(True), split(False)


def _tiny_imagenet(folder: Path) -> Splits:
    """Its test images have no labels, so the validation images stand in for them, as is usual."""
    lines = (folder / "val" / "val_annotations.txt").read_text().splitlines()
    files, labels = zip(*(line.split()[:2] for line in lines), strict=True)
    return _class_folders(folder / "train"), _grouped((folder / "val" / "images" / file for file in files), labels)


DATA_SETS = {
    "mnist": DataSet(
        "MNIST",
        "LeCun, Cortes and Burges",
        2,
        "paper-mlp",
        {"ILCOC": 74.51, "SGD": 19.60, "JOINT": 95.57, "oEWC": 20.46, "SI": 19.27, "LwF": 19.62, "FDR": 79.43},
        _mnist,
        "its four idx files, gzipped or not",
        "MNIST",
    ),
    "cifar10": DataSet(
        "CIFAR-10",
        "Krizhevsky",
        2,
        "paper-resnet",
        {"ILCOC": 38.40, "SGD": 19.62, "JOINT": 92.20, "oEWC": 19.49, "SI": 19.48, "LwF": 19.61, "FDR": 30.91},
        _cifar10,
        "train/<class>/ and test/<class>/, or with cifar-10-batches-py/",
        "CIFAR10",
    ),
    "tiny-imagenet": DataSet(
        "Tiny-ImageNet",
        "Stanford CS231n",
        20,
        "paper-resnet-64",
        {"ILCOC": 16.97, "SGD": 7.92, "oEWC": 7.58, "SI": 6.58, "LwF": 8.46, "FDR": 8.70},  # JOINT's seems a misprint
        _tiny_imagenet,
        "train/ and val/, as in tiny-imagenet-200.zip",
    ),
}
