"""The doctor: why a network will not train, and what to change.

diagnosis.py   the table of all checks, causes first, and `diagnose`, which goes through it
case.py        a model with its batch, loss and optimizer
exam.py        what the checks share: one recorded pass, and the verdicts of `flow` on it
trials.py      trains copies of the weights
report.py      what comes back

The checks, by what they ask:
finite.py      where does the first inf or NaN come from? It reads tape.py
wiring.py      does each output depend on what it should?
parameters.py  is every weight used, and trained?
loss.py        do the output, the loss and the targets suit each other?
sizes.py       do the signal and its gradient get through the depth? weights.py finds the cure
training.py    does a copy of it learn? If not, what change makes it?
"""

from .case import Case
from .diagnosis import CHECKS, Check, diagnose, examine
from .report import Finding, Progress, Report

__all__ = ["CHECKS", "Case", "Check", "Finding", "Progress", "Report", "diagnose", "examine"]
