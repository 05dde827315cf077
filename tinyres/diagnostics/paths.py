"""Which way the gradient travels through a residual network.

Each block multiplies the gradient by I + ∂F/∂x. Multiplied out, L blocks are a sum of 2ᴸ paths.
Each takes the skip at some blocks and the branch at the others. Backward is linear in the
gradient, so the parts can be carried back separately, and they must add up to the whole.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from .. import nn
from ..core import Tensor, check_sizes, no_grad, ones_like
from ..ops.losses import cross_entropy
from .display import Shown, Table, some
from .measure import measuring
from .running import Loss
from .steps import Step, rms

Parts = dict[int, Tensor]  # a gradient, kept apart by how many branches it has gone through


@dataclass(frozen=True, repr=False)
class GradientPaths(Shown):
    """Sizes are RMS. The lists by block run from the input to the output."""

    skip_rms: list[float]  # what reaches each block's input through its skip
    branch_rms: list[float]  # and through its branch
    whole_rms: list[float]
    rms_by_length: list[float]  # at the first block's input, from paths through 0, 1, 2, … branches

    def table(self) -> Table:
        sizes = zip(self.skip_rms, self.branch_rms, self.whole_rms, strict=True)
        rows = some([[number, *row] for number, row in enumerate(sizes, 1)])
        length = self.rms_by_length.index(max(self.rms_by_length))
        caption = "The gradient's size at each block's input. The largest part of it reaches the "
        caption += f"first block by paths that take the branch in {length} of the blocks."
        return ["block", "through the skip", "through the branch", "whole"], rows, caption, ""


def gradient_paths(
    model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy, *, longest: int = 64
) -> GradientPaths:
    """Split the gradient at every block, whether an nn.Residual or a plain `x + f(x)`.

    Each length of path costs a backward pass, so those through `longest` branches or more are
    carried as one. That keeps the time linear in the depth.
    """
    check_sizes(longest=longest)
    with measuring(model, x, y, loss) as run:
        steps, end = run.steps + run.loss_steps, run.made_by.get(run.loss)
        blocks = [block for block in run.blocks if run.gradient(block.output) is not None]
        if not blocks or end is None:
            raise ValueError("the model has no residual sum, so there is only one path")

        skips, branches = [], []
        for block in blocks:
            inside = steps[block.fork.index : block.index + 1]
            parts = _carry(run.gradient_or_zeros(block.output), inside, {block}, longest=1)
            skips.append(_size(parts, 0))
            branches.append(_size(parts, 1))
        wholes = [run.gradient_rms(block.fork.output) for block in blocks]

        first = min(block.fork.index for block in blocks)
        parts = _carry(ones_like(run.loss), steps[first : end.index + 1], set(steps), longest)
        by_length = [_size(parts, n) for n in range(max(parts, default=0) + 1)]
        return GradientPaths(skips, branches, wholes, by_length)


@no_grad()
def _carry(grad: Tensor, steps: list[Step], counted: set[Step], longest: int) -> Parts:
    """The backward walk from the last step to the first, counting the branches of some blocks."""
    on_the_way = {step.output._node for step in steps}
    grads: dict[Any, Parts] = defaultdict(dict, {steps[-1].output._node: {0: grad}})
    for step in reversed(steps[1:]):
        node: Any = step.output._node  # or None, at which no gradient waits
        branch = step.branch.output._node if step.fork and step in counted else None
        for length, part in grads.pop(node, {}).items():
            for parent, rule in (edge for edge in node.edges() if edge[0] in on_the_way):
                longer = min(length + (parent is branch), longest)
                share, parts = node.pull_back(parent, rule, part), grads[parent]
                if share is not None:
                    parts[longer] = parts[longer] + share if longer in parts else share
    return grads[steps[0].output._node]


def _size(parts: Parts, length: int) -> float:
    return rms(parts[length]) if length in parts else 0.0
