"""Teaching one task: a new network for each class in turn, against the older heads and the rest of the task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from ..batch import Batch, fingerprints, stack
from ..errors import IlcocError
from ..kinds import Head
from ..lessons import ClassLesson
from ..losses import Losses
from . import layout
from .head import PaperHead
from .scoring import head_in

if TYPE_CHECKING:
    from ..draft import Draft

AFRESH = "Teach it again from all of its photos, with --replace."
FEW = 500  # photos; the paper's smallest classes have this many
TOO_FEW = "A network trained from nothing needs hundreds of photos. With fewer, the preset accurate does far better."


def teach(draft: Draft, batches: Mapping[str, Batch], negatives: Batch, replace: bool) -> list[ClassLesson]:
    task = {name: batch for name, batch in batches.items() if replace or not draft.state.find(name)}
    for name, batch in batches.items():
        if name not in task:
            _refuse_change(draft, name, batch, negatives)
    losses = dict(_train(draft, task, negatives)) if task else {}
    lessons = []
    for name, batch in batches.items():
        entry = draft.state.entry(name)
        lesson = ClassLesson.of(entry, batch, had=0 if name in task else entry.photos)
        lesson.losses, lesson.advice = losses.get(name), TOO_FEW if 0 < lesson.added < FEW else None
        lessons.append(lesson)
    return lessons


def merge(draft: Draft, name: str, heads: Sequence[Head]) -> NoReturn:
    raise IlcocError(
        f"Two networks of the preset {draft.state.preset.name} cannot be merged into one for {name!r}, and their photos"
        f" are gone. {AFRESH} To import a pack, first rename or forget the class here."
    )


def _refuse_change(draft: Draft, name: str, batch: Batch, negatives: Batch) -> None:
    """A known class may be given again only as it was, and is then left alone."""
    head = head_in(draft, name)
    changes = {
        "learn more photos": not batch.photos <= set(head.photos.tolist()),
        "learn from --not photos": not negatives.photos <= set(head.negatives.tolist()),
        "take other training settings": draft.state.settings.training != draft.base.settings.training,
    }
    if change := next((change for change, asked in changes.items() if asked), None):
        raise IlcocError(
            f"The class {name!r} cannot {change}: with the preset {draft.state.preset.name} its network is frozen once"
            f" trained, and its photos are gone. {AFRESH}"
        )


def _train(draft: Draft, task: Mapping[str, Batch], negatives: Batch) -> Iterator[tuple[str, Losses]]:
    from . import descent

    preset, defaults = draft.state.preset, layout.network_of(draft.state.preset).training
    training, retaught = defaults.changed(draft.state.settings.training), {draft.state.find(name) for name in task}
    older = [entry.name for entry in draft.state.entries if entry not in retaught]
    if older and training.radius_sq != (shared := defaults.changed(draft.base.settings.training).radius_sq):
        raise IlcocError(
            f"This bank's classes share r² = {shared:g}, which is what lets their scores be compared. Leave out"
            " --radius-sq, or start another bank with --bank."
        )

    examples = [example for batch in task.values() for example in batch.examples]
    images = descent.as_images(stack(examples + negatives.examples), preset)
    own, rivals = range(0), np.empty((len(examples), 0), np.float32)
    for name, batch in task.items():
        # Each older head is loaded once, and measured on the images of this class and of those still to come.
        waiting = images[own.stop : len(examples)]
        measured = [descent.frozen_distances(head_in(draft, each), waiting, preset) for each in older]
        rivals = np.column_stack([rivals[len(own) :], *measured])
        own = range(own.stop, own.stop + len(batch.examples))
        random = np.random.default_rng([training.seed, min(batch.photos)])  # each class starts from weights of its own
        progress = partial(draft.progress, f"Training {name}")
        try:
            trained = descent.train(images, own, rivals[: len(own)], preset, training, random, progress)
        except descent.Diverged as error:
            raise IlcocError(
                f"Training {name!r} diverged in epoch {error}, so nothing was learned. Try a --learning-rate below"
                f" {training.learning_rate:g}, or a smaller --alpha1, --alpha2 or --penalty."
            ) from error
        head = PaperHead(
            trained.weights,
            trained.centre,
            trained.reach,
            training,
            fingerprints(batch.photos),
            fingerprints(negatives.photos),
            independent=not older and len(task) == 1,
        )
        draft.put(name, head)
        older = [name]  # the only one not yet measured
        yield name, trained.losses
