"""Optimizers and learning-rate schedules."""

from typing import TYPE_CHECKING

from ..missing import refuse_with_advice
from . import lr_scheduler
from .adam import Adam, AdamW
from .optimizer import Optimizer
from .sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]

if not TYPE_CHECKING:
    __getattr__ = refuse_with_advice(__name__)
