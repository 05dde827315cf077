"""The doctor: why a network will not train, and what to change.

recording.py    runs the model once and keeps every op, with its value and its gradient
forward.py      checks for what spoils the forward signal: the data, the weights, the units
backward.py     checks for what spoils the way back: the branches, the skips, the trend
finite.py       finds where the first inf or NaN comes from
trial.py        judges the learning rate by a few steps on copies of the weights
diagnosis.py    `diagnose`, which puts causes before their consequences
"""

from .diagnosis import diagnose
from .report import Finding, Report

__all__ = ["Finding", "Report", "diagnose"]
