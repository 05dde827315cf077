"""`Step`: one op that a model ran, and its place among the others.

What is a skip, and which way does the main path run? Only the ops decide, never the modules.

A *block* is a sum or a concatenation whose two sides parted at one step, the *fork*. One side, the
*branch*, went through weight layers. The other, the *skip*, went through none, or through one
projection where the branch took several. So l(x) + r(x) is no block, and neither is x + x³.

The *main path* follows the skip through a block, and the signal through a product with a gate.
Elsewhere it takes the longest way. From the output back to the input, it is the *trunk*.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, product, takewhile
from typing import Any
from weakref import ref

import numpy as np

from ..core import Op, Tensor, backend

JOINS = ("add", "sub", "cat")
LONGEST_PROJECTED_BRANCH = 4  # weight layers. A longer one merely reads the same input again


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

    # The wiring: see `connect`.
    reads_input: bool = False  # or else it comes from weights alone, as a table of positions
    depth: int = 0  # the weight layers on its longest path from the input
    origin: int = 0  # the index of the weight layer or the join of signals that it is a function of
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
        return takewhile(lambda step: step.index > self.fork.index, side.lineage())


def host(x: Tensor) -> np.ndarray:
    """Its numbers as NumPy's array. Unless it is on a GPU, that is no copy."""
    return backend.move(x.array, "cpu")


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


# The wiring


def connect(step: Step) -> None:
    """Fill in the wiring of a step whose parents have theirs."""
    sides = list(dict.fromkeys(step.parents))
    deepest = max(sides, key=lambda side: side.depth, default=step)  # it may read weights alone
    step.reads_input = step.op == "input" or any(side.reads_input for side in sides)
    step.layer = deepest.layer
    step.depth = deepest.depth + (step.reads_input and step.weight is not None)
    origins = {side.origin for side in sides}
    step.origin = origins.pop() if len(origins) == 1 and step.weight is None else step.index
    for side in sides:
        side.reader_refs.append(ref(step))
    carriers = [side for side in sides if side.output.is_floating_point()] or sides
    if len(carriers) > 1 and step.op in ("mul", "matmul"):
        carriers = _without_gate(step, *carriers)
    step.source = max(carriers, key=lambda side: side.depth, default=None)
    if len(carriers) > 1 and step.op in JOINS:
        _find_skip(step, carriers)


def _without_gate(product: Step, a: Step, b: Step) -> list[Step]:
    """A gate is squashed into a small range, or has one value for many of the signal's."""

    def gate_likeness(side: Step) -> tuple[bool, ...]:
        ranges = {step.op.range for step in _since_join(side) if step.op.kind != "step"}
        is_shared = product.op == "mul" and side.output.numel() < product.output.numel()
        return (0, 1) in ranges, is_shared, (-1, 1) in ranges

    if gate_likeness(a) == gate_likeness(b):
        return [a, b]
    signal, gate = sorted((a, b), key=gate_likeness)
    shared = {signal, *signal.since_layer()}  # x·σ(x) makes its gate from the signal itself
    for step in (gate, *_since_join(gate)):
        step.is_gate = step.is_gate or step not in shared
    return [signal]


def _since_join(last: Step) -> Iterator[Step]:
    """This step and those before it, as long as each has one parent and no weight."""
    return takewhile(lambda step: len(step.parents) == 1 and step.weight is None, last.lineage())


def _find_skip(join: Step, sides: list[Step]) -> None:
    """A skip with no layer on it goes before one with a projection, and a shallow one first."""
    shallowest, *_, deepest = sorted(sides, key=lambda side: side.depth)
    finders = [_fork_of_identity] if join.op == "cat" else [_fork_of_identity, _fork_of_projection]
    for find_fork, (skip, branch) in product(finders, permutations((shallowest, deepest))):
        is_whole = join.op == "cat" or skip.output.shape == join.output.shape
        if is_whole and (fork := find_fork(skip, branch)):
            _make_block(join, skip, branch, fork)
            return


def _fork_of_identity(skip: Step, branch: Step) -> Step | None:
    """The latest step that the skip comes from with no layer, and the branch with at least one."""
    # Both sides are walked back in step, so the cost is the block's length, not the network's.
    waiting, seen = [(-branch.index, branch)], {branch}
    for fork in _carried_whole(skip):
        while waiting and waiting[0][1].index > fork.index:
            for parent in set(heapq.heappop(waiting)[1].parents) - seen:
                seen.add(parent)
                heapq.heappush(waiting, (-parent.index, parent))
        if fork in seen:
            return fork if branch.depth > fork.depth and not fork.is_gate else None
    return None


def _fork_of_projection(skip: Step, branch: Step) -> Step | None:
    """The latest step that the skip comes from with one layer, and the branch with a few."""
    *_, projection = skip, *_carried_whole(skip, past_blocks=False)
    if projection.weight is None or projection.source is None:
        return None
    candidates, layers = set(_carried_whole(projection.source, past_blocks=False)), 0
    for step in branch.lineage():
        if step in candidates:
            return step if layers > 1 else None
        layers += step.weight is not None
        if layers > LONGEST_PROJECTED_BRANCH:
            break
    return None


def _carried_whole(last: Step, past_blocks: bool = True) -> Iterator[Step]:
    """Back along the main path, to a weight layer. A mask, or one token of many, is no skip."""
    for step in last.lineage():
        if not step.output.is_floating_point():
            return
        yield step
        is_end = step.weight is not None or (step.fork and not past_blocks)
        if is_end or (step.op == "index" and _picks_one(step)):
            return


def _picks_one(index: Step) -> bool:
    """Whether it has one axis fewer than it read, of those that are longer than 1."""
    before, after = (sum(size > 1 for size in each.output.shape) for each in (index.source, index))
    return after == before - 1


def _make_block(join: Step, skip: Step, branch: Step, fork: Step) -> None:
    join.source, join.branch, join.fork = skip, branch, fork
    for step in join.back_to_fork(skip):
        reads_gate = any(side.is_gate and side.depth > fork.depth for side in step.parents)
        if step.op == "mul" and reads_gate:
            join.is_gated = True
        elif join.is_gated:  # n + z·(h - n) is one gated block, not two
            step.branch = step.fork = None


def meeting_points(steps: list[Step]) -> dict[Step, Step]:
    """For each step, the first one after it through which all its paths to the last step go.

    That is its reader if it has only one, and the block's sum if it is a fork. A step that does
    not lead to the last one is left out. The others are listed after their meeting points.
    """
    meeting = {steps[-1]: steps[-1]}
    for reader in reversed(steps):
        for parent in reader.parents if reader in meeting else ():
            point, other = meeting.get(parent, reader), reader
            while point is not other:  # whichever is behind moves on
                behind, other = (point, other) if point.index < other.index else (other, point)
                point = meeting[behind]
            meeting[parent] = point
    return meeting
