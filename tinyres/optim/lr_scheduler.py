"""Learning-rate schedules. Call `step()` after the optimizer's, once per batch or once per epoch.

All but LambdaLR multiply the current rate, so several can act on one optimizer.
"""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..missing import refuse_with_advice
from .optimizer import Optimizer

__all__ = ["CosineAnnealingLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR", "StepLR"]


class LRScheduler:
    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])
        self.base_lrs = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = -1  # the steps so far, whether they are epochs or batches
        self.step()

    def _rate(self, t: int, current: float, base: float) -> float:
        raise NotImplementedError

    def step(self) -> None:
        self.last_epoch += 1
        for group, base in zip(self.optimizer.param_groups, self.base_lrs, strict=True):
            group["lr"] = float(self._rate(self.last_epoch, group["lr"], base))

    def get_last_lr(self) -> list[float]:
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Its position and settings. The current rate is the optimizer's to save."""
        return {k: v for k, v in vars(self).items() if k != "optimizer" and not callable(v)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict.keys() != self.state_dict().keys():
            raise ValueError(f"the saved schedule is not a {type(self).__name__}")
        vars(self).update(state_dict)


class LambdaLR(LRScheduler):
    """lr = base·lr_lambda(t)"""

    def __init__(self, optimizer: Optimizer, lr_lambda: Callable[[int], float]) -> None:
        if not callable(lr_lambda):
            raise TypeError("lr_lambda must be one function; it applies to every group")
        self.lr_lambda = lr_lambda
        super().__init__(optimizer)

    def _rate(self, t: int, current: float, base: float) -> float:
        return base * self.lr_lambda(t)


class LinearLR(LRScheduler):
    """Warm-up: the rate goes in a straight line from start_factor to end_factor of its base.

    The first steps are the riskiest: the loss is steep and Adam's averages rest on few batches.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1 and total_iters >= 1):
            raise ValueError("need 0 < start_factor ≤ 1, 0 ≤ end_factor ≤ 1 and total_iters ≥ 1")
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer)

    def _rate(self, t: int, current: float, base: float) -> float:
        if t > self.total_iters:
            return current
        slope = (self.end_factor - self.start_factor) / self.total_iters
        factor = self.start_factor + slope * t
        return current * (factor / (factor - slope) if t else factor)


class StepLR(LRScheduler):
    """Multiply the rate by gamma every step_size steps."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        if step_size < 1:
            raise ValueError(f"step_size must be 1 or more, not {step_size}")
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer)

    def _rate(self, t: int, current: float, base: float) -> float:
        return current * self.gamma if t and t % self.step_size == 0 else current


class MultiStepLR(LRScheduler):
    """Multiply the rate by gamma at each milestone."""

    def __init__(self, optimizer: Optimizer, milestones: Iterable[int], gamma: float = 0.1) -> None:
        self.milestones, self.gamma = list(milestones), gamma
        super().__init__(optimizer)

    def _rate(self, t: int, current: float, base: float) -> float:
        return current * self.gamma ** self.milestones.count(t)


class CosineAnnealingLR(LRScheduler):
    """Half a cosine wave, from the base rate down to eta_min in T_max steps."""

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        if T_max < 1:
            raise ValueError(f"T_max must be 1 or more, not {T_max}")
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer)

    def _rate(self, t: int, current: float, base: float) -> float:
        if t == 0:
            return current
        before, now = ((1 + math.cos(math.pi * step / self.T_max)) / 2 for step in (t - 1, t))
        if before == 0:  # past the bottom, where there is nothing left to multiply
            return current + (base - self.eta_min) * now
        return self.eta_min + (current - self.eta_min) * now / before


if not TYPE_CHECKING:
    __getattr__ = refuse_with_advice(__name__)
