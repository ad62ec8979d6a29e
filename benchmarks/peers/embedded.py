"""Peers A and B: a frozen network and a simple head. These are our renderings of well-known recipes."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from .pixels import CORES, in_batches, load, on_all_cores

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@cache
def session(model: Path, threads: int, device: str = "cpu") -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow the next contender
    if device == "cpu":
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    onnxruntime.preload_dlls()
    return onnxruntime.InferenceSession(
        model, options, [("CUDAExecutionProvider", {"cudnn_conv_algo_search": "HEURISTIC"})]
    )


@dataclass(frozen=True)
class InOnnx:
    """The quickest arrangement: a one-thread worker on each core for many photos, and all threads for one."""

    model: Path
    device: str = "cpu"

    def __call__(self, paths: Sequence[Path]) -> np.ndarray:
        loaded = session(self.model, CORES if len(paths) == 1 else 1, self.device)
        if self.device == "cpu":
            return on_all_cores(lambda path: loaded.run(None, {"x": load(path)[None]})[0][0], paths)
        return np.concatenate([loaded.run(None, {"x": batch})[0] for batch in in_batches(paths)])


@dataclass
class Embedded:
    """Every head here is linear in the normalised embedding: a row, an offset and a label for each of its votes."""

    embed: Callable[[Sequence[Path]], np.ndarray]
    head: str  # imprinting, nearest neighbour or logistic
    kept: dict[str, np.ndarray] = field(default_factory=dict)  # the embeddings of each class

    def unit(self, paths: Sequence[Path]) -> np.ndarray:
        z = self.embed(paths)
        return z / np.linalg.norm(z, axis=1, keepdims=True)

    def learn(self, classes: Mapping[str, Sequence[Path]]) -> None:
        for label, paths in classes.items():
            z = self.unit(paths)
            self.kept[label] = z.mean(axis=0)[None] / np.linalg.norm(z.mean(axis=0)) if self.head == "imprinting" else z
        self.rows, self.offsets = np.vstack(list(self.kept.values())), 0.0
        self.labels = np.repeat(list(self.kept), [len(z) for z in self.kept.values()])
        if self.head == "logistic":
            from sklearn.linear_model import LogisticRegression

            fitted = LogisticRegression(C=100, max_iter=1000).fit(self.rows, self.labels)
            self.rows, self.offsets, self.labels = fitted.coef_.astype(np.float32), fitted.intercept_, fitted.classes_

    def predict(self, paths: Sequence[Path]) -> list[str]:
        return list(self.labels[(self.unit(paths) @ self.rows.T + self.offsets).argmax(axis=1)])

    def class_bytes(self, label: str) -> int:
        return self.kept[label].nbytes
