"""Learning-rate schedules that go up as well as down."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...core import check_choice, check_range
from ..optimizer import Optimizer
from ..schedules import Declared, LRScheduler, per_group


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


def _line(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


@dataclass(eq=False, repr=False)
class CosineAnnealingWarmRestarts(Declared):
    """Half a cosine wave in T_0 steps, again and again, each time T_mult times as long."""

    T_0: int
    T_mult: int = 1
    eta_min: float = 0.0
    last_epoch: int = -1

    def __post_init__(self) -> None:
        self.fraction = 0.0  # of an epoch, beyond last_epoch
        super().__post_init__()

    def step(self, epoch: float | None = None) -> None:
        """One epoch on, or straight to an epoch such as 2.25."""
        if epoch is not None:
            self.last_epoch, self.fraction = math.floor(epoch) - 1, epoch % 1
        super().step()

    def _rate(self, t: int, current: float, base: float) -> float:
        period = self.T_0
        while self.T_mult > 1 and t >= period:
            t, period = t - period, period * self.T_mult
        return _half_cosine(base, self.eta_min, (t % period + self.fraction) / period)


class _Cycle(LRScheduler):
    """While the rate goes up the momentum, or Adam's β₁, goes down, and then back."""

    _height: Callable[[], float]  # how far the rate is on its way to the top, from 0 to 1

    def _remember_momentum(self, optimizer: Optimizer, cycles: bool, low: Any, high: Any) -> None:
        if cycles and not {"momentum", "betas"} & optimizer.defaults.keys():
            raise ValueError("this optimizer has no momentum: use cycle_momentum=False")
        self.cycle_momentum = cycles
        self.base_momentums = per_group("base_momentum", low, optimizer)
        self.max_momentums = per_group("max_momentum", high, optimizer)

    def step(self) -> None:
        super().step()
        ranges = self.optimizer.param_groups, self.max_momentums, self.base_momentums
        for group, high, low in zip(*ranges, strict=False) if self.cycle_momentum else ():
            momentum = _line(high, low, self._height())
            if "betas" in group:
                group["betas"] = (momentum, group["betas"][1])
            else:
                group["momentum"] = momentum


class OneCycleLR(_Cycle):
    """Up from max_lr/div_factor to max_lr, then down to final_div_factor below the start."""

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: float | Sequence[float],
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.85,
        max_momentum: float | Sequence[float] = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        self.total_steps = total_steps or (epochs or 0) * (steps_per_epoch or 0)
        if self.total_steps < 1:
            raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
        check_choice("anneal_strategy", anneal_strategy, ("cos", "linear"))
        check_range("pct_start", pct_start, 0, 1)
        self._remember_momentum(optimizer, cycle_momentum, base_momentum, max_momentum)
        self.anneal_strategy, self.max_lrs = anneal_strategy, per_group("max_lr", max_lr, optimizer)
        # At each turn: the step, the rate as a share of max_lr, and the height.
        top, first = pct_start * self.total_steps - 1, 1 / div_factor
        self.turns = [[0, first, 0], [top, 1, 1], *[[2 * top, first, 0]] * three_phase]
        self.turns.append([self.total_steps - 1, first / final_div_factor, 0])
        for group, highest in zip(optimizer.param_groups, self.max_lrs, strict=True):
            group["initial_lr"] = highest * first
        super().__init__(optimizer, last_epoch)

    def _between_turns(self, column: int) -> float:
        t = self.last_epoch
        if t > self.total_steps:
            raise ValueError(f"OneCycleLR was built for {self.total_steps} steps, and this is {t}")
        legs = [(a, b) for a, b in itertools.pairwise(self.turns) if a[0] != b[0]]
        start, end = next((leg for leg in legs if t <= leg[1][0]), legs[-1])
        curve = _half_cosine if self.anneal_strategy == "cos" else _line
        return curve(start[column], end[column], (t - start[0]) / (end[0] - start[0]))

    def _height(self) -> float:
        return self._between_turns(2)

    def get_lr(self) -> list[float]:
        return [highest * self._between_turns(1) for highest in self.max_lrs]


class CyclicLR(_Cycle):
    """Triangles from base_lr to max_lr. They halve in "triangular2", and fade in "exp_range"."""

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: float | Sequence[float],
        max_lr: float | Sequence[float],
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        *,
        cycle_momentum: bool = True,
        base_momentum: float | Sequence[float] = 0.8,
        max_momentum: float | Sequence[float] = 0.9,
        last_epoch: int = -1,
    ) -> None:
        check_choice("mode", mode, ("triangular", "triangular2", "exp_range"))
        self.up, self.down = step_size_up, step_size_down or step_size_up
        if min(self.up, self.down) <= 0:
            raise ValueError(f"the step sizes must be above 0, not {self.up} and {self.down}")
        self._remember_momentum(optimizer, cycle_momentum, base_momentum, max_momentum)
        self.mode, self.gamma, self.max_lrs = mode, gamma, per_group("max_lr", max_lr, optimizer)
        lowest = per_group("base_lr", base_lr, optimizer)
        for group, rate in zip(optimizer.param_groups, lowest, strict=True):
            group.setdefault("initial_lr", rate)  # other schedules may already start from theirs
        super().__init__(optimizer, last_epoch)
        self.base_lrs = lowest

    def _height(self) -> float:
        cycle, t = divmod(self.last_epoch, self.up + self.down)
        height = min(t / self.up, 1 - (t - self.up) / self.down)
        if self.mode == "exp_range":
            return height * self.gamma**self.last_epoch
        return height * 0.5**cycle if self.mode == "triangular2" else height

    def get_lr(self) -> list[float]:
        ranges = zip(self.base_lrs, self.max_lrs, strict=False)
        return [_line(low, high, self._height()) for low, high in ranges]
