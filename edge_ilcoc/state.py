"""One state of a bank: its classes, backbone and settings. Pure data, checked on the way in."""

from __future__ import annotations

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

from . import presets
from .calibration.decision import DEFAULT_STRICTNESS
from .errors import IlcocError

Crop: TypeAlias = tuple[float, float, float, float]
"""Left, top, width and height, as shares of the upright photo."""

WHOLE: Crop = (0.0, 0.0, 1.0, 1.0)
DIGEST = re.compile(r"[0-9a-f]{64}")
LONGEST_NAME = 255


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def as_crop(value: str | Iterable[float]) -> Crop:
    try:
        left, top, width, height = map(float, value.split(",") if isinstance(value, str) else value)
        if left >= 0 and top >= 0 and width >= 0.01 and height >= 0.01 and max(left + width, top + height) < 1.000001:
            return left, top, width, height
    except (TypeError, ValueError):
        pass
    raise IlcocError(
        f"{value!r} is not a crop. Give left,top,width,height as shares of the photo, such as 0.25,0.25,0.5,0.5."
    )


def as_strictness(value: float) -> float:
    if not 0 <= value <= 0.5:
        raise IlcocError(f"Strictness {value} is out of range. Give a share from 0 to 0.5, such as 0.05 for 5%.")
    return float(value)


def as_name(name: str) -> str:
    if not isinstance(name, str) or not name.strip() or len(name) > LONGEST_NAME:
        raise IlcocError(f"A class name is text of 1 to {LONGEST_NAME} characters, not only spaces. Choose another.")
    if not name.isprintable() and any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise IlcocError(f"The name {name!a} has control characters or is not valid Unicode. Choose another.")
    return name


def same_key(name: str) -> str:
    """Names with this in common are one class: they differ only in Unicode form."""
    return unicodedata.normalize("NFC", name)


def alike_key(name: str) -> str:
    """Names with this in common are probably meant as one: they differ in case, width or spacing."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return "".join(letter for letter in folded if unicodedata.category(letter) not in ("Zs", "Cf"))


@dataclass(frozen=True)
class Entry:
    """A class, as the index lists it."""

    name: str
    photos: int
    negatives: int
    head: str  # the SHA-256 of its head file, which is also that file's name
    size: int  # bytes
    lineage: str  # ids, joined by spaces, that follow a class through renaming, reteaching and merging

    def __post_init__(self) -> None:
        as_name(self.name)
        counted = 0 < self.photos < 1 << 40 and min(self.negatives, self.size) >= 0
        if not (DIGEST.fullmatch(self.head) and self.lineage.split() and counted):
            raise ValueError(f"the entry of {self.name!r} is malformed")

    @property
    def origins(self) -> frozenset[str]:
        return frozenset(self.lineage.split())


@dataclass(frozen=True)
class Calibration:
    """What `calibrate` measured, as changes to the built-in rule."""

    sharpness: float  # a factor on κ
    slack: float  # added to the slack
    heads: str  # State.heads_id at the time

    def __post_init__(self) -> None:
        if not (0 < self.sharpness < 100 and abs(self.slack) < 100):
            raise ValueError("the calibration is out of range")


@dataclass(frozen=True)
class Settings:
    strictness: float = DEFAULT_STRICTNESS
    crop: Crop = WHOLE
    calibration: Calibration | None = None
    training: Mapping[str, float] = field(default_factory=dict)  # of gradient descent, where not the preset's

    @classmethod
    def parse(cls, fields: Mapping[str, Any]) -> Settings:
        training = dict(fields["training"])
        if not all(map(math.isfinite, training.values())):
            raise ValueError("a training setting is not a number")
        calibration = Calibration(**fields["calibration"]) if fields["calibration"] is not None else None
        return cls(as_strictness(fields["strictness"]), as_crop(fields["crop"]), calibration, training)


@dataclass(frozen=True)
class State:
    entries: tuple[Entry, ...] = ()  # in the order of teaching
    recipe: str | None = None
    backbone: str | None = None  # the SHA-256 of its file
    settings: Settings = field(default_factory=Settings)
    # Its place in the history, which is no part of its id:
    number: int = 0
    parent: int | None = None  # the state that `undo` goes back to
    action: str = "create"
    time: str = ""

    @classmethod
    def parse(cls, entries: Iterable[Mapping[str, Any]], fields: Mapping[str, Any]) -> State:
        """The reverse of `header`. It raises on anything malformed."""
        state = cls(
            tuple(Entry(**entry) for entry in entries), **{**fields, "settings": Settings.parse(fields["settings"])}
        )
        filed = isinstance(state.recipe, str) and DIGEST.fullmatch(state.backbone or "")
        bare = (state.entries, state.recipe, state.backbone) == ((), None, None)
        earlier = state.parent is None or 0 <= state.parent < state.number
        texts = isinstance(state.action, str) and isinstance(state.time, str) and isinstance(state.number, int)
        if not ((filed or bare) and earlier and texts and len(state._by_name) == len(state.entries)):
            raise ValueError("its fields do not fit together")
        return state

    def header(self) -> dict[str, Any]:
        """All but the entries, ready for JSON."""
        fields = asdict(replace(self, entries=()))
        del fields["entries"]
        return fields

    def as_dict(self) -> dict[str, Any]:
        """What `classes --json` prints."""
        classes = [
            {"name": e.name, "photos": e.photos, "negatives": e.negatives, "bytes": e.size} for e in self.entries
        ]
        about = {"state": self.id, "preset": self.preset.name if self.recipe else None, **asdict(self.settings)}
        return {**about, "calibration_outdated": self.calibration_outdated, "classes": classes}

    @property
    def id(self) -> str:
        """The same for two banks exactly when they hold the same classes, embedding and settings."""
        content = [[(entry.name, entry.head) for entry in self.entries], self.recipe, asdict(self.settings)]
        return digest(json.dumps(content, sort_keys=True).encode())[:12]

    @property
    def heads_id(self) -> str:
        return digest("".join(sorted(entry.head for entry in self.entries)).encode())[:12]

    @property
    def calibration_outdated(self) -> bool:
        return self.settings.calibration is not None and self.settings.calibration.heads != self.heads_id

    @property
    def preset(self) -> presets.Preset:
        return presets.of_recipe(self.recipe)

    @cached_property
    def _by_name(self) -> dict[str, Entry]:
        return {same_key(entry.name): entry for entry in self.entries}

    @cached_property
    def _by_likeness(self) -> dict[str, Entry]:
        return {alike_key(entry.name): entry for entry in self.entries}

    def find(self, name: str) -> Entry | None:
        return self._by_name.get(same_key(name))

    def entry(self, name: str) -> Entry:
        if found := self.find(name):
            return found
        from difflib import get_close_matches

        close = get_close_matches(alike_key(name), self._by_likeness, n=1)
        hint = f"Did you mean {self._by_likeness[close[0]].name!r}?" if close else "`edge-ilcoc classes` lists them."
        raise IlcocError(f"There is no class {name!r}. {hint}")

    def twin(self, name: str) -> Entry | None:
        """The class that `name` is probably a slip for."""
        return None if self.find(name) else self._by_likeness.get(alike_key(name))

    def refuse_twin(self, name: str) -> None:
        """A slip in case or spacing must not make a second class."""
        if twin := self.twin(name):
            raise IlcocError(
                f"{name!r} differs from the class {twin.name!r} only in case or spacing. Use {twin.name!r} for that"
                " class. To have both, use another name first, and then `edge-ilcoc rename`."
            )

    def having(self, *entries: Entry) -> State:
        """With each entry in the place of its namesake, or else at the end."""
        merged = self._by_name | {same_key(entry.name): entry for entry in entries}
        return replace(self, entries=tuple(merged.values()))

    def without(self, *entries: Entry) -> State:
        gone = set(entries)
        return replace(self, entries=tuple(entry for entry in self.entries if entry not in gone))

    def setting(self, **changes: Any) -> State:
        return replace(self, settings=replace(self.settings, **changes))
