"""The paper's losses, once, for NumPy and torch alike and for both kinds of head."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, dataclass
from statistics import fmean
from typing import Any, TypeAlias

Distances: TypeAlias = Any  # a NumPy array or a torch tensor

EPSILON = 1e-6


def _mean(values: Distances) -> Distances:
    """The mean, and zero for no values: the first class has no older heads, and a lone one no negatives."""
    return values.mean() if all(values.shape) else values.sum()


def scale_boundary(own: Distances, radius_sq: Distances) -> Distances:
    """Eq. 4: how far the class's own images lie outside its sphere. own: (n,). With r = 0 it is Eq. 1."""
    return _mean((own - radius_sq).clip(min=0))


def classifier_contrastive(own: Distances, older: Distances) -> Distances:
    """Eq. 5: by how much older heads beat this one on its own images. own: (n,), older: (n, heads)."""
    return _mean((own[:, None] - older).clip(min=0))


def negative_suppression(negatives: Distances) -> Distances:
    """Eq. 6: how high this head scores images that are not its own. negatives: (m,)."""
    return _mean(1 / (negatives + EPSILON))


@dataclass(frozen=True)
class Losses:
    """The three terms of Eq. 7, unweighted."""

    scale_boundary: Distances
    classifier_contrastive: Distances
    negative_suppression: Distances

    @classmethod
    def of(cls, own: Distances, older: Distances, negatives: Distances, radius_sq: Distances) -> Losses:
        return cls(scale_boundary(own, radius_sq), classifier_contrastive(own, older), negative_suppression(negatives))

    @classmethod
    def mean(cls, steps: Sequence[Losses]) -> Losses:
        return cls(*map(fmean, zip(*map(astuple, steps), strict=True)))

    def weighted(self, own: float, negatives: float) -> Losses:
        """With a factor on the two terms of the class's own images, and another on that of the negatives."""
        return Losses(
            own * self.scale_boundary, own * self.classifier_contrastive, negatives * self.negative_suppression
        )

    def total(self, alpha1: float, alpha2: float) -> Distances:
        """Eq. 7."""
        return self.scale_boundary + alpha1 * self.classifier_contrastive + alpha2 * self.negative_suppression

    def as_floats(self) -> Losses:
        return Losses(*(float(term.item()) for term in vars(self).values()))
