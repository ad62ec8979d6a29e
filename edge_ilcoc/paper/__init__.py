"""The paper's own heads, a whole Deep SVDD network for each class: the `paper-*` presets. It is a `Kind`.

Only `modules` and `descent` import torch, and only teaching imports those.
"""

from .head import load
from .scoring import fit, stage
from .teaching import merge, teach

KEEPS_ALL = True

__all__ = ["KEEPS_ALL", "fit", "load", "merge", "stage", "teach"]
