"""One loss of a script, and all that was seen of its training. A GAN has several."""

import copy
import gc
import itertools
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from ... import nn
from ...core import Array, Tensor
from ...ops.combine import cat
from ...optim import SGD, Optimizer, lr_scheduler
from ...optim.optimizer import parameters_of
from ..doctor.case import FEW, Case
from ..doctor.trials import LONG_STEPS, Plan, set_rate
from ..running import Loss, call_model, spare_weights, untouched
from .replay import Split

MOST_VALUES = 2e7  # of the batches that are kept: 80 MB
FEWEST = 20  # updates: fewer say nothing about the rate
LATEST = -1  # in place of a count: at the last pass. What the script does later is no training
SCHEDULES = lr_scheduler.LRScheduler, lr_scheduler.ReduceLROnPlateau

Setup = tuple[nn.Module, Any, Any, Optimizer | None, Loss]  # the arguments of `diagnose`


class Obstacle(ValueError):
    """The script's pass cannot be repeated."""


class Objective:
    """Made just before its first backward pass."""

    def __init__(self, split: Split, weights: list[Tensor], keep: Container[int]) -> None:
        self.split, self.weights, self.keep = split, weights, keep
        self.model = split.model()
        self.batches: list[list[Tensor]] = []
        self.losses: list[float] = []  # one for each backward pass
        self.rates: list[float] = []  # one for each update
        self.optimizers: dict[Optimizer, list[dict[str, Any]]] = {}  # with their first settings
        self.schedule = ""
        self.names: dict[Tensor, str] = {p: name for name, p in self.model.named_parameters()}
        self._state = [*self.model.parameters(), *self.model.buffers()]
        self.kept = {0: self._copies()}  # the weights after that many updates
        self._modes = {module: module.training for module in self.model.modules()}

    def _copies(self) -> dict[Tensor, Array]:
        return {p: p.array.copy() for p in self._state}

    def add_update(self, rate: float) -> None:
        self.rates.append(rate)
        if len(self.rates) in self.keep or len(self.rates) + 1 in self.keep:
            self.kept[len(self.rates)] = self._copies()

    def add_pass(self, split: Split, loss: float) -> None:
        """The batches that are like the first are kept, for the doctor to train on."""
        self.losses.append(loss)
        self.kept[LATEST], batch = self._copies(), split.batch()
        first = self.batches[0] if self.batches else batch
        is_alike = [(x.shape, x.dtype) for x in batch] == [(x.shape, x.dtype) for x in first]
        if is_alike and len(self.batches) * sum(x.numel() for x in first) < MOST_VALUES:
            self.batches.append(batch)

    def add_optimizer(self, optimizer: Optimizer) -> None:
        """An optimizer does not know its schedule, so that is looked for among all objects."""
        if not self.optimizers:
            found = (each for each in gc.get_objects() if issubclass(type(each), SCHEDULES))
            own = {type(s).__name__ for s in found if getattr(s, "optimizer", None) is optimizer}
            self.schedule = " and ".join(sorted(own))
        if set(parameters_of(optimizer)) not in [set(parameters_of(o)) for o in self.optimizers]:
            self.optimizers[optimizer] = [dict(group) for group in optimizer.param_groups]

    @property
    def passes_per_update(self) -> int:
        return max(1, round(len(self.losses) / len(self.rates))) if self.rates else 1

    def plan(self, case: Case, is_whole: bool) -> Plan | None:
        """The run, for the doctor to repeat: a long one in brief. A loss below 0 has no shares."""
        if len(self.rates) < FEWEST or any(loss < 0 for loss in self.losses):
            return None

        def batch(number: int) -> Case:
            x, y = self.split.arguments(self.batches[number % len(self.batches)])
            return replace(case, x=x, y=y)

        rates = self.rates[:: -(-len(self.rates) // LONG_STEPS)]
        is_repeatable = len(self.batches) > 0.9 * len(self.losses) and bool(self.optimizers)
        tenths = np.array_split(self.losses, min(10, len(self.losses)))
        curve = [self.losses[0], *(float(tenth.mean()) for tenth in tenths)]
        seen = curve, lambda: self.load(LATEST), is_whole, is_repeatable, self.schedule
        return Plan(rates, batch, self.passes_per_update, *seen)

    def rates_in_words(self) -> str:
        ends = (f"{rate:.3g}" for rate in (self.rates[0], max(self.rates), self.rates[-1]))
        text = "lr=" + " → ".join(rate for rate, _ in itertools.groupby(ends))
        return f"{text} ({self.schedule})" if self.schedule else text

    def is_rival_of(self, other: "Objective") -> bool:
        """Whether both train in earnest, and some weights have a part in both."""
        is_shared = not self.names.keys().isdisjoint(other.names)
        return other is not self and is_shared and len(other.losses) > len(self.losses) / 10

    def loss_on(self, batch: list[Tensor]) -> Tensor:
        x, y = self.split.arguments(batch)
        return self.split.loss(call_model(self.model, x), y)

    def optimizer(self, rate: float) -> Optimizer:
        """A new one like the script's, at that rate. An update written by hand counts as SGD."""
        if len({type(each) for each in self.optimizers}) != 1:
            return SGD(self.weights, rate)
        fresh = copy.copy(next(iter(self.optimizers)))
        groups = [group for groups in self.optimizers.values() for group in groups]
        fresh.state, fresh.param_groups = defaultdict(dict), [dict(group) for group in groups]
        set_rate(fresh, rate, like=[group["lr"] for group in groups])
        return fresh

    @contextmanager
    def at_start(self) -> Iterator[Setup]:
        """Inside, the model is as it was before its first update, with all batches as one."""
        with spare_weights(self._state), ExitStack() as undo:
            self.load(0)
            for module, training in self._modes.items():
                undo.callback(setattr, module, "training", module.training)
                module.training = training
            optimizer = self.optimizer(max(map(abs, self.rates))) if self.rates else None
            yield self.model, *self.split.arguments(self._joined), optimizer, self.split.loss

    def load(self, updates: int) -> None:
        for tensor, array in self.kept.get(updates, {}).items():
            tensor.array = array.copy()

    @cached_property
    def _joined(self) -> list[Tensor]:
        """Or only the first, unless any few samples make a batch: its size may be built in."""
        first, *others = self._first_epoch()
        read = [x for call in self.split.model_calls + self.split.loss_calls for x in call.inputs]
        if any(isinstance(x, Tensor) and not x.is_leaf for x in read):  # the tape lacks its past
            raise Obstacle("the script's loss holds a derivative, which cannot be repeated")
        try:
            with untouched(self.model):
                self.loss_on(first)
        except Exception as error:
            raise Obstacle(f"the script's forward pass cannot be repeated: {error}") from error

        x, y = self.split.arguments([cat([x[:FEW], x[:1]]) for x in first])  # of another size
        if others and Case.of(self.model, x, y, loss=self.split.loss).divisible:
            return [cat(column) for column in zip(first, *others, strict=True)]
        return first

    def _first_epoch(self) -> Iterator[list[Tensor]]:
        """Until the samples come round again. Otherwise none could be held out of a trial."""
        seen: set[tuple[bytes, ...]] = set()
        for batch in self.batches:
            columns = ([row.tobytes() for row in x.cpu().numpy()] for x in batch)
            samples = set(zip(*columns, strict=True))
            if seen and len(samples & seen) > 0.9 * len(samples):
                return
            seen |= samples
            yield batch
