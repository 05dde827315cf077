"""Optimizers and learning-rate schedules."""

from . import lr_scheduler
from .adam import Adam, AdamW
from .extra.optimizers import Adadelta, Adagrad, Adamax, RMSprop
from .optimizer import Optimizer
from .sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
__all__ += ["Adadelta", "Adagrad", "Adamax", "RMSprop"]
