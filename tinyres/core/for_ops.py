"""The names with which Tensor's own ops are written.

They come before the class, so this `Tensor` is only for annotations: see hints.py.
"""

# ruff: noqa: F401
from . import axes, backend, dtypes, memory, random
from .arguments import check_axes, check_choice, check_range, check_sizes, check_split
from .axes import Dims, Shape
from .backend import Array, check_same_device
from .facts import Op, op
from .graph import Rule, Tensor, record
from .modes import is_grad_enabled, no_grad
