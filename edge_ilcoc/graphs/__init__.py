"""The fixed ONNX graphs, kept as text beside this file.

A bank's numbers are their inputs, so teaching changes no graph and never has to import `onnx`.
"""

from __future__ import annotations

import hashlib
from functools import cache
from pathlib import Path

from .. import scratch


@cache
def graph(name: str) -> bytes:
    text = Path(__file__).with_name(f"{name}.onnxtxt").read_bytes()
    path = scratch.machine_folder() / "graphs" / f"{name}-{hashlib.sha256(text).hexdigest()[:16]}"
    model = scratch.read(path)
    if model is None:
        import onnx.inliner
        import onnx.parser

        model = bytes(onnx.inliner.inline_local_functions(onnx.parser.parse_model(text.decode())).SerializeToString())
        scratch.write(path, model)
    return model
