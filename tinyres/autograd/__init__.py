"""Gradients as return values, checks for them, and `record`, which defines an op of your own."""

from ..core.tensor import record
from . import functional
from .checks import gradcheck, gradgradcheck
from .gradients import grad

__all__ = ["functional", "grad", "gradcheck", "gradgradcheck", "record"]
