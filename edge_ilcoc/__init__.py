"""Teach a class from a few photos, on the device, without losing the old ones."""

from importlib import import_module
from typing import TYPE_CHECKING

from .bank import Bank
from .errors import DamageError, DamageWarning, IlcocError, PhotoError
from .predictions import Candidate, Prediction

__version__ = "0.1.0"
__all__ = [
    "Bank",
    "Candidate",
    "DamageError",
    "DamageWarning",
    "IlcocError",
    "PhotoError",
    "Prediction",
    "Reading",
    "Video",
    "serve",
    "watch",
]

if TYPE_CHECKING:
    from .live.readings import Reading
    from .live.video import Video
    from .live.watching import watch
    from .server.serving import serve
else:  # imported on first use, so that `predict` starts sooner
    _HOMES = {"Reading": "live.readings", "Video": "live.video", "watch": "live.watching", "serve": "server.serving"}

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
