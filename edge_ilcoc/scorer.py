"""A state made ready to answer: its score graphs with their constants, and the cache of these."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from . import scratch, tensors
from .calibration.decision import RIVALS, slack_for
from .calibration.summary import Array
from .errors import IlcocError
from .graphs import graph
from .kinds import kind_of
from .runtime import Stage, Tensors
from .state import Entry, State, as_strictness

CACHE_VERSION = 2  # raise it with any change to what is derived from heads, or to the bank format


@dataclass(frozen=True)
class Scorer:
    state: State
    fitted: Tensors
    entries: tuple[Entry, ...]  # the classes scored, in the order of the distances: all but the damaged

    @property
    def labels(self) -> list[str]:
        return [entry.name for entry in self.entries]

    def heads(self, slack: float) -> Stage:
        return kind_of(self.state.preset).stage(self.fitted, self.state.preset, slack)

    def decider(self, sharper: float) -> Stage:
        sharpness = np.array(self.fitted["sharpness"] * sharper, np.float32)
        return Stage(graph("decide"), {"rivals": np.array([min(RIVALS, len(self.entries))]), "sharpness": sharpness})

    def stages(self, strictness: float | None = None) -> tuple[Stage, Stage]:
        """From embedding to verdict, by the bank's settings."""
        settings = self.state.settings
        slack = slack_for(settings.strictness if strictness is None else as_strictness(strictness))
        site = settings.calibration
        return self.heads(slack + (site.slack if site else 0)), self.decider(site.sharpness if site else 1)

    def judge(self, strictness: float | None = None, threads: int = 1) -> Callable[[Array], Tensors]:
        """A function from embeddings (n, d) to the outputs of both stages."""
        heads, decide = self.stages(strictness)
        heads = replace(heads, threads=threads)

        def run(embeddings: Array) -> Tensors:
            measured = heads(embedding=embeddings)
            return measured | decide(**measured)

        return run

    def keep(self, root: Path, index: str) -> None:
        """Cache it with its state, so that `predict` reads one file and never the Parquet index or a head."""
        if self.entries == self.state.entries:
            about = [index, [vars(entry) for entry in self.entries], self.state.header()]
            scratch.write(_path(root), tensors.encode(self.fitted | {"about": tensors.to_json(about)}))
            with suppress(OSError):
                for older in root.glob(f"cache/*-[1-{CACHE_VERSION - 1}]"):  # what earlier releases left
                    older.unlink()

    @classmethod
    def kept(cls, root: Path, index: str) -> Scorer | None:
        """The cached scorer, if it is whole and that of this index file."""
        try:
            fitted = tensors.decode(scratch.read(_path(root)) or b"")
            name, entries, header = tensors.from_json(fitted.pop("about"))
            state = State.parse(entries, header)
        except (IlcocError, *tensors.MALFORMED):
            return None
        return cls(state, fitted, state.entries) if name == index else None


def _path(root: Path) -> Path:
    return root / "cache" / f"scorer-{CACHE_VERSION}"
