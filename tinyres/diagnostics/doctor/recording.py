"""One forward and backward pass, kept op by op.

The checks read ops, not module types. So F.relu(x) is nn.ReLU(), and x + f(x) is nn.Residual.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import Any

from ... import nn
from ...core.graph import Node, backpropagate, newest_first
from ...core.tensor import Tensor
from ..measure import Loss, rms
from ..watch import observe_ops

LONGEST_PROJECTED_BRANCH = 4  # weight layers; beyond it a sum is no block, but as in an RNN


@dataclass(eq=False)
class Step:
    """One op. Its parents are the steps that made those of its inputs that depend on the data."""

    op: str
    output: Tensor
    inputs: list[Tensor] = field(default_factory=list)
    parents: list["Step"] = field(default_factory=list)  # the one behind most layers comes first
    module: str = "input"  # where it ran
    layer: str = "input"  # the latest weight layer that it depends on
    depth: int = 0  # the weight layers on its longest path from the input
    weight: Tensor | None = None  # in a weight layer: one row for each unit
    fork: "Step | None" = None  # in a residual sum: where its branch and its skip parted
    is_gate: bool = False  # it multiplies another signal, as in GELU or an LSTM

    @cached_property
    def size(self) -> float:
        return rms(self.output)

    def lineage(self, over_skips: bool = False) -> Iterator["Step"]:
        """This step and those before it, back to the input: through branches, or around them."""
        step = self
        while True:
            yield step
            if not step.parents:
                return
            step = step.source if over_skips else step.parents[0]

    @property
    def source(self) -> "Step":
        """The step before it on the trunk. For a residual sum, that is its skip."""
        return self.parents[1 if self.fork else 0]

    def since_layer(self) -> Iterator["Step"]:
        """The steps before this one, back to the latest weight layer or residual sum."""
        for step in self.parents[0].lineage() if self.parents else ():
            yield step
            if step.weight is not None or step.fork:
                return

    def back_to_fork(self, side: int) -> Iterator["Step"]:
        """The steps of a residual sum's branch (side 0) or skip (side 1), last first."""
        for step in self.parents[side].lineage(over_skips=True):
            if step is self.fork:
                return
            yield step


class Recording:
    """loss(model(x), y), forward and backward. Call it inside `untouched`."""

    def __init__(self, model: nn.Module, x: Tensor, y: Any, loss: Loss, frozen: set[str]) -> None:
        # Tensors are known by their arrays, so that x.detach() is still known as x.
        self.made_by: dict[int, Step] = {}
        self.steps = [Step("input", x)]  # those that depend on the data, in the order they ran
        self._signals = {id(x.array): self.steps[0]}
        self._owners = {id(p.array): _owner(name) for name, p in model.named_parameters()}
        self._running = ["loss"]
        with self._following(model), observe_ops(self._note):
            output = model(x)
            in_model = len(self.steps)
            self.loss = loss(output, y)
        del self.steps[in_model:]

        if not isinstance(self.loss, Tensor) or self.loss.numel() != 1:
            raise ValueError("the loss function must return a Tensor that holds one number")
        self.layers = [step for step in self.steps if step.weight is not None]
        if not self.layers:
            raise ValueError("the model ran no layer with a weight matrix, so nothing was examined")
        self.frozen = {_owner(name) for name in frozen}
        self.nodes = newest_first([self.loss._tracked_node()])
        self.grads = backpropagate([self.loss._seed(None)], self.nodes, retain_graph=True)

        used = [step for step in self.steps if step.output._node in self.grads]
        last = max(reversed(used or self.layers), key=lambda step: step.depth)
        self.depth = last.depth
        # The shortest way from the input to the output, around every branch.
        self.trunk = list(last.lineage(over_skips=True))[::-1]
        self.sums = [step for step in self.trunk if step.fork]

    def gradient(self, tensor: Tensor) -> Tensor | None:
        """∂loss/∂tensor, or None if no gradient gets there."""
        node: Node | None = tensor._node
        return None if node is None else self.grads.get(node)

    def gradient_norm(self, tensor: Tensor) -> float:
        grad = self.gradient(tensor)
        return 0.0 if grad is None else norm(grad)

    def is_parameter(self, tensor: Tensor) -> bool:
        """Whether it is a parameter, or is computed from parameters without the data."""
        return id(tensor.array) in self._owners

    @contextmanager
    def _following(self, model: nn.Module) -> Iterator[None]:
        """Keep the names of the modules that are running, innermost last."""
        names = {module: name or type(module).__name__ for name, module in model.named_modules()}

        def leave(*_: Any) -> None:
            self._running.pop()

        with ExitStack() as hooks:
            for module in names:
                enter = module.register_forward_pre_hook(
                    lambda m, _: self._running.append(names[m])
                )
                hooks.enter_context(enter)
                hooks.enter_context(module.register_forward_hook(leave))
            yield

    def _note(self, op: str, output: Tensor, inputs: list[Tensor]) -> None:
        if any(x.array is output.array for x in inputs):  # it did nothing, like a sum over no axis
            return
        parents = [self._signals[id(x.array)] for x in inputs if id(x.array) in self._signals]
        parents.sort(key=lambda parent: -parent.depth)
        step = Step(op, output, inputs, parents, self._running[-1])
        self.made_by[id(output.array)] = step
        owners = [self._owners[id(x.array)] for x in inputs if self.is_parameter(x)]
        step.weight = self._weight_of(step)
        if not parents and step.weight is None:
            if owners:
                self._owners[id(output.array)] = owners[0]
            return

        if parents:
            step.layer, step.depth = parents[0].layer, parents[0].depth
        if step.weight is not None:
            step.layer, step.depth = owners[0] or step.module, step.depth + 1
        elif op == "add" and len(parents) == 2:
            step.fork = _fork(*parents)
        elif op == "mul" and len(parents) == 2:
            for parent in (parent for parent in parents if parent.weight is None):
                for earlier in (parent, *parent.since_layer()):
                    earlier.is_gate = True
        self.steps.append(step)
        self._signals[id(output.array)] = step

    def _weight_of(self, step: Step) -> Tensor | None:
        """The matrix or kernel that an op applies, if it is a learned one."""
        learned = [x for x in step.inputs[:2] if self.is_parameter(x) and x.ndim > 1]
        if len(learned) != 1:
            return None
        weight = learned[0]
        is_lookup = step.op == "index" and step.output._version is not weight._version
        if is_lookup or (step.op == "matmul" and weight is step.inputs[1]):
            return Tensor._of(weight.array.swapaxes(-1, -2))  # there the units are columns
        return weight if step.op in ("linear", "conv2d", "matmul") else None


def _owner(parameter_name: str) -> str:
    return f".{parameter_name}".removesuffix(".weight")[1:]


def _fork(branch: Step, skip: Step) -> Step | None:
    """A sum is residual if both sides come from one step, the skip through at most one layer."""
    if branch.depth == skip.depth:
        return None
    is_short = branch.depth - skip.depth < LONGEST_PROJECTED_BRANCH
    earliest = skip.depth - 1 if is_short else skip.depth
    branch_side, skip_side = (
        list(takewhile(lambda step: step.depth >= earliest, side.lineage()))
        for side in (branch, skip)
    )
    return next((step for step in skip_side if step in branch_side), None)


def norm(x: Tensor) -> float:
    """‖x‖. Unlike the RMS, a gradient's norm does not change just because the width does."""
    return rms(x) * math.sqrt(x.numel())


def allowance(depth: int) -> float:
    """The factor by which a size may change from end to end of a network of this depth.

    A fault multiplies the size in every layer, so its effect is exponential in the depth. In a
    sound network the change is about linear at worst: the gradient of a BatchNorm ResNet grows as
    depth^1.1. The floor is for shallow networks, which outgrow a poor scale in a few steps.
    """
    return max(100.0, 10.0 * depth)
