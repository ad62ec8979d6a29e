"""Bending one head's sphere: away from its negatives, and out to own photos that it got wrong."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ..calibration.metric import Metric
from ..calibration.summary import RANK, Array, strongest
from ..errors import needs
from ..losses import Losses
from .head import PUSH_RANK
from .scoring import head_in

if TYPE_CHECKING:
    from ..draft import Draft

MARGIN = 0.75  # a corrected photo is brought to this share of the distance at which it would be lost again
DRAWS = 256
STEPS, RATE, DECAY = 60, 0.05, 0.02
ALPHA1, ALPHA2 = 1.0, 0.8


@dataclass(frozen=True)
class Standing:
    """Where some embeddings stand with one class, by the bank's own score graph. Each array is (n,)."""

    distance: Array
    boundary: Array
    rival: Array  # the distance to the nearest other class
    typical: float
    metric: Metric

    @classmethod
    def of(cls, draft: Draft, name: str, embeddings: Array) -> Standing:
        scorer = draft.scorer()
        place = scorer.entries.index(draft.state.entry(name))
        scores = scorer.judge()(embeddings)
        rival = np.delete(scores["head_distances"], place, axis=1).min(axis=1, initial=1e30)
        metric = Metric(scorer.fitted["scale"], scorer.fitted["basis"])
        typical = float(scorer.fitted["typical"][place])
        return cls(scores["head_distances"][:, place], scores["boundaries"][:, place], rival, typical, metric)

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
    rows *= (np.sqrt(excess) / np.maximum((rows * deviations).sum(axis=1), 1e-6))[:, None]
    draft.put(name, replace(head, pull=np.vstack([head.pull, rows])))


def push_away(draft: Draft, name: str, negatives: Array) -> Losses:
    """Train the head's `push` rows by Eq. 7, on the new `negatives` (m, d) and on draws from its two summaries."""
    with needs("Learning from --not photos", "Install torch, or correct the bank on another machine."):
        import torch

    head = head_in(draft, draft.state.entry(name).head)
    assert head.against is not None
    draft.put(name, replace(head, push=head.push[:0]))
    random = np.random.default_rng(0)
    own, others = head.own.draw(DRAWS, random), np.vstack([negatives, head.against.draw(DRAWS, random)])
    own = _freshened(own, draft, name, random)
    inside, outside = Standing.of(draft, name, own), Standing.of(draft, name, others)
    own, others = own - head.own.centre, others - head.own.centre

    # The rows are mixes of whitened negatives, each scaled so that own photos lie about 1 along it.
    spanning = np.vstack([head.against.centre - head.own.centre, head.against.directions, negatives - head.own.centre])
    span = strongest(np.vstack([_unit(inside.metric.apply(spanning)), _unit(head.push)]), 4 * RANK)
    span = _unit(span) / np.float32((_unit(span) @ own.T).std() + 1e-9)
    # In units of the boundary that `predict` draws for each photo, so r² = 1.
    along_own, along_others = (
        torch.from_numpy(x @ span.T * np.sqrt(at.typical / np.minimum(at.boundary, 10 * at.typical))[:, None])
        for x, at in ((own, inside), (others, outside))
    )
    base_own, base_others, rivals = (
        torch.from_numpy(d / np.minimum(at.boundary, 10 * at.typical))
        for d, at in ((inside.distance, inside), (outside.distance, outside), (inside.rival, inside))
    )
    start = np.linalg.svd(along_others.numpy(), full_matrices=False)[2][:PUSH_RANK]
    mixes = torch.tensor(0.03 * start, requires_grad=True)
    optimiser = torch.optim.Adam([mixes], RATE)
    for _ in range(STEPS):
        own_distances = base_own + (along_own @ mixes.T).square().sum(1)
        losses = Losses.of(own_distances, rivals[:, None], base_others + (along_others @ mixes.T).square().sum(1), 1.0)
        optimiser.zero_grad()
        (losses.total(ALPHA1, ALPHA2) + DECAY * mixes.square().sum()).backward()
        optimiser.step()
    draft.put(name, replace(head, push=mixes.detach().numpy() @ span))
    return losses.as_floats()


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12))


def _freshened(own: Array, draft: Draft, name: str, random: np.random.Generator) -> Array:
    return own
