"""Teach a class from a few photos, on the device, without losing the old ones."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from .bank import Bank as Bank
    from .errors import DamageError as DamageError
    from .errors import DamageWarning as DamageWarning
    from .errors import IlcocError as IlcocError
    from .errors import PhotoError as PhotoError
    from .live.readings import Reading as Reading
    from .live.video import Video as Video
    from .live.watching import watch as watch
    from .predictions import Candidate as Candidate
    from .predictions import Prediction as Prediction
    from .server.serving import serve as serve
else:  # each is imported on first use, so that a program waits only for what it needs
    _HOMES = {
        "Bank": "bank",
        **dict.fromkeys(("DamageError", "DamageWarning", "IlcocError", "PhotoError"), "errors"),
        **dict.fromkeys(("Candidate", "Prediction"), "predictions"),
        "Reading": "live.readings",
        "Video": "live.video",
        "watch": "live.watching",
        "serve": "server.serving",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)

    def __dir__():
        return [*__all__, "__version__"]
