"""Getting a preset's backbone onto this machine. It is the only code that uses the network."""

from __future__ import annotations

import hashlib
import logging
import os
import tempfile
from pathlib import Path
from typing import Any

from . import disk, scratch
from .backbone import Progress
from .errors import IlcocError, needs
from .presets import Preset, Weights


def backbone_path(preset: Preset) -> Path:
    return scratch.machine_folder() / f"{preset.recipe}.onnx"


def obtain(preset: Preset, progress: Progress) -> bytes:
    """The preset's embed graph, from this machine's cache, or else downloaded, built and cached."""
    if preset.network:  # it has no weights
        from .paper.graphs import pixels_graph

        return pixels_graph(preset)
    path = backbone_path(preset)
    if not path.is_file():
        from filelock import FileLock

        disk.make_folder(path.parent)
        with FileLock(path.with_suffix(".lock")):  # several first lessons at once build it once
            if not path.is_file():
                model = _build(preset, progress)
                with disk.output(path) as file:
                    file.write(model)
    return path.read_bytes()


def _build(preset: Preset, progress: Progress) -> bytes:
    bring = (
        f"Or run `edge-ilcoc demo --preset {preset.name}` on another machine, and copy {preset.recipe}.onnx from its"
        f" cache folder (`edge-ilcoc doctor` shows it) to {backbone_path(preset)}. A copied bank works too."
    )
    with needs("Building a backbone", f"Run `pip install .` in the project's folder. {bring}"):
        files = {weights: _download(weights, progress, bring) for weights in preset.weights}
        task = f"Building the {preset.name} backbone, once on this machine"
        progress(task, 0, None)
        from . import towers

        with tempfile.TemporaryDirectory() as folder:
            try:
                model = towers.build(preset, files, Path(folder))
            except Exception as error:  # torch's exporter changes with each release
                raise IlcocError(
                    f"This release of torch could not build the backbone ({type(error).__name__})."
                    f" Upgrade torch, timm and onnxscript. {bring}"
                ) from error
    progress(task, 1, 1)
    return model


def _download(weights: Weights, progress: Progress, bring: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    task = f"Downloading {weights.name}"

    class Relay(tqdm):  # type: ignore[misc]
        def __init__(self, **options: Any) -> None:
            super().__init__(total=options.get("total"), initial=options.get("initial", 0), disable=True)

        def update(self, amount: float | None = 1) -> None:
            self.n += amount or 0
            progress(task, int(self.n) >> 20, self.total and int(self.total) >> 20)

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        name = hf_hub_download(f"timm/{weights.name}", "model.safetensors", revision=weights.revision, tqdm_class=Relay)
    except Exception as error:  # the hub's, its HTTP client's and the disk's
        raise IlcocError(
            f"Cannot download {weights.name} from huggingface.co ({type(error).__name__})."
            f" Connect to the network once and try again. {bring}"
        ) from error
    path = Path(name)
    if hashlib.sha256(path.read_bytes()).hexdigest() != weights.sha256:
        raise IlcocError(f"The download of {weights.name} is damaged. Delete {path.resolve()} and try again.")
    return path
