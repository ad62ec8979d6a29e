"""The metric W that all heads share: the whitening of their pooled within-class covariance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from .summary import Array, Summary, signs

SKETCH_WIDTH = 256  # as accurate as the whole covariance, at a tenth of the size
MOST_FREEDOM = 100  # a class weighs at most as much as this many photos, so that a huge one cannot own W
SHRINKAGE = 0.3  # accuracy is flat from 0.1 to 1
PRIOR_VARIANCE = 1.0  # of one photo about its centre, in a typical class; it counts as one photo more


@cache
def _probe(width: int) -> Array:
    return signs(width, SKETCH_WIDTH)


def weight(count: int) -> float:
    """The factor on the scatter of a class of `count` photos."""
    return min(1.0, MOST_FREEDOM / max(count - 1, 1))


def weighted(summary: Summary) -> Array:
    """A class's directions, as they count in the pool."""
    return summary.directions * np.float32(weight(summary.count) ** 0.5)


@dataclass(frozen=True)
class Pool:
    """The summed scatter S of all classes, as the Nyström sketch S·Ω for a fixed random Ω.

    The sketch is linear in the classes: one is added or taken out without reading the others,
    and the order of teaching cannot matter.
    """

    sketch: Array  # (d, SKETCH_WIDTH)
    scatter: Array  # (d,) the diagonal of S
    freedom: float  # Σ (n − 1), weighted

    @classmethod
    def empty(cls, width: int) -> Pool:
        return cls(np.zeros((width, SKETCH_WIDTH), np.float32), np.zeros(width, np.float32), 0.0)

    def plus(self, summaries: Sequence[Summary], sign: int = 1) -> Pool:
        if not summaries:
            return self
        return Pool(
            self._sketch_plus(np.vstack([weighted(s) for s in summaries]), sign),
            np.maximum(self.scatter + sign * sum(s.scatter * np.float32(weight(s.count)) for s in summaries), 0),
            self.freedom + sign * sum(min(s.count - 1, MOST_FREEDOM) for s in summaries),
        )

    def _sketch_plus(self, rows: Array, sign: int) -> Array:
        return np.asarray(self.sketch + rows.T @ (sign * (rows @ _probe(len(self.scatter)))))

    def directions(self, without: Array | None = None) -> Array:
        """(k, d) rows R with RᵀR ≈ S, exact while S has rank SKETCH_WIDTH or less."""
        sketch = self.sketch if without is None else self._sketch_plus(without, -1)
        if not self.freedom:
            return sketch.T[:0]
        energy, mixes = np.linalg.eigh((_probe(len(sketch)).T @ sketch).astype(np.float64))
        kept = energy > 1e-4 * (self.scatter.sum() + PRIOR_VARIANCE)  # the rest is rounding
        return np.asarray((mixes[:, kept] / np.sqrt(energy[kept])).T.astype(np.float32) @ sketch.T)

    def diagonal(self, directions: Array) -> Array:
        """(d,) the diagonal that joins `directions` in the covariance: the shrinkage λ, and what they dropped."""
        width, freedom = len(self.scatter), self.freedom + 1
        variance = (self.scatter + PRIOR_VARIANCE / width) / freedom
        shrinkage = SHRINKAGE * (width / freedom) ** 0.5 * (variance.mean() + variance) / 2
        dropped = np.maximum(self.scatter - (directions**2).sum(axis=0), 0) / freedom
        return np.asarray(shrinkage + dropped, np.float32)

    def metric(self, directions: Array, diagonal: Array | None = None) -> Metric:
        """W for the covariance directionsᵀ·directions / freedom + diagonal, inverted by Woodbury's identity."""
        scale = (self.diagonal(directions) if diagonal is None else diagonal) ** np.float32(-0.5)
        rows = directions * (scale / np.float32((self.freedom + 1) ** 0.5))
        root = np.linalg.cholesky(np.eye(len(rows)) + rows @ rows.T)
        return Metric(scale, np.linalg.inv(root).astype(np.float32) @ rows)


@dataclass(frozen=True)
class Metric:
    """‖Wx‖² = ‖scale∘x‖² − ‖basis·(scale∘x)‖²."""

    scale: Array  # (d,)
    basis: Array  # (k, d)

    def apply(self, x: Array) -> Array:
        """WᵀW·x for each row of x (n, d)."""
        scaled = x * self.scale
        return np.asarray((scaled - scaled @ self.basis.T @ self.basis) * self.scale)

    def length(self, x: Array) -> Array:
        """(n,) ‖Wx‖² for each row of x (n, d)."""
        scaled = x * self.scale
        return np.asarray((scaled**2).sum(axis=1) - ((scaled @ self.basis.T) ** 2).sum(axis=1))
