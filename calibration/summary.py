"""What is kept of a set of embeddings: enough to merge two sets, and never a row a photo."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]

RANK = 32  # all directions gain under 0.1 points; 20 lose 0.3


def signs(rows: int, columns: int) -> Array:
    """A fixed matrix of random ±1. Made from a hash, since NumPy's streams may change between releases."""
    stream = hashlib.shake_128(f"{rows}x{columns}".encode()).digest((rows * columns + 7) // 8)
    bits = np.unpackbits(np.frombuffer(stream, np.uint8), count=rows * columns)
    return (bits.reshape(rows, columns).astype(np.float32) * 2 - 1).astype(np.float32, copy=False)


def strongest(rows: Array, rank: int) -> Array:
    """At most `rank` orthogonal rows R, strongest first, whose RᵀR is nearest that of `rows` (m, d)."""
    if not len(rows):
        return rows
    energy, mixes = np.linalg.eigh((rows @ rows.T).astype(np.float64))
    kept = np.flatnonzero(energy > 1e-6 * max(energy[-1], 1e-6))[::-1][:rank]
    return np.asarray(mixes[:, kept].T.astype(np.float32) @ rows)


@dataclass(frozen=True)
class Summary:
    count: int
    centre: Array  # (d,)
    scatter: Array  # (d,) summed squared deviations from the centre
    directions: Array  # (≤ rank, d); directionsᵀ·directions is the strongest part of the scatter matrix

    @classmethod
    def of(cls, embeddings: Array, rank: int = RANK) -> Summary:
        """embeddings: (n, d)."""
        centre = embeddings.mean(axis=0)
        deviations = embeddings - centre
        return cls(len(embeddings), centre, (deviations**2).sum(axis=0), strongest(deviations, rank))

    def merged(self, other: Summary | None, rank: int = RANK) -> Summary:
        """The summary of both sets together (Chan's update)."""
        if other is None:
            return self
        count = self.count + other.count
        step = other.centre - self.centre
        between = step * np.float32((self.count * other.count / count) ** 0.5)
        return Summary(
            count,
            self.centre + step * np.float32(other.count / count),
            self.scatter + other.scatter + between**2,
            strongest(np.vstack([self.directions, other.directions, between]), rank),
        )

    @property
    def dropped(self) -> Array:
        """(d,) the part of the scatter that the directions do not carry."""
        return np.asarray(np.maximum(self.scatter - (self.directions**2).sum(axis=0), 0))

    @property
    def spread(self) -> float:
        """The variance of one photo, leaving out the few strong directions that W will shrink anyway.

        It is the geometric mean of the scatter's eigenvalues, so a class taught by day and by night
        is not much wider than one taught by day. It depends on no other class and on no metric.
        """
        freedom = self.count - 1
        floor = 0.05 * float(self.scatter.sum()) / max(freedom, 1)  # near-copies must not drag it to zero
        if floor <= 0:
            return 0.0
        kept = (self.directions**2).sum(axis=1)
        missing = max(freedom - len(kept), 0)
        each_missing = float(self.dropped.sum()) / max(missing, 1)
        logs = np.log(kept + floor).sum() + missing * np.log(each_missing + floor)
        return float(np.exp(logs / (len(kept) + missing)))

    def draw(self, count: int, random: np.random.Generator) -> Array:
        """(count, d) embeddings from the Gaussian that this summary describes."""
        along = random.standard_normal((count, len(self.directions)), dtype=np.float32) @ self.directions
        across = random.standard_normal((count, len(self.centre)), dtype=np.float32) * np.sqrt(self.dropped)
        return np.asarray(self.centre + (along + across) / np.float32(max(self.count - 1, 1) ** 0.5))
