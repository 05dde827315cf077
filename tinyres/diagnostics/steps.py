"""`Step`: one op that a model ran, and its place among the others."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from weakref import ref

import numpy as np

from ..core import Op, Tensor
from ..core.backend import move


@dataclass(eq=False, repr=False)
class Step:
    """Its parents made those of its inputs that carry a signal; parameters and constants do not."""

    op: Op
    output: Tensor
    inputs: list[Tensor] = field(default_factory=list)
    settings: dict[str, Any] = field(default_factory=dict)
    parents: list["Step"] = field(default_factory=list)
    reader_refs: list["ref[Step]"] = field(default_factory=list)  # weak, or it would be a cycle
    index: int = 0  # when it ran

    # Labels, for people. Nothing is decided by them.
    module: str = "input"  # where it ran
    layer: str = "input"  # the latest weight layer on its way

    # In a weight layer.
    weight: Tensor | None = None  # with one row for each unit
    parameter: str | None = None  # the name of the parameter that it comes from

    # The wiring: see wiring.py.
    depth: int = 0  # the weight layers on its longest path from the input
    source: Any = None  # the Step before it on the main path. In a block, that is the skip
    branch: Any = None  # in a block: the Step that ends the side which the skip goes around
    fork: Any = None  # in a block: the Step where the two parted
    is_gated: bool = False  # in a block: its skip is multiplied by a gate, as in a GRU
    is_gate: bool = False  # it only says how much of another signal gets through

    @property
    def readers(self) -> list["Step"]:
        """The steps whose parent it is, for as long as their Recording is kept."""
        return [reader for each in self.reader_refs if (reader := each())]

    @cached_property
    def size(self) -> float:
        return rms(self.output)

    def lineage(self) -> Iterator["Step"]:
        """This step and those before it on the main path, around every branch."""
        step = self
        while step is not None:
            yield step
            step = step.source

    def since_layer(self) -> Iterator["Step"]:
        """The steps before this one, back to the latest weight layer or block."""
        for step in self.source.lineage() if self.source else ():
            yield step
            if step.weight is not None or step.fork:
                return

    def back_to_fork(self, side: "Step") -> Iterator["Step"]:
        """The steps of a block's `branch`, or of its skip, which is `source`. The last is first."""
        for step in side.lineage():
            if step.index <= self.fork.index:
                return
            yield step


def host(x: Tensor) -> np.ndarray:
    """Its numbers as NumPy's array. Unless it is on a GPU, that is no copy."""
    return move(x.array, "cpu")


def rms(x: Tensor) -> float:
    """In float64 where need be: the square of 1e-30 or of 1e30 does not fit in float32."""
    flat = x.array.ravel("K")
    is_short = x.dtype == "float32" and flat.size < 2**20  # a longer sum would lose digits
    if is_short and 1e-20 < (total := float(x.xp.vdot(flat, flat))) < 1e30:
        return math.sqrt(total / flat.size)
    values, scale = flat.astype("float64"), 1.0
    if x.dtype == "float64" and x.numel() and 0 < (largest := float(abs(values).max())) < math.inf:
        values, scale = values / largest, largest  # their squares may not fit there either
    return scale * float(x.xp.linalg.norm(values)) / math.sqrt(x.numel() or 1)
