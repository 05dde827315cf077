"""Gradients as return values, checks for them, and `record`, which defines an op of your own."""

from typing import TYPE_CHECKING

from ..missing import refuse_with_advice
from . import functional
from .checks import gradcheck, gradgradcheck
from .custom import record
from .extra.function import Function, backward
from .gradients import grad

__all__ = ["Function", "backward", "functional", "grad", "gradcheck", "gradgradcheck", "record"]

if not TYPE_CHECKING:
    __getattr__ = refuse_with_advice(__name__)
