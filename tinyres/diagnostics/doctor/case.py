"""What the doctor examines, and the few things that its experiments do to it."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from ... import autograd, nn
from ...core import Array, Tensor, arange, constant, randperm
from ...ops.losses import cross_entropy
from ...optim.optimizer import Optimizer
from .. import running
from ..recording import Recording
from ..running import Loss, first_tensor, loss_of, map_tensors, tensors_in, untouched
from ..steps import rms

FEW = 13  # samples for an experiment. Few networks have another axis of this length
MOST_VALUES = 1e8  # that one pass may hold: with their gradients, about 1 GB
STEP_VALUES = 800  # a recorded op takes the memory, and any op the time, of about this many


class Outcome(NamedTuple):
    output: Array
    loss: float
    slope: Array  # ∂loss/∂output


@dataclass(frozen=True)
class Case:
    """loss(model(x), y), and the optimizer that is to lower it."""

    model: nn.Module
    x: Any
    y: Any
    optimizer: Optimizer | None = None
    loss: Loss = cross_entropy
    batch_size: int | None = None  # that it is really trained with, if that is known

    # What `of` finds out.
    frozen: frozenset[str] = frozenset()  # names of parameters. `untouched` thaws them
    divisible: bool = False  # the first axis counts samples, and any few of them make a batch
    holds_targets: bool = False  # y is among the inputs, and the model returns the loss
    most: int = running.LARGEST_WHOLE  # samples that fit in memory at a time

    @staticmethod
    def of(model: nn.Module, x: Any, y: Any, *more: Any, **named: Any) -> "Case":
        """A case with those first fields. It finds out how the batch is laid out."""
        if not isinstance(model, nn.Module):
            raise TypeError(f"diagnose takes a tinyres nn.Module, not {type(model).__name__}")
        x, y = running.on_device(model, x), running.on_device(model, y)
        if not any(part.ndim and part.numel() for part in tensors_in(x)[:1]):
            raise ValueError("diagnose needs a batch of inputs, and x holds none")
        frozen = frozenset(name for name, p in model.named_parameters() if not p.requires_grad)
        case = replace(Case(model, x, y, *more, **named), frozen=frozen)

        with evaluating(model):
            is_paired = all(part.shape[:1] == (len(case),) for part in tensors_in(y))
            case = replace(case, divisible=is_paired and not _is_time_first(case.inputs[0], y))
            try:
                half, run = case.draw(3).record(), (few := case.draw(6)).record()
            except Exception:  # a graph network, or one with a fixed batch size, needs all samples
                if len(case) > running.LARGEST_WHOLE:
                    raise
                return replace(case, divisible=False)
        is_input = any(part is y for part in tensors_in(x)[1:])
        is_returned = any(part is run.loss for part in tensors_in(run.output))
        # A loop that writes each sample into the batch needs memory by the square of their number.
        power = max(1.0, math.log2(values_in(run) / values_in(half)))
        most = max(FEW, int(len(few) * (MOST_VALUES / values_in(run)) ** (1 / power)))
        return replace(case, holds_targets=is_input and is_returned, most=most)

    @property
    def inputs(self) -> list[Tensor]:
        return [x for x in tensors_in(self.x) if not self._is_target(x)]

    def __len__(self) -> int:
        return len(self.inputs[0])

    def _is_target(self, x: Any) -> bool:
        return self.holds_targets and x is self.y

    def draw(self, count: int) -> "Case":
        """A new case with at most that many samples, at random, if the batch can be divided."""
        count = min(count, self.most)
        if len(self) <= count or not self.divisible:
            return replace(self)
        return self.take(randperm(len(self))[:count])

    def take(self, rows: Tensor) -> "Case":
        def pick(x: Tensor) -> Tensor:
            return x[rows.to(x.device)] if x.shape[:1] == (len(self),) else x  # a mask stays

        return self.with_inputs(pick).with_targets(map_tensors(self.y, pick))

    def rolled(self) -> "Case":
        """Every sample has moved on by one place."""
        return self.take((arange(len(self)) - 1) % len(self))

    def with_inputs(self, change: Callable[[Tensor], Tensor]) -> "Case":
        x = map_tensors(self.x, lambda x: x if self._is_target(x) else change(x))
        return replace(self, x=x)

    def with_targets(self, y: Any) -> "Case":
        return replace(self, x=map_tensors(self.x, lambda x: y if self._is_target(x) else x), y=y)

    def forward(self) -> Any:
        """Of a copy of x, because a model may write to its input."""
        return running.call_model(self.model, self.with_inputs(Tensor.clone).x)

    @cached_property
    def returned(self) -> Any:
        """What the model returns. Every case gets the same dropout masks, so that two compare."""
        with untouched(self.model):
            return self.forward()

    @property
    def output(self) -> Array:
        return first_tensor(self.returned).array

    def is_random(self) -> bool:
        """Whether a second run gives another output, as with dropout."""
        with untouched(self.model):
            first, second = (first_tensor(self.forward()).array for _ in range(2))
        return bool(moved(first, second).any())

    def record(self) -> Recording:
        with untouched(self.model):
            return Recording(self.model, self.x, self.y, self.loss)

    def outcome(self, instead: Array = None) -> Outcome:
        """The loss and its slope at the model's output, or at another put in its place."""
        output, loss = self._judged(instead)
        slope = output.xp.zeros_like(output.array)
        if loss.requires_grad and output.requires_grad:
            slope = autograd.grad(loss, output, retain_graph=True, materialize_grads=True)[0].array
        return Outcome(output.array, loss.item(), slope)

    def loss_at(self, instead: Array = None) -> float:
        return self._judged(instead)[1].item()

    def _judged(self, instead: Array) -> tuple[Tensor, Tensor]:
        own = first_tensor(self.returned)
        if instead is None or type(self.returned) not in (Tensor, tuple, list, dict):
            return own, loss_of(self.loss, self.returned, self.y)
        output = constant(instead.astype(own.dtype))
        output.requires_grad = output.is_floating_point()
        returned = map_tensors(self.returned, lambda part: output if part is own else part)
        try:
            return output, loss_of(self.loss, returned, self.y)
        except (ValueError, RuntimeError):  # a loss may refuse outputs that the model cannot give
            return output, Tensor(math.nan)


def _is_time_first(x: Tensor, y: Any) -> bool:
    """Whether the targets are the next tokens down the first axis, and not along the second."""
    if not isinstance(y, Tensor) or y.shape != x.shape or x.ndim != 2 or x.is_floating_point():
        return False
    return bool((y[:-1] == x[1:]).all()) and not bool((y[:, :-1] == x[:, 1:]).all())


def values_in(run: Recording, copies: bool = True) -> int:
    """How many numbers the pass computed, and perhaps copied. A view takes no memory."""
    outputs = ((step.output.array, step.op.is_rearrangement) for step in run.steps)
    made = (x for x, is_moved in outputs if not is_moved or (copies and x.base is None))
    return sum(x.size for x in made) + STEP_VALUES * len(run.steps)


def norm(x: Tensor | None) -> float:
    """‖x‖. Unlike the RMS, a gradient's norm does not change just because the width does."""
    return 0.0 if x is None else rms(x) * math.sqrt(x.numel())


def moved(before: Array, after: Array, share: float = 1e-5) -> Array:
    """True where a value has changed by more than rounding, or that share of their mean size."""
    before, after = before.astype("float64"), after.astype("float64")
    finite = before[abs(before) < math.inf]
    return abs(after - before) > share * (float(abs(finite).mean()) if finite.size else 0.0)


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """With no dropout, and with BatchNorm taking each sample alone."""
    with untouched(model):
        model.eval()
        yield
