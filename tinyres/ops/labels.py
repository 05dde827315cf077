"""one_hot is in losses.py."""

from .losses import one_hot  # noqa: F401
