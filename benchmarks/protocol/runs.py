"""The protocol: learn a task, then measure on the test images of all classes so far."""

from __future__ import annotations

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from edge_ilcoc.presets import Preset

from .experiment import Experiment, Row
from .learners import Learner, Softmax, Taught


@dataclass(frozen=True)
class Variant:
    title: str
    ablation: Mapping[str, float] = field(default_factory=dict)
    softmax: bool = False
    at_once: bool = False  # all classes are one task


VARIANTS = {
    "ilcoc": Variant("ILCOC"),
    "no-radius": Variant("r = 0", {"radius_sq": 0}),
    "no-contrast": Variant("α1 = 0", {"alpha1": 0}),
    "no-suppression": Variant("α2 = 0", {"alpha2": 0}),
    "ilpoc": Variant("ILPOC", {"radius_sq": 0, "alpha1": 0, "alpha2": 0}),
    "sgd": Variant("SGD", softmax=True),
    "joint": Variant("JOINT", softmax=True, at_once=True),
}


def variants_for(preset: Preset) -> list[str]:
    """A plain compact head is solved in closed form, so it has no losses to take away."""
    return [name for name, variant in VARIANTS.items() if preset.network or not variant.ablation]


def run(experiment: Experiment, name: str, seed: int) -> Iterator[Row]:
    """Take one run to its end, from wherever it had got to. It yields each new result once that is on disk."""
    variant, folder = VARIANTS[name], experiment.folder / "models" / f"{name}-{seed}"
    tasks = [list(experiment.train)] if variant.at_once else experiment.tasks
    measured = len(experiment.results(name, seed))
    if measured == len(tasks):
        return
    learner: Learner = (
        Softmax(experiment, folder, seed) if variant.softmax else Taught(experiment, folder, seed, variant.ablation)
    )
    known: list[str] = []
    for number, task in enumerate(tasks, start=1):
        started = time.process_time()
        learner.learn(task)
        known += task
        if number > measured:
            embeddings, truth = experiment.embedded("test", known)
            row = {
                "settings": json.dumps(learner.settings),
                "classes": len(known),
                "accuracy": 100 * float((learner.answers(embeddings, known) == truth).mean()),
                "cpu_seconds": time.process_time() - started,
            }
            experiment.record(name, seed, row)
            yield row
