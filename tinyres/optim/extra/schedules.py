"""More learning-rate schedules."""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from typing import Any

from ...core import check_choice, check_range
from ..optimizer import Optimizer
from ..schedules import Declared, LRScheduler, per_group


@dataclass(eq=False, repr=False)
class ExponentialLR(Declared):
    """Multiply the rate by gamma at every step."""

    gamma: float
    last_epoch: int = -1

    def _rate(self, t: int, current: float, base: float) -> float:
        return current if self._step_count == 1 else current * self.gamma


@dataclass(eq=False, repr=False)
class ConstantLR(Declared):
    """A fraction of the rate, for the first total_iters steps."""

    factor: float = 1 / 3
    total_iters: int = 5
    last_epoch: int = -1

    def __post_init__(self) -> None:
        if not 0 < self.factor <= 1:
            raise ValueError(f"factor must be above 0 and at most 1, not {self.factor}")
        super().__post_init__()

    def _rate(self, t: int, current: float, base: float) -> float:
        if t == 0:
            return current * self.factor
        return current / self.factor if t == self.total_iters else current


# Schedules that go up as well as down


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
    fraction: float = field(init=False, default_factory=float)  # of an epoch, beyond last_epoch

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
        check_range("each step size", min(self.up, self.down), 1)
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


# Schedules made of others, and one that follows a metric


class ChainedScheduler(LRScheduler):
    """Several schedules at once."""

    def __init__(self, schedulers: Sequence[Any], optimizer: Optimizer | None = None) -> None:
        self._schedulers = list(schedulers)
        self.optimizer, self.last_epoch = optimizer or schedulers[0].optimizer, 0
        self._last_lr = self._current_rates()
        for each in schedulers:
            if each.optimizer is not self.optimizer or isinstance(each, ReduceLROnPlateau):
                raise ValueError("the schedules must share one optimizer, and need no metric")

    def _update_rates(self) -> None:
        for each in self._schedulers:
            each.step()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [s.state_dict() for s in self._schedulers]}

    def _fits(self, state_dict: Mapping[str, Any]) -> bool:
        saved, own = state_dict.get("_schedulers", ()), self._schedulers
        parts_fit = all(each._fits(state) for each, state in zip(own, saved, strict=False))
        return super()._fits(state_dict) and len(saved) == len(own) and parts_fit

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        parts = self._schedulers
        super().load_state_dict(state_dict)
        self._schedulers = parts
        for each, state in zip(parts, state_dict["_schedulers"], strict=True):
            each.load_state_dict(state)


def _with_parts(schedule: Any) -> list[Any]:
    inner = getattr(schedule, "_schedulers", ())
    return [schedule, *(part for each in inner for part in _with_parts(each))]


class SequentialLR(ChainedScheduler):
    """One schedule after another. At each milestone the next starts from the base rate."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[Any], milestones: Sequence[int]
    ) -> None:
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedules need {len(schedulers) - 1} milestones")
        super().__init__(schedulers, optimizer)
        self._milestones = list(milestones)
        # Each took a step when it was built, which is undone. PyTorch undoes less inside a nested
        # schedule, and so do we: a SequentialLR, an exponential or a cosine there is a step ahead.
        for part in _with_parts(self):
            if not isinstance(part, SequentialLR):
                part.last_epoch = -1
        self._current()._step_count = 0
        self._set_rates(self._initial_rates())
        self._current().step()
        self._last_lr = self._current_rates()

    def _current(self) -> Any:
        return self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]

    def _update_rates(self) -> None:
        current, starts = self._current(), self.last_epoch in self._milestones
        for part in _with_parts(current) if starts else ():
            part.last_epoch, part._step_count = -1, 0
        # As in PyTorch, a schedule that defines only `get_lr` meets the rate as it is.
        if starts and (hasattr(current, "_rate") or isinstance(current, ChainedScheduler)):
            self._set_rates(getattr(current, "base_lrs", self._initial_rates()))
        current.step()
        if starts and isinstance(current, ConstantLR) and not current.total_iters:
            self._set_rates(current.base_lrs)  # it is over before it starts


@dataclass(eq=False, repr=False)
class ReduceLROnPlateau(LRScheduler):
    """Multiply the rate by a factor once step(metric) has seen no progress `patience` times."""

    optimizer: Optimizer
    mode: str = "min"
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4
    threshold_mode: str = "rel"
    cooldown: int = 0
    min_lr: InitVar[float | Sequence[float]] = 0
    eps: float = 1e-8

    def __post_init__(self, min_lr: float | Sequence[float]) -> None:
        are_known = self.mode in ("min", "max") and self.threshold_mode in ("rel", "abs")
        if not are_known or self.factor >= 1:
            raise ValueError("need mode 'min' or 'max', threshold_mode 'rel' or 'abs', factor < 1")
        self.min_lrs = per_group("min_lr", min_lr, self.optimizer)
        self.best = math.inf if self.mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0
        self._last_lr = self._current_rates()

    def _is_better(self, metric: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        goal = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return metric < goal if self.mode == "min" else metric > goal

    def step(self, metrics: Any) -> None:  # type: ignore[override]
        self.last_epoch += 1
        self.num_bad_epochs += 1
        if self._is_better(float(metrics)):
            self.best, self.num_bad_epochs = float(metrics), 0
        if self.cooldown_counter:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            for index, group in enumerate(self.optimizer.param_groups):
                lowest = self.min_lrs[: index + 1][-1]  # a group added later takes the last one
                lower = max(group["lr"] * self.factor, lowest)
                if group["lr"] - lower > self.eps:
                    group["lr"] = lower
        self._last_lr = self._current_rates()
