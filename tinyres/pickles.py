"""Where a pickle of an earlier release finds its classes and functions.

A pickle names each by the file that defined it. Whoever moves one lists the former file here.
"""

import functools
import sys
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

# Files that have lost a name, or are gone.
_FORMER_HOMES = """
    functions ops.combine ops.losses ops.pool ops.special core.graph core.layout core.memory
    ops.conversions ops.shapes ops.writes nn.containers nn.stateless compat compat.functional
    compat.layers
    compat.cycles compat.distributions compat.einsum compat.function compat.functions
    compat.methods compat.methods_index compat.methods_math compat.methods_shape compat.optimizers
    compat.samplers compat.schedules compat.weights
    compat.functional.activations compat.functional.attention compat.functional.conv
    compat.functional.embedding compat.functional.in_place compat.functional.losses
    compat.functional.norms compat.functional.padding compat.functional.pooling
    compat.functional.resize compat.functional.sequences
    compat.layers.containers compat.layers.padding compat.layers.recurrent compat.layers.stateless
    compat.layers.transformer compat.layers.weighted
"""
# Where to look instead, in this order. "." is the package itself.
_PLACES = """
    .nn .nn.functional . .nn.extra.weights .nn.utils.rnn .autograd .distributions .optim
    .optim.lr_scheduler .utils.data .ops.extra.indexing .ops.extra.interface .ops.extra.maths
    .ops.extra.shapes .core.memory.layout .Tensor
"""


def _find(home: str, name: str) -> Any:
    if not name.startswith("__"):
        for place in _PLACES.split():
            if callable(found := vars(resolve_name(f"tinyres{place}".rstrip("."))).get(name)):
                return found
    raise AttributeError(f"module {home!r} has no attribute {name!r}")


def forward_former_homes() -> None:
    """Python calls a module's `__getattr__` for a name that it cannot find."""
    for home in (f"tinyres.{each}" for each in _FORMER_HOMES.split()):
        module = sys.modules.setdefault(home, ModuleType(home))
        vars(module)["__getattr__"] = functools.partial(_find, home)
