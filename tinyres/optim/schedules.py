"""Learning-rate schedules. Call `step()` after the optimizer's, once per batch or once per epoch.

All but LambdaLR multiply the current rate, so several can act on one optimizer. That is `_rate`.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..core import check_range
from .optimizer import Optimizer


def per_group(name: str, setting: Any, optimizer: Optimizer) -> list[Any]:
    """One setting stands for each of the optimizer's groups."""
    count = len(optimizer.param_groups)
    listed = list(setting) if isinstance(setting, list | tuple) else [setting] * count
    if len(listed) != count:
        raise ValueError(f"{name} has {len(listed)} entries, and the optimizer {count} groups")
    return listed


class LRScheduler:
    """To resume, load a state_dict, or pass the step that was reached as `last_epoch`."""

    _rate: Callable[[int, float, float], float]  # at step t, from the current and the base rate

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self.optimizer = optimizer
        if last_epoch != -1 and any("initial_lr" not in g for g in optimizer.param_groups):
            raise ValueError("to resume with last_epoch, load the optimizer's state first")
        self.base_lrs = self._initial_rates()
        self.last_epoch: Any = last_epoch  # the steps so far, whether they are epochs or batches
        self._step_count, self._last_lr = 0, self._current_rates()
        self.step()  # in which `_step_count` is 1, also when a run is resumed

    # A file of an earlier release may lack these two.
    _step_count: Any = cached_property(lambda self: self.last_epoch + 1)
    _last_lr: Any = cached_property(lambda self: self._current_rates())

    def _initial_rates(self) -> list[Any]:
        return [g.setdefault("initial_lr", g["lr"]) for g in self.optimizer.param_groups]

    def _current_rates(self) -> list[Any]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=False):
            group["lr"] = float(rate)

    def get_lr(self) -> list[float]:
        """Each group's rate at step `last_epoch`. A schedule of your own defines this."""
        rates = zip(self._current_rates(), self.base_lrs, strict=False)
        return [self._rate(self.last_epoch, current, base) for current, base in rates]

    def step(self) -> None:
        self._step_count += 1
        self.last_epoch += 1
        self._update_rates()
        self._last_lr = self._current_rates()

    def _update_rates(self) -> None:
        # A group that was added later joins in here, or keeps its rate if `get_lr` leaves it out.
        self.base_lrs = [*self.base_lrs, *self._initial_rates()[len(self.base_lrs) :]]
        self._set_rates(self.get_lr())

    def get_last_lr(self) -> list[float]:
        """The rates as this schedule last left them."""
        return self._last_lr

    def state_dict(self) -> dict[str, Any]:
        """Its position and settings. The current rate is the optimizer's to save."""
        return {k: v for k, v in vars(self).items() if k != "optimizer" and not callable(v)}

    def _fits(self, state_dict: Mapping[str, Any]) -> bool:
        return state_dict.keys() ^ self.state_dict().keys() <= {"_step_count", "_last_lr"}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if not self._fits(state_dict):
            raise ValueError(f"the saved schedule is not a {type(self).__name__} like this one")
        vars(self).pop("_step_count", None)
        vars(self).pop("_last_lr", None)
        vars(self).update(state_dict)


@dataclass(eq=False, repr=False)
class Declared(LRScheduler):
    """A schedule whose settings are its fields. The last of them is `last_epoch`."""

    optimizer: Optimizer

    def __post_init__(self) -> None:
        for name in ("step_size", "T_max", "T_0", "T_mult"):
            check_range(name, getattr(self, name, 1), 1)
        LRScheduler.__init__(self, self.optimizer, self.last_epoch)


class LambdaLR(LRScheduler):
    """lr = base·lr_lambda(t), with one function for all groups or a list of one for each."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Any, last_epoch: int = -1) -> None:
        self.lr_lambda, self.lr_lambdas = lr_lambda, per_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError("lr_lambda must be a function of the step")
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        given = self.lr_lambda  # one function also serves a group that is added later
        functions = [given] * len(self.base_lrs) if callable(given) else list(given)
        listed = getattr(self, "lr_lambdas", [])  # a program may edit it; an old pickle lacks it
        functions[: len(listed)] = listed
        return [lr * f(self.last_epoch) for lr, f in zip(self.base_lrs, functions, strict=False)]

    def state_dict(self) -> dict[str, Any]:
        return {k: v for k, v in super().state_dict().items() if not k.startswith("lr_lambda")}


@dataclass(eq=False, repr=False)
class LinearLR(Declared):
    """Warm-up: the rate goes in a straight line from start_factor to end_factor of its base.

    The first steps are the riskiest: the loss is steep and Adam's averages rest on few batches.
    """

    start_factor: float = 1 / 3
    end_factor: float = 1.0
    total_iters: int = 5
    last_epoch: int = -1

    def __post_init__(self) -> None:
        if not (0 < self.start_factor <= 1 and 0 <= self.end_factor <= 1 and self.total_iters >= 1):
            raise ValueError("need 0 < start_factor ≤ 1, 0 ≤ end_factor ≤ 1 and total_iters ≥ 1")
        super().__post_init__()

    def _factor(self, t: int) -> float:
        progress = min(t / self.total_iters, 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress

    def _rate(self, t: int, current: float, base: float) -> float:
        if t == 0:
            return current * self._factor(0)
        is_set = self._step_count == 1 or t > self.total_iters  # just resumed, or at its end
        return current if is_set else current * self._factor(t) / self._factor(t - 1)


@dataclass(eq=False, repr=False)
class StepLR(Declared):
    """Multiply the rate by gamma every step_size steps."""

    step_size: int
    gamma: float = 0.1
    last_epoch: int = -1

    def _rate(self, t: int, current: float, base: float) -> float:
        return current * self.gamma if t and t % self.step_size == 0 else current


class MultiStepLR(LRScheduler):
    """Multiply the rate by gamma at each milestone."""

    def __init__(
        self, optimizer: Optimizer, milestones: Any, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer, last_epoch)

    def _rate(self, t: int, current: float, base: float) -> float:
        return current * self.gamma ** self.milestones.count(t)


@dataclass(eq=False, repr=False)
class CosineAnnealingLR(Declared):
    """Half a cosine wave, from the base rate down to eta_min in T_max steps."""

    T_max: int
    eta_min: float = 0.0
    last_epoch: int = -1

    def _rate(self, t: int, current: float, base: float) -> float:
        if self._step_count == 1:
            return current
        before, now = ((1 + math.cos(math.pi * step / self.T_max)) / 2 for step in (t - 1, t))
        if before == 0:  # past the bottom, where there is nothing left to multiply
            return current + (base - self.eta_min) * now
        return self.eta_min + (current - self.eta_min) * now / before
