"""Distances of photos that did not shape the metric. One that did lies far closer than a fresh one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .metric import PRIOR_VARIANCE, Metric, Pool, weight
from .summary import Array, Summary, signs

PROBED_CLASSES = 32  # enough to measure one ratio, however large the bank
BORROWED_PHOTOS = 3  # a class's spread leans on the bank's as if that were this many photos of its own


def typical_distances(pool: Pool, metric: Metric, probed: Sequence[Summary], counts: Array, spreads: Array) -> Array:
    """(classes,) the distance D at which a fresh photo of each class is expected, from the heads alone.

    A random mix of a class's directions is as good as the deviation of one more photo. A quarter of
    each probed class is held out in that form, W is fitted without it, and the held-out lengths give
    the factor from a class's `spread` to D.
    """
    probed = [summary for summary in probed if len(summary.directions)]
    factor = float((metric.scale**2).mean())  # what W does to a deviation that it knows nothing about
    if probed:
        held = [_mixes(len(s.directions)) @ s.directions for s in probed]
        without = np.vstack([rows * np.float32(weight(s.count) ** 0.5) for rows, s in zip(held, probed, strict=True)])
        blind = pool.metric(pool.directions(without), metric.scale**-2)
        fresh = [_fresh(s, blind, rows) / s.spread for rows, s in zip(held, probed, strict=True)]
        factor = float(np.exp(np.average(np.log(fresh), weights=[len(rows) for rows in held])))
    freedom = np.minimum(counts - 1, 32)
    usual = (freedom @ spreads + PRIOR_VARIANCE) / (freedom.sum() + 1)
    return np.asarray(factor * (freedom * spreads + BORROWED_PHOTOS * usual) / (freedom + BORROWED_PHOTOS), np.float32)


def _fresh(summary: Summary, blind: Metric, held: Array) -> float:
    """A fresh photo's distance: its part along the kept directions, and its part outside them."""
    freedom = summary.count - 1
    kept = len(summary.directions) / freedom
    # A mix stands for `kept` of a photo; the more photos behind the directions, the less of it is new.
    return float(kept**1.5 * blind.length(held).mean() + summary.dropped @ blind.scale**2 / freedom)


def _mixes(rank: int) -> Array:
    """(⌈rank / 4⌉, rank) orthonormal rows."""
    return np.asarray(np.linalg.qr(signs(rank, (rank + 3) // 4))[0].T, np.float32)


def leave_one_out(
    before: Pool, after: Pool, samples: Sequence[tuple[int, Array]], centres: Array, counts: Array
) -> list[Array]:
    """For each (class index, embeddings (m, d)) just taught, (m, classes) distances with that photo left out.

    The samples join the covariance of the pool as it was `before` them, exactly, so that
    Sherman and Morrison's formula can take each one out again.
    """
    deviations = [(z - z.mean(axis=0)) * np.float32(weight(int(counts[own])) ** 0.5) for own, z in samples]
    directions = np.vstack([before.directions(), *deviations])
    metric = after.metric(directions)
    origin = centres.mean(axis=0)
    centres = centres - origin
    centre_lengths = metric.length(centres)
    results = []
    for (own, z), deviation in zip(samples, deviations, strict=True):
        z = z - origin
        pulled, leaned = metric.apply(z), metric.apply(deviation)
        distances = (pulled * z).sum(axis=1, keepdims=True) - 2 * pulled @ centres.T + centre_lengths
        share = len(z) / max(len(z) - 1, 1) / (after.freedom + 1)
        slack = np.maximum(1 - share * (leaned * deviation).sum(axis=1, keepdims=True), 1e-4)
        distances += share * ((leaned * z).sum(axis=1, keepdims=True) - leaned @ centres.T) ** 2 / slack
        # The photo leaves its own centre too, which then lies n/(n − 1) as far and comes from n − 1 photos.
        divisor = 1 + 1 / counts
        divisor[own] = max(counts[own] - 1, 0.5) / counts[own]
        results.append(np.maximum(distances / divisor, 1e-12).astype(np.float32))
    return results
