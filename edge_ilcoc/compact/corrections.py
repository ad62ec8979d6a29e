"""Where photos stand with a head, and bending its sphere out to own photos that it got wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.decision import DEFAULT_STRICTNESS
from ..calibration.metric import Metric
from ..calibration.summary import RANK, Array
from .scoring import head_in

if TYPE_CHECKING:
    from ..draft import Draft

MARGIN = 0.75  # a corrected photo is brought to this share of the distance at which it would be lost again


@dataclass(frozen=True)
class Standing:
    """Where some embeddings stand with one class, by the bank's own score graph. Each array is (n,)."""

    distance: Array
    boundary: Array
    rival: Array  # the distance to the nearest other class
    rivals: np.ndarray  # that class's place in the bank
    typical: float
    metric: Metric

    @classmethod
    def of(cls, draft: Draft, name: str, embeddings: Array) -> Standing:
        scorer = draft.scorer()
        place = scorer.entries.index(draft.state.entry(name))
        scores = scorer.judge(scorer.state.settings.strictness or DEFAULT_STRICTNESS)(embeddings)
        distances = scores["head_distances"]
        others = np.where(np.arange(distances.shape[1]) == place, np.float32(1e30), distances)
        metric = Metric(scorer.fitted["scale"], scorer.fitted["basis"])
        typical = float(scorer.fitted["typical"][place])
        return cls(
            distances[:, place], scores["boundaries"][:, place], others.min(1), others.argmin(1), typical, metric
        )

    @property
    def limit(self) -> Array:
        return np.asarray(np.minimum(self.boundary, self.rival))

    @property
    def right(self) -> np.ndarray:
        """Whether `predict` answers with this class."""
        return np.asarray(self.distance <= self.limit)


def pull_in(draft: Draft, name: str, embeddings: Array, before: Standing) -> None:
    """Make the class claim those of its new photos that it did not claim `before` it was taught them.

    One photo hardly moves a large class. A `pull` row along the photo's whitened deviation shortens the
    distance of that photo and of those like it; others are nearly orthogonal to it, and squaring hides them.
    """
    if before.right.all():
        return
    head = head_in(draft, draft.state.entry(name).head)
    after = Standing.of(draft, name, embeddings)
    # While a head has a direction for every photo, W itself holds them close.
    wrong = ~after.right | (~before.right & (head.own.count > RANK + 1))
    if not wrong.any():
        return
    excess = np.maximum(*((each.distance - MARGIN * each.limit) / each.typical for each in (before, after)))[wrong]
    deviations = embeddings[wrong] - head.own.centre
    rows = after.metric.apply(deviations)
    if len(centres := draft.carried["centres"]) > 1:
        # Each row is made blind to the way towards its photo's rival, or it would pull that whole class in.
        ways = centres[after.rivals[wrong]] - head.own.centre
        blind = after.metric.apply(ways)
        rows -= blind * ((rows * ways).sum(axis=1) / np.maximum((blind * ways).sum(axis=1), 1e-6))[:, None]
    # A photo that has little of its own, next to its rival, gets a weaker row than it needs, and is reported.
    rows *= (np.sqrt(excess) / np.maximum((rows * deviations).sum(axis=1), 0.25 * after.typical))[:, None]
    draft.put(name, replace(head, pull=np.vstack([head.pull, rows])))
