"""The schedules' public names. Read them in schedules.py."""

# ruff: noqa: F401, I001 (its imports are the public names, grouped by kind)
from .schedules import CosineAnnealingLR, LambdaLR, LinearLR, LRScheduler, MultiStepLR, StepLR

# PyTorch's rarer schedules
from .extra.schedules import ChainedScheduler, ConstantLR, ExponentialLR, SequentialLR
from .extra.schedules import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR, ReduceLROnPlateau

__all__ = [name for name in dir() if name[0].isupper()]
