"""The engine. Read graph.py first; tensor.py is the table of contents for the rest.

Whatever is built on Tensor imports the names below from here.
"""

# ruff: noqa: F401, I001 (the names are grouped by kind, several to a line)
from .arguments import check_axes, check_choice, check_range, check_sizes, check_split
from .axes import Dims, Shape, check_indices
from .backend import Array
from .creation import arange, as_tensor, empty, from_numpy, full, ones, ones_like, zeros, zeros_like
from .creation import multinomial, rand, randint, randn, randn_like, randperm
from .facts import Op, op
from .graph import Rule, record
from .modes import enable_grad, is_grad_enabled, no_grad
from .random import fork_rng, manual_seed
from .tensor import Tensor, constant
