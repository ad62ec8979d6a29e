"""ONNX Runtime: the one place where sessions are made, and the threads that feed them."""

from __future__ import annotations

import hashlib
import io
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, TypeAlias, TypeVar, get_args

from numpy.typing import NDArray

from . import scratch
from .errors import IlcocError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import; release 1.29 and later report home without it
import onnxruntime as ort

T = TypeVar("T")
R = TypeVar("R")
Tensors: TypeAlias = dict[str, NDArray[Any]]
Device: TypeAlias = Literal["auto", "cpu", "cuda", "tensorrt"]
DEVICES = get_args(Device)
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
GPU_BATCH = 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def offers(device: str) -> bool:
    """Whether this build lists the device. Only a real inference shows that it works."""
    return PROVIDERS[device] in ort.get_available_providers()


def reason(error: BaseException) -> str:
    """One of ONNX Runtime's errors, without the places in its C++ source."""
    return re.sub(r"/\S+\.(cc|h):\d+ .*?\)( \[with .*?\])? ", "", " ".join(str(error).split())).rstrip(".")


class Session:
    """A loaded graph, which takes the inputs that it needs from a mapping. Threads may share it."""

    def __init__(self, model: bytes, threads: int = 1, device: str = "cpu", shape: str = "") -> None:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # failures reach us as exceptions
        options.add_session_config_entry("session.force_spinning_stop", "1")  # no load between photos
        # A model from a stranger's bank must not pull in files by name.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        providers: list[Any] = [PROVIDERS["cpu"]]
        if device != "cpu":
            with redirect_stdout(io.StringIO()):  # its complaints would land among the JSON lines
                ort.preload_dlls()  # CUDA and cuDNN as pip installs them, which are on no library path
            # TF32, the default, keeps ten bits: too few for a deviation taken as a difference of squares.
            providers.insert(0, (PROVIDERS["cuda"], {"cudnn_conv_algo_search": "HEURISTIC", "use_tf32": 0}))
        if device == "tensorrt":
            providers.insert(0, (PROVIDERS[device], _engine_options(model, shape)))
        self._session = ort.InferenceSession(model, options, providers, enable_fallback=False)
        if self._session.get_providers()[0] != PROVIDERS[device]:
            raise RuntimeError("ONNX Runtime could not load its libraries for it")
        self._inputs = [value.name for value in self._session.get_inputs()]
        self._outputs = [value.name for value in self._session.get_outputs()]

    def __call__(self, values: Mapping[str, NDArray[Any]]) -> Tensors:
        results = self._session.run(self._outputs, {name: values[name] for name in self._inputs})
        return dict(zip(self._outputs, results, strict=True))


def _engine_options(model: bytes, shape: str) -> dict[str, Any]:
    """TensorRT in float32, since fp16 can break a ViT. One engine serves every batch size."""
    folder = scratch.machine_folder() / "tensorrt" / f"{hashlib.sha256(model).hexdigest()[:16]}-{ort.__version__}"
    folder.mkdir(parents=True, exist_ok=True)
    sizes = {"min": 1, "opt": GPU_BATCH, "max": GPU_BATCH}
    profile = {f"trt_profile_{name}_shapes": f"pixels:{size}x{shape}" for name, size in sizes.items()}
    return {"trt_engine_cache_enable": True, "trt_engine_cache_path": str(folder), **profile}


_session = lru_cache(maxsize=8)(Session)


@dataclass(frozen=True)
class Stage:
    """A graph with its constants. `predict` runs a chain of these, and `export` joins the same chain."""

    model: bytes
    constants: Tensors = field(default_factory=dict)
    threads: int = 1

    def __call__(self, **values: NDArray[Any]) -> Tensors:
        return _session(self.model, self.threads)(self.constants | values)


def batches(items: Iterable[T], size: int) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch


def overlapped(work: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """Like `map`, in order, on threads, and never more than a few items ahead."""
    if workers == 1:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(workers)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 4 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def check_options(device: str, threads: int | None) -> None:
    if device not in DEVICES:
        raise IlcocError(f"There is no device {device!r}. Choose from {', '.join(DEVICES)}.")
    if threads is not None and not 1 <= threads <= 256:
        raise IlcocError(f"{threads} threads will not do. Give 1 to 256, or leave it out to use every core.")
    if device != "auto" and not offers(device):
        raise IlcocError(
            f"This build of ONNX Runtime has no {device} support. Install onnxruntime-gpu in place of"
            " onnxruntime, or use --device cpu. `edge-ilcoc doctor` says more."
        )
