"""Saving the frames that the model was unsure of, to teach from later."""

from __future__ import annotations

import logging
import os
import re
import time
from collections import deque
from pathlib import Path

from .. import disk
from ..errors import IlcocError
from ..state import Crop
from .frames import Glance, stirred
from .readings import Reading

MOST_UNSURE = 100
SURE = 0.7  # confidence
GAP = 1.0  # seconds between two saved frames, so that one passer-by cannot fill the folder

log = logging.getLogger(__name__)


class Unsure:
    """A folder of at most `most` frames, those of earlier runs included. When it is full nothing is replaced."""

    def __init__(self, folder: str | os.PathLike[str], most: int = MOST_UNSURE) -> None:
        if most < 1:
            raise IlcocError(f"Cannot save at most {most} unsure frames. Give 1 or more.")
        self._folder, self._most = Path(folder), most
        self._saved: deque[Glance] = deque(maxlen=MOST_UNSURE)
        self._due = 0.0
        self._failing = False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise IlcocError(f"Cannot make the folder {folder}: {error.strerror}. Choose another.") from error

    def offer(self, reading: Reading, crop: Crop) -> None:
        frame, prediction = reading.frame, reading.prediction
        if not (frame and prediction) or (prediction.label is not None and prediction.confidence >= SURE):
            return
        if time.monotonic() < self._due:
            return
        scene = frame.glance(crop)
        if not all(stirred(scene, saved) for saved in self._saved):
            return
        self._due = time.monotonic() + GAP
        try:
            if len(list(self._folder.glob("unsure-*.jpg"))) >= self._most:
                raise IlcocError(f"{self._folder} has its {self._most} frames. Move them away to make room.")
            # The whole frame, since `learn` will crop it.
            with disk.output(self._folder / f"unsure-{re.sub('[^0-9T]', '', reading.time[:23])}.jpg") as file:
                frame.image().save(file, "JPEG", quality=92)
        except IlcocError as error:  # recognition matters more
            if not self._failing:
                log.warning("Unsure frames are not being saved. %s", error)
            self._failing = True
        else:
            self._saved.append(scene)
            self._failing = False
