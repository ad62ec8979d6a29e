"""What the rest of the library asks of a kind of head. `compact` and `paper` are the two kinds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Protocol

from .errors import needs

if TYPE_CHECKING:
    from .batch import Batch, Fingerprints
    from .draft import Draft
    from .lessons import ClassLesson
    from .presets import Preset
    from .runtime import Stage, Tensors


class Head(Protocol):
    """One class's classifier."""

    @property
    def photos(self) -> Fingerprints: ...

    @property
    def negatives(self) -> Fingerprints: ...

    @property
    def independent(self) -> bool:
        """Whether it was made without a look at any other class."""

    def tensors(self) -> Tensors: ...


class Kind(Protocol):
    KEEPS_ALL: bool  # whether teaching needs every photo at once, or a summary and a sample will do

    def load(self, tensors: Tensors, preset: Preset, /) -> Head:
        """The reverse of `Head.tensors`. It raises on anything malformed."""

    def teach(
        self, draft: Draft, batches: Mapping[str, Batch], negatives: Batch, replace: bool, /
    ) -> Sequence[ClassLesson]:
        """Put a new head in the draft for each class that has something to learn."""

    def merge(self, draft: Draft, name: str, heads: Sequence[Head], /) -> None:
        """Put one head for both of `heads` in the draft."""

    def fit(self, draft: Draft, /) -> Tensors:
        """All that `stage` needs, derived from the heads. It includes `sharpness`, the κ of confidence."""

    def stage(self, fitted: Tensors, preset: Preset, slack: float, /) -> Stage:
        """The graph from `embedding` to `head_distances` and `boundaries`."""


def kind_of(preset: Preset) -> Kind:
    if preset.network:
        from . import paper

        return paper
    from . import compact

    return compact


def hardware_for(preset: Preset, device: str, threads: int | None) -> AbstractContextManager[None]:
    """Within this, `Kind.teach` trains on that device and on that many threads."""
    if not preset.network:
        return nullcontext()
    with needs(f"Teaching with the preset {preset.name}", "Install it, or teach on another machine and copy the bank."):
        from .paper.descent import hardware
    return hardware(device, threads)
