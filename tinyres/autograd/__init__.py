"""Gradients as return values, checks for them, and `record`, which defines an op of your own."""

from ..missing import refuse_with_advice
from . import functional
from .checks import gradcheck, gradgradcheck
from .custom import record
from .extra.function import Function, backward
from .gradients import grad

__all__ = ["Function", "backward", "functional", "grad", "gradcheck", "gradgradcheck", "record"]

refuse_with_advice(globals())
