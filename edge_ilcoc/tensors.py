"""Named arrays as safetensors bytes, a format with no code in it."""

from __future__ import annotations

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save

from .calibration.summary import Array
from .runtime import Tensors

ANY_COUNT = range(1 << 40)
MALFORMED = (SafetensorError, ValueError, KeyError, TypeError)  # what reading a bad file can raise


def encode(tensors: Tensors) -> bytes:
    return bytes(save({name: np.asarray(value, order="C") for name, value in tensors.items()}))


def decode(data: bytes) -> Tensors:
    return dict(load(data))


def to_json(value: Any) -> NDArray[np.uint8]:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def from_json(tensor: NDArray[np.uint8]) -> Any:
    return json.loads(tensor.tobytes())


def expect(tensors: Tensors, name: str, dtype: type, *shape: int | range) -> NDArray[Any]:
    """A tensor from a file that anyone may have written. It raises unless the tensor is as described."""
    tensor = tensors[name]
    fits = tensor.ndim == len(shape) and all(
        size in (allowed if isinstance(allowed, range) else [allowed])
        for size, allowed in zip(tensor.shape, shape, strict=True)
    )
    if (
        tensor.dtype != dtype
        or not fits
        or (tensor.dtype.kind == "f" and not (abs(tensor.astype(np.float32)) < 1e9).all())
    ):
        raise ValueError(f"its {name} is malformed")
    return tensor


def to_int8(name: str, rows: Array) -> Tensors:
    """rows (m, d) as int8, each with its own scale."""
    steps = np.maximum(abs(rows).max(axis=1, initial=0), 1e-30) / 127
    return {name: np.rint(rows / steps[:, None]).astype(np.int8), f"{name}.steps": steps.astype(np.float32)}


def from_int8(tensors: Tensors, name: str, most_rows: int, width: int) -> Array:
    levels = expect(tensors, name, np.int8, range(most_rows + 1), width)
    return np.asarray(levels * expect(tensors, f"{name}.steps", np.float32, len(levels))[:, None])
