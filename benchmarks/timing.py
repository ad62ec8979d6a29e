"""Clocks. Rivals are timed in turn, round after round, so that a change in the machine's load hits them all."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from statistics import median
from typing import TypeVar

K = TypeVar("K")

# A process starts out with the peak memory of the one that started it, so a small one goes between.
_BETWEEN = """
import os, sys, time
started, quiet = time.perf_counter(), [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(time.perf_counter() - started, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def steady(work: Callable[[], object]) -> float:
    """The median seconds of as many runs as take two seconds. Each waits until BLAS's threads have stopped spinning."""
    runs: list[float] = []
    while sum(runs) < 2:
        time.sleep(0.2)
        runs.append(seconds(work))
    return median(runs)


def process(*arguments: object) -> tuple[float, float]:
    """The seconds and the peak megabytes of a Python process."""
    line = [sys.executable, "-S", "-c", _BETWEEN, sys.executable, *map(str, arguments)]
    compiled = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}  # as an installed package is
    taken, peak = subprocess.run(line, stdout=subprocess.PIPE, check=True, env=compiled).stdout.split()
    return float(taken), float(peak)


def in_turn(measures: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
    """The median of each measure."""
    results = [{name: measure() for name, measure in measures.items()} for _ in range(rounds)]
    return {name: median(each[name] for each in results) for name in measures}
