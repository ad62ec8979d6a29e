"""Compact heads on a frozen, shared backbone: the `accurate` and `fast` presets. It is a `Kind`."""

from .scoring import fit, load, stage
from .teaching import merge, teach

KEEPS_ALL = False

__all__ = ["KEEPS_ALL", "fit", "load", "merge", "stage", "teach"]
