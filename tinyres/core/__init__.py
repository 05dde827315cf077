"""The engine. Read graph.py first; tensor.py is the table of contents for the rest.

An op is written with the names below. This `Tensor` is only for annotations: see hints.py.
"""

# ruff: noqa: F401
from .axes import Dims, Shape
from .backend import Array, check_same_device
from .facts import op
from .graph import Rule, Tensor, record
from .modes import is_grad_enabled
