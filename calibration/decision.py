"""The constants behind "unknown" and confidence. docs/method.md explains the rule.

They were fitted on training photos only, over banks of 1 to 50 classes and 1 to 60 photos a class.
"""

from __future__ import annotations

from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from .summary import Array

DEFAULT_STRICTNESS = 0.05
RIVALS = 10  # classes that share the confidence
SLACKS = np.linspace(-4, 20, 49)  # the range that a site calibration searches


def slack_for(strictness: float) -> float:
    """How far out the boundary lies, in standard deviations of known photos, to turn this share of them away."""
    return -NormalDist().inv_cdf(strictness) if strictness > 0 else 200.0


def boundary(typical: Array, counts: Array, freedom: float, slack: float) -> dict[str, np.ndarray]:
    """The inputs with which `compact.onnxtxt` draws each class's boundary: terms of log r², and powers of distances.

    typical, counts: (classes,). The distances are the photo's: to the average photo, to the class's rival, and
    the raw one to the class, from which W has not yet taken what the taught photos vary in.
    """
    wider, classes, usual = slack - slack_for(DEFAULT_STRICTNESS), len(counts), np.log(typical)
    doubt = (freedom + 1) ** -0.5  # about W itself
    lacking = {1: np.inf, 2: 0.04}.get(classes, 0.0)  # with no third class, the second stands in, or none
    terms = {
        "sphere": 0.2 * usual - 0.1 - 0.15 / counts + 0.28 * doubt + 0.1 * wider,
        "sphere_of_average": 0.68,
        "sphere_of_raw": 0.12,
        "contrast": -0.185 + 0.36 / counts + 0.8 * doubt + 0.1 * wider + lacking,
        "contrast_of_average": -0.08,
        "contrast_of_raw": 0.29,
        "contrast_of_rival": 0.66,
        "tightest": usual + 0.585 - 1.87 / counts**0.5 + 0.215 * wider,
        "widest": usual + (0.43 + 1.1 / counts**0.5) * slack * abs(slack),
    }
    if not freedom:  # until some class has two photos `typical` is only a guess, so the sphere does without it
        terms |= {"sphere": np.full(classes, -0.355 + 0.1 * wider), "sphere_of_average": 1, "sphere_of_raw": 0}
    places = {"podium": np.array([min(classes, 3)]), "runner_up": np.array([min(classes, 2) - 1])}
    return places | {name: np.array(value, np.float32) for name, value in terms.items()}


def sharpness_for(counts: Array) -> float:
    """κ in confidence ∝ D^−κ. More photos place the centres better, so a given lead means more."""
    return float(5.5 * np.exp(np.log(np.minimum(counts, 200)).mean()) ** 0.55)


def refit_sharpness(confidence_at: Callable[[float], Array], right: Array) -> float:
    """The factor on κ under which confidence best predicts `right` (n,), drawn towards 1 when n is small."""

    def surprise(log_factor: float) -> float:
        confidence = np.clip(confidence_at(float(np.exp(log_factor))), 1e-3, 1 - 1e-3)
        return float(-np.log(np.where(right, confidence, 1 - confidence)).sum() + 0.5 * (log_factor / 0.2) ** 2)

    return float(np.exp(min(np.linspace(-2, 2, 81), key=surprise)))


def refit_slack(needed: Array, strictness: float) -> float:
    """What to add to the slack so that at most `strictness` of photos like these are turned away.

    needed: (n,) the slack at which each known photo is first accepted. The rank is the conformal one.
    """
    rank = min(int(np.ceil((len(needed) + 1) * (1 - strictness))), len(needed))
    return float(np.sort(needed)[rank - 1] - slack_for(strictness))


def reliability(confidence: Array, right: Array, bins: int = 10) -> list[tuple[float, float, int]]:
    """(mean confidence, share right, count) for each bin of confidence that holds a photo."""
    place = np.minimum((confidence * bins).astype(int), bins - 1)
    members = [place == each for each in np.unique(place)]
    return [(float(confidence[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]


def calibration_error(confidence: Array, right: Array) -> float:
    """The expected calibration error, over ten equal bins."""
    return sum(abs(said - was) * count for said, was, count in reliability(confidence, right)) / len(confidence)
