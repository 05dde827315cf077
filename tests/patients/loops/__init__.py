"""Whole training loops, sick and cured, sorted by their fault."""

from . import networks, non_finite, rates, sound, untrained, updates
from .kit import SICK, SOUND, codes

__all__ = [
    "SICK",
    "SOUND",
    "codes",
    "networks",
    "non_finite",
    "rates",
    "sound",
    "untrained",
    "updates",
]
