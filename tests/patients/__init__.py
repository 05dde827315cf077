"""Networks with one fault each, sorted by that fault, and sound ones that look sick.

Most are modelled on faults that people report in public, and all are model-labelled. `loops` has
whole training loops, for `watch`. benchmarks/doctor.py counts how often the doctor is right.
"""

from . import (
    first_weights,
    gradients,
    inputs,
    leaks,
    outputs,
    rates,
    targets,
    underfitting,
    untrained,
)
from .kit import PATIENTS
from .sound import SOUND

__all__ = [
    "PATIENTS",
    "SOUND",
    "first_weights",
    "gradients",
    "inputs",
    "leaks",
    "outputs",
    "rates",
    "targets",
    "underfitting",
    "untrained",
]
