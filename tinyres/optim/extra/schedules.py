"""More learning-rate schedules."""

import bisect
import math
from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass
from typing import Any

from ..optimizer import Optimizer
from ..schedules import Declared, LRScheduler, per_group


@dataclass(eq=False, repr=False)
class ExponentialLR(Declared):
    """Multiply the rate by gamma at every step."""

    gamma: float
    last_epoch: int = -1
    _resumes_without_a_step = True

    def _rate(self, t: int, current: float, base: float) -> float:
        return current if t == 0 and self._step_count == 1 else current * self.gamma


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


class ChainedScheduler(LRScheduler):
    """Several schedules at once."""

    def __init__(self, schedulers: Sequence[Any], optimizer: Optimizer | None = None) -> None:
        self._schedulers = list(schedulers)
        self.optimizer, self.last_epoch = optimizer or schedulers[0].optimizer, 0
        self._last_lr = self._current_rates()
        for each in schedulers:
            if each.optimizer is not self.optimizer or isinstance(each, ReduceLROnPlateau):
                raise ValueError("the schedules must share one optimizer, and need no metric")

    def step(self) -> None:
        self.last_epoch += 1
        for each in self._schedulers:
            each.step()
        self._last_lr = self._current_rates()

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

    def step(self) -> None:
        self.last_epoch += 1
        current, starts = self._current(), self.last_epoch in self._milestones
        for part in _with_parts(current) if starts else ():
            part.last_epoch, part._step_count = -1, 0
        # As in PyTorch, a schedule that defines only `get_lr` meets the rate as it is.
        if starts and (hasattr(current, "_rate") or isinstance(current, ChainedScheduler)):
            self._set_rates(getattr(current, "base_lrs", self._initial_rates()))
        current.step()
        self._last_lr = self._current_rates()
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
