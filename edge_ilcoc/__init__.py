"""Teach a class from a few photos, on the device, without losing the old ones."""

from .bank import Bank
from .errors import DamageError, DamageWarning, IlcocError, PhotoError
from .predictions import Candidate, Prediction

__version__ = "0.1.0"
__all__ = ["Bank", "Candidate", "DamageError", "DamageWarning", "IlcocError", "PhotoError", "Prediction"]
