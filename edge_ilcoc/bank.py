"""`Bank`: the whole public API. The command line and the server only call this."""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from dataclasses import dataclass
from dataclasses import replace as changed
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from . import disk, presets, resizing, runtime
from . import photos as reading
from .backbone import Backbone, Progress, Seen, quietly
from .calibration.summary import Array
from .draft import Draft
from .errors import DamageError, DamageWarning, IlcocError, PhotoError
from .kinds import hardware_for
from .ledger import Ledger
from .photos import Dataset, Item, Photo, Photos
from .predictions import Prediction
from .runtime import Device, Stage, Tensors
from .scorer import Scorer
from .state import WHOLE, Crop, State, as_crop, as_name, as_strictness
from .store import REPAIR, Store, backbone_file

if TYPE_CHECKING:  # imported where they are used, so that `predict` starts sooner
    from PIL.Image import Image

    from .evaluation import Calibrated, Evaluation, Labelled
    from .history import Change
    from .lessons import Lesson
    from .live.views import Views
    from .packs import Imported, Overlap
    from .repair import Health

File: TypeAlias = "str | os.PathLike[str]"
CropLike: TypeAlias = "str | Sequence[float]"


def default_path() -> Path:
    if chosen := os.environ.get("EDGE_ILCOC_BANK"):
        return Path(chosen)
    from platformdirs import user_data_path

    return user_data_path("edge-ilcoc", appauthor=False) / "bank"


@dataclass(frozen=True)
class Forgotten:
    state: str  # the bank's id afterwards
    purged: int  # versions of the class erased from the history
    influenced: tuple[str, ...]  # classes whose heads were trained or corrected while it was there


class Bank:
    """A folder of taught classes. Threads may share one, and each call sees what any process has taught.

    `crop` is this device's own region of interest, used in place of the bank's and never stored.
    """

    def __init__(
        self,
        path: File | None = None,
        *,
        device: Device = "auto",
        threads: int | None = None,
        crop: CropLike | None = None,
        progress: Progress | None = None,
    ) -> None:
        runtime.check_options(device, threads)
        self.path = Path(default_path() if path is None else path).expanduser().absolute()
        own_crop = crop if crop is not None else os.environ.get("EDGE_ILCOC_CROP") or None
        self._crop = None if own_crop is None else as_crop(own_crop)
        self._device, self._threads, self._progress = device, threads, progress or quietly
        self._store = Store(self.path)
        self._ledger = Ledger(self._store, self._progress)
        self._backbone: tuple[str | None, Backbone] | None = None
        self._judge: tuple[Scorer, object, Callable[[Array], Tensors]] | None = None
        self._loading = threading.Lock()

    def __repr__(self) -> str:
        return f"Bank({str(self.path)!r})"

    # Teaching

    def learn(
        self,
        name: str,
        photos: Photos = (),
        *,
        negatives: Photos = (),
        replace: bool = False,
        preset: str | None = None,
        crop: CropLike | None = None,
        training: Mapping[str, float] | None = None,
    ) -> Lesson:
        """Teach a class, or add to it, from photos or a `Video`. See `learn_all` for the options."""
        return self.learn_all(
            {name: photos}, negatives=negatives, replace=replace, preset=preset, crop=crop, training=training
        )

    def learn_all(
        self,
        dataset: Dataset,
        *,
        negatives: Photos = (),
        replace: bool = False,
        preset: str | None = None,
        crop: CropLike | None = None,
        training: Mapping[str, float] | None = None,
    ) -> Lesson:
        """Teach several classes as one change, from a folder of class folders or from {name: photos}.

        `negatives` are photos of none of them. `replace` starts them afresh. `preset` and `crop` are
        chosen while the bank is empty, and kept in it. `training` changes a paper preset's settings, which
        `presets.Training` lists, for this lesson and later ones.
        """
        from . import teaching
        from .lessons import Lesson

        state = self._ledger.state()
        region = state.settings.crop if crop is None else as_crop(crop)
        chosen = presets.named(preset) if preset else state.preset if state.recipe else presets.named(presets.DEFAULT)
        _refuse_mismatch(state, chosen, region)
        _training(state, chosen, training)  # to refuse bad ones before any photo is read
        material = teaching.Material.find(reading.by_class(dataset), negatives, state, replace)
        backbone = self._backbone_of(state) if state.recipe == chosen.recipe else self._new_backbone(chosen)
        known = None if replace else Draft(self._store, state)
        batches, refused = material.read(backbone, self._crop or region, known, self._views, self._progress)
        with self._ledger.changing("learn") as draft, hardware_for(chosen, self._device, self._threads):
            _refuse_mismatch(draft.state, chosen, region)
            if draft.state.recipe != chosen.recipe:
                draft.adopt(chosen, backbone.model)
                self._backbone = draft.state.backbone, backbone
            draft.state = draft.state.setting(crop=region, training=_training(draft.state, chosen, training))
            classes = teaching.teach(draft, batches, refused, replace)
        unreadable = [message for batch in (*batches.values(), refused) for message in batch.unreadable]
        return Lesson(classes, unreadable, draft.state.id, draft.state.calibration_outdated)

    # Answering

    def predict(self, photo: Photo, *, top: int = 3, strictness: float | None = None) -> Prediction:
        """The answer for one photo. `strictness` overrides the bank's; 0 forces the nearest class."""
        (prediction,) = self._predictions([reading.one(photo)], top, strictness)
        if prediction.error:
            raise PhotoError(prediction.error)
        return prediction

    def predict_all(self, photos: Photos, *, top: int = 3, strictness: float | None = None) -> Iterator[Prediction]:
        """An answer for each photo, in order, on all cores. One that cannot be read has an `error`."""
        return self._predictions(reading.find(photos), top, strictness)

    def explain(self, photo: Photo) -> Image:
        """The photo, orange where it draws towards its nearest class and blue where it speaks against it."""
        from . import explain

        scorer, backbone = self._ready()

        def distances(images: Iterable[reading.Pixels]) -> Array:
            seen = backbone.see(reading.find(images), WHOLE, scorer.judge())
            return np.stack([each.values["head_distances"] for each in self._counted("Explaining", seen, images)])

        crop = self._region(scorer)
        return explain.picture(
            reading.read(reading.one(photo), int(explain.SIDE / min(crop[2:]))), crop, backbone.preset.pixels, distances
        )

    def export(self, path: File, *, float32: bool = False, strictness: float | None = None) -> None:
        """Write the bank as one ONNX model. `float32` has no int8 operators, for GPUs."""
        from .export import join
        from .floats import to_float

        scorer, backbone = self._ready()
        if scorer.entries != scorer.state.entries:
            raise DamageError(f"An export would lack the damaged classes. {REPAIR}")
        embed = Stage(to_float(backbone.model) if float32 else backbone.model)
        stages = [*resizing.stages(self._region(scorer), backbone.preset.pixels), embed, *scorer.stages(strictness)]
        with disk.output(path) as file:
            file.write(join(stages, scorer.labels, scorer.state.id))

    # Measuring

    def evaluate(self, dataset: Dataset, *, strictness: float | None = None) -> Evaluation:
        """Measure the bank on labelled photos. A folder that names no taught class should come out unknown."""
        from .evaluation import evaluate

        return evaluate(*self._labelled(dataset, strictness))

    def calibrate(self, dataset: Dataset) -> Calibrated:
        """Refit confidence and the boundary of unknown on labelled photos from the place of use. None is kept."""
        from .evaluation import calibrate

        calibration, result = calibrate(*self._labelled(dataset, None))
        with self._ledger.changing("calibrate") as draft:
            draft.state = draft.state.setting(calibration=calibration)
        return result

    # Keeping

    def state(self) -> State:
        """The classes (`entries`), `settings`, `recipe` and `id` as they are now."""
        return self._ledger.state()

    def classes(self) -> list[str]:
        return [entry.name for entry in self.state().entries]

    def crop(self) -> Crop:
        """The region that is looked at here: this device's own, or else the bank's."""
        return self._crop or self.state().settings.crop

    def configure(
        self, *, strictness: float | None = None, crop: CropLike | None = None, uncalibrate: bool = False
    ) -> State:
        """Change the settings that the bank keeps."""
        state = self._taught()
        if strictness is None and crop is None and not uncalibrate:
            return state
        with self._ledger.changing("settings") as draft:
            if strictness is not None:
                draft.state = draft.state.setting(strictness=as_strictness(strictness))
            if crop is not None:
                draft.state = draft.state.setting(crop=as_crop(crop))
            if uncalibrate:
                draft.state = draft.state.setting(calibration=None)
        return draft.state

    def rename(self, old: str, new: str) -> State:
        self._taught()
        with self._ledger.changing("rename") as draft:
            entry = draft.state.entry(old)
            if draft.state.find(as_name(new)) not in (None, entry):
                raise IlcocError(f"There is a class {new!r} already. To join the two, use `edge-ilcoc merge`.")
            entries = tuple(changed(each, name=new) if each == entry else each for each in draft.state.entries)
            draft.state = changed(draft.state, entries=entries)
        return draft.state

    def merge(self, source: str, into: str) -> State:
        """Make two classes one, under the name `into`."""
        self._taught()
        with self._ledger.changing("merge") as draft:
            gone, kept = draft.state.entry(source), draft.state.entry(into)
            if gone == kept:
                raise IlcocError(f"{source!r} and {into!r} are one class. Name two different ones.")
            heads = [draft.head(kept.head), draft.head(gone.head)]
            draft.state = draft.state.without(gone).having(
                changed(kept, lineage=" ".join(sorted(kept.origins | gone.origins)))
            )
            draft.kind.merge(draft, into, heads)
        return draft.state

    def forget(self, name: str, *, purge: bool = False) -> Forgotten:
        """Remove a class. `purge` also erases it from the history and the caches, which cannot be undone."""
        from . import history

        self._existing()
        if purge:
            self._views.clear()
            with self._store.locked():
                return Forgotten(*history.purge(self._ledger, name))
        with self._ledger.changing("forget") as draft:
            draft.state = draft.state.without(draft.state.entry(name))
        return Forgotten(draft.state.id, 0, ())

    def history(self) -> list[Change]:
        """The changes that can be undone, newest first."""
        from .history import describe

        states = [state for _, state in self._store.history()]
        return [describe(before, after) for after, before in pairwise(states)]

    def undo(self, change: int | None = None, *, to: int | None = None, name: str | None = None) -> Change:
        """Take back the last change, or that `change` alone; or go back `to` a state, with the class `name` alone."""
        from . import history

        if (change is not None and to is not None) or (name is not None and to is None):
            raise IlcocError("Give a change to undo, or --to a state to go back to. --class goes with --to.")
        self._existing()
        with self._store.locked():
            draft = self._ledger.draft()
            now, states = draft.base, {state.number: state for _, state in self._store.history()}
            parent: int | None = now.number
            if to is not None:
                draft.state = history.go_back(states, now, to, name)
            elif change is not None:
                draft.state = history.revert(states, now, change)
            else:
                draft.state = history.step_back(states, now)
                parent = draft.state.parent  # so that the next undo goes further back
            if draft.state.id == now.id:
                raise IlcocError("The bank is like that already, so there is nothing to undo.")
            self._ledger.commit(draft, "undo", parent)
        return history.describe(now, draft.state)

    def check(self, *, repair: bool = False) -> Health:
        """Verify every file. `repair` takes whatever is damaged back to its newest whole version."""
        from .repair import Survey

        self._existing()
        survey = self._ledger.reading(lambda newest: Survey.of(self._store, newest, self._progress))
        if not (repair and survey.bad):
            return survey.health()
        with self._store.locked():
            survey = Survey.of(self._store, self._store.newest(), self._progress)
            draft, repairs = survey.mend(self._store, self._progress)
            if repairs:
                self._ledger.commit(draft, "repair", draft.base.number, always=True)
            return survey.health((*repairs, *survey.tidy(self._store)))

    def pack(self, path: File, classes: Sequence[str] = ()) -> State:
        """Write the bank, or these classes of it, as one file."""
        from . import packs

        def write(_: str | None) -> State:
            state = self._taught()
            chosen = {state.entry(name) for name in ([classes] if isinstance(classes, str) else classes)}
            state = state.without(*(set(state.entries) - chosen)) if chosen else state
            packs.write(self._store, state, path)
            return state

        return self._ledger.reading(write)

    def import_pack(self, path: File, *, replace: bool = False, overlap: Overlap = "refuse") -> Imported:
        """Merge a pack's classes in. `replace` makes this bank an exact copy of it instead."""
        from . import packs

        pack = packs.read(path, self._store)
        with self._ledger.changing("import") as draft:
            outcomes = packs.copy(draft, pack, path) if replace else packs.pool(draft, pack, path, overlap)
        return packs.Imported(draft.state.id, outcomes)

    # The steps that those share

    @cached_property
    def _views(self) -> Views:
        from .live.views import Views

        return Views()

    def _existing(self) -> None:
        if self._store.newest() is None:
            raise _empty(self.path)

    def _taught(self) -> State:
        state = self.state()
        if not state.entries:
            raise _empty(self.path)
        return state

    def _region(self, scorer: Scorer) -> Crop:
        return self._crop or scorer.state.settings.crop

    def _backbone_of(self, state: State) -> Backbone:
        assert state.backbone is not None
        with self._loading:
            if self._backbone is None or self._backbone[0] != state.backbone:
                model = self._store.read(backbone_file(state.backbone))
                self._backbone = state.backbone, Backbone(state.preset, model, self._device, self._threads)
            return self._backbone[1]

    def _new_backbone(self, preset: presets.Preset) -> Backbone:
        from .weights import backbone_path, obtain

        backbone = Backbone(preset, obtain(preset, self._progress), self._device, self._threads)
        backbone.verify(backbone_path(preset))
        return backbone

    def _ready(self) -> tuple[Scorer, Backbone]:
        def load(newest: str | None) -> tuple[Scorer, Backbone]:
            scorer = self._ledger.scorer_of(newest)
            if not scorer.state.entries:
                raise _empty(self.path)
            if len(scorer.entries) < len(scorer.state.entries):
                lost = ", ".join(repr(each.name) for each in scorer.state.without(*scorer.entries).entries)
                if not scorer.entries:
                    raise DamageError(f"Every class is damaged: {lost}. {REPAIR}")
                warnings.warn(f"These classes are damaged and left out: {lost}. {REPAIR}", DamageWarning, stacklevel=2)
            return scorer, self._backbone_of(scorer.state)

        return self._ledger.reading(load)

    def _predictions(self, items: Iterable[Item], top: int, strictness: float | None) -> Iterator[Prediction]:
        if top < 1:
            raise IlcocError(f"Cannot list the top {top} classes. Give 1 or more.")
        scorer, backbone = self._ready()
        judge, options = self._judge, (strictness, backbone.threads_for(items))
        if judge is None or judge[0] is not scorer or judge[1] != options:
            judge = self._judge = scorer, options, scorer.judge(*options)
        seen = backbone.see(items, self._region(scorer), judge[2])
        return (Prediction.of(each, scorer.entries, top) for each in self._counted("Predicting", seen, items))

    def _counted(self, task: str, results: Iterable[Seen], items: Iterable[object]) -> Iterator[Seen]:
        total = len(items) if isinstance(items, Sized) else None
        for done, seen in enumerate(results, start=1):
            if total != 1:
                self._progress(task, done, total)
            yield seen

    def _labelled(self, dataset: Dataset, strictness: float | None) -> tuple[Scorer, Iterator[Labelled]]:
        from .evaluation import label

        scorer, backbone = self._ready()

        def see(items: list[Item]) -> Iterator[Seen]:
            return self._counted(
                "Measuring", backbone.see(items, self._region(scorer), scorer.judge(strictness), skip=()), items
            )

        return scorer, label(Draft(self._store, scorer.state), set(scorer.labels), dataset, see)


def _empty(path: Path) -> IlcocError:
    return IlcocError(f"The bank {path} has no classes. Teach one first: edge-ilcoc learn --class NAME PHOTOS")


def _training(state: State, preset: presets.Preset, changes: Mapping[str, float] | None) -> dict[str, float]:
    kept = state.settings.training if state.entries else {}
    return preset.training({**kept, **(changes or {})})


def _refuse_mismatch(state: State, preset: presets.Preset, crop: Crop) -> None:
    if state.entries and state.recipe != preset.recipe:
        raise IlcocError(
            f"This bank was taught with the preset {state.preset.name}, and its photos are gone, so it cannot change"
            f" to {preset.name}. Leave out --preset, or start another bank with --bank."
        )
    if state.entries and state.settings.crop != crop:
        raise IlcocError(
            "This bank's classes were taught with another crop. Leave out --crop, or, if the camera has moved,"
            " change it with `edge-ilcoc settings --crop`."
        )
