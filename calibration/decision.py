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
SPHERE, RIVAL = 0.15, 1.28  # powers: of the typical distance in one test, and of the rival's in another
SLACKS = np.linspace(-4, 20, 49)  # the range that a site calibration searches


def slack_for(strictness: float) -> float:
    """How far out the boundary lies, in standard deviations of known photos, to turn this share of them away."""
    return -NormalDist().inv_cdf(strictness) if strictness > 0 else 200.0


def boundary(typical: Array, counts: Array, freedom: float, slack: float) -> dict[str, np.ndarray]:
    """The inputs with which `compact.onnxtxt` draws each class's boundary r².

    typical, counts: (classes,).
    """
    wider, classes = 0.215 * (slack - 1.48), len(counts)
    doubt, few = (freedom + 1) ** -0.5, classes**-0.5  # about W itself, and about what else there is
    lacking = {1: np.inf, 2: 0.07}.get(classes, 0.0)  # with no third class, the second stands in, or none
    # Until some class has two photos `typical` is only a guess, so the sphere does without it.
    power, guess = (SPHERE, 0.0) if freedom else (0.0, -0.25)
    logs = {
        "sphere": power * np.log(typical) + guess - 0.128 - 0.12 / counts + 0.1 * doubt + 0.07 * few + 0.45 * wider,
        "contrast": -0.044 + 0.28 / counts + 0.24 * doubt - 0.23 * few + 0.5 * wider + lacking,
        "tightest": np.log(typical) + 0.55 - 1.87 / counts**0.5 + wider,
        "widest": np.log(typical) + (0.43 + 1.1 / counts**0.5) * slack * abs(slack),
    }
    with np.errstate(over="ignore"):
        factors = {name: np.exp(log).astype(np.float32) for name, log in logs.items()}
    # Each test's powers add up to 1, so that it has the unit of D.
    powers = {"average_power": 1 - power, "middle_power": 1 - RIVAL, "rival_power": RIVAL}
    places = {"podium": np.array([min(classes, 3)]), "runner_up": np.array([min(classes, 2) - 1])}
    return factors | places | {name: np.array(value, np.float32) for name, value in powers.items()}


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
