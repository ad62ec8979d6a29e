"""What this machine has, what really runs on it, and the fix for what does not."""

from __future__ import annotations

import platform
import statistics
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from . import __version__, photos, presets, runtime, scratch
from .backbone import Backbone
from .bank import Bank
from .drawings import draw
from .errors import IlcocError
from .store import Store, backbone_file
from .weights import backbone_path

GPU_FIX = "Install the onnxruntime-gpu that matches this machine's driver, CUDA and cuDNN; see docs/devices.md."


@dataclass(frozen=True)
class Finding:
    part: str
    found: str
    fix: str | None = None  # None if all is well


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def examine(bank: Bank, threads: int | None = None) -> list[Finding]:
    findings = [
        Finding("edge-ilcoc", f"{__version__}, on Python {platform.python_version()}"),
        Finding("machine", f"{platform.system()} {platform.machine()}, {runtime.cores()} cores"),
        _onnxruntime(),
        Finding("libraries", ", ".join(f"{name} {_version(name)}" for name in ("numpy", "pillow", "pyarrow", "onnx"))),
        Finding(
            "torch",
            _version("torch") or "not installed; only building a backbone, --not and the paper's presets need it",
        ),
        Finding("cache", str(scratch.machine_folder())),
    ]
    models = [
        (each, backbone_path(each).read_bytes()) for each in presets.PRESETS.values() if backbone_path(each).is_file()
    ]
    try:
        state = bank.state()
        health = bank.check() if state.number else None
        fix = "Run `edge-ilcoc check --repair`." if health and not health.whole else None
        findings.append(Finding("bank", f"{bank.path}: {len(state.entries)} classes{', damaged' if fix else ''}", fix))
        if state.backbone and not fix:
            models = [(state.preset, Store(bank.path).read(backbone_file(state.backbone)))]
    except IlcocError as error:
        findings.append(Finding("bank", str(bank.path), str(error)))
    if not models:
        return [
            *findings,
            Finding("backbone", "none yet, so no device was tried", "Run `edge-ilcoc demo`, or copy a bank here."),
        ]
    return findings + [
        _trial(preset, model, device, threads) for preset, model in models for device in runtime.PROVIDERS
    ]


def _onnxruntime() -> Finding:
    builds = {name: version for name in ("onnxruntime", "onnxruntime-gpu") if (version := _version(name))}
    found, fix = ", ".join(f"{name} {version}" for name, version in builds.items()), None
    if len(builds) > 1:
        fix = "The two builds overwrite each other. Uninstall both, then install only onnxruntime-gpu."
    elif Path("/etc/nv_tegra_release").exists() and not runtime.offers("cuda"):
        fix = f"This Jetson's GPU is not used. {GPU_FIX}"
    elif "1.21.0" in builds.values() and platform.machine() == "aarch64":
        fix = "Release 1.21.0 is faulty on Arm. Upgrade it."
    return Finding("onnxruntime", found, fix)


def _trial(preset: presets.Preset, model: bytes, device: str, threads: int | None) -> Finding:
    part = f"{preset.name} on {device}"
    if not runtime.offers(device):
        return Finding(part, "not in this build of ONNX Runtime")
    backbone, items = Backbone(preset, model, device, threads), list(photos.find(draw("star", 32)))

    def seconds(some: list[photos.Item]) -> float:
        started = time.perf_counter()
        list(backbone.see(some))
        return time.perf_counter() - started

    try:
        if device == "cpu":
            backbone.verify(backbone_path(preset))
        latency = statistics.median(seconds([item]) for item in items[:7])
        rate = len(items) / min(seconds(items) for _ in range(2))
    except IlcocError as error:
        if device == "cpu":
            return Finding(part, "failed", str(error))
        found = f"failed: {runtime.reason(error.__cause__ or error)}"
        # Every GPU build lists TensorRT, which is a separate install and never the default.
        return Finding(part, found, GPU_FIX if device == "cuda" else None)
    return Finding(part, f"ran: {1000 * latency:.1f} ms for one photo, {rate:.0f} photos a second")
