"""Adam's relatives. Each divides a weight's step by some measure of its past gradients."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ...core import Array, backend, check_range
from ...nn.extra.settings import REQUIRED, take_settings
from ..optimizer import OPTIONS, Group, Optimizer, State, remembered


class _Adaptive(Optimizer):
    """A subclass lists its settings, with their defaults, after its name."""

    def __init_subclass__(cls, **defaults: Any) -> None:
        if defaults:
            take_settings(cls, {"params": REQUIRED} | defaults | OPTIONS, by_name=" ".join(OPTIONS))

    def __init__(self, params: Iterable[Any], *args: Any, **settings: Any) -> None:
        options = {name: settings.pop(name) for name in OPTIONS}
        super().__init__(params, settings, *args, **options)

    def _update(self, weight: Array, grad: Array, state: State, group: Group) -> None:
        memory = partial(remembered, state, weight=weight)
        t = state["step"] = state.get("step", 0) + 1
        if group["weight_decay"]:
            grad = grad + group["weight_decay"] * weight
        weight -= group["lr"] * self._direction(grad, memory, t, group)

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        """The step for a rate of 1. memory(name) is an array that lasts from step to step."""
        raise NotImplementedError

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        check_range("an average's decay", group.get("alpha", group.get("rho", 0)), 0, 1)


def _average_in(average: Array, latest: Array, decay: float) -> Array:
    average *= decay
    average += (1 - decay) * latest
    return average


class RMSprop(_Adaptive, lr=1e-2, alpha=0.99, eps=1e-8, weight_decay=0, momentum=0, centered=False):
    """g/(√v + ε), with v ← α·v + (1 - α)·g². `centered` takes the mean's square out of v."""

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        square = _average_in(memory("square_avg"), grad * grad, group["alpha"])
        if group["centered"]:
            square = square - _average_in(memory("grad_avg"), grad, group["alpha"]) ** 2
        step = grad / (square**0.5 + group["eps"])
        if not group["momentum"]:
            return step
        velocity = memory("momentum_buffer")
        velocity *= group["momentum"]
        velocity += step
        return velocity


class Adagrad(
    _Adaptive, lr=1e-2, lr_decay=0, weight_decay=0, initial_accumulator_value=0, eps=1e-10
):
    """g/(√Σg² + ε). The sum only grows, so the steps only shrink."""

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        total = memory("sum", start=group["initial_accumulator_value"])
        total += grad * grad
        return grad / (total**0.5 + group["eps"]) / (1 + (t - 1) * group["lr_decay"])


class Adadelta(_Adaptive, lr=1.0, rho=0.9, eps=1e-6, weight_decay=0):
    """g·RMS(past steps)/RMS(past gradients), so that a step has the units of a weight."""

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        square = _average_in(memory("square_avg"), grad * grad, group["rho"])
        step = grad * ((memory("acc_delta") + group["eps"]) / (square + group["eps"])) ** 0.5
        _average_in(memory("acc_delta"), step * step, group["rho"])
        return step


class Adamax(_Adaptive, lr=2e-3, betas=(0.9, 0.999), eps=1e-8, weight_decay=0):
    """Adam, with the largest recent gradient in place of their RMS."""

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        beta1, beta2 = group["betas"]
        mean, largest = _average_in(memory("exp_avg"), grad, beta1), memory("exp_inf")
        largest[...] = backend.module_of(grad).maximum(beta2 * largest, abs(grad) + group["eps"])
        return mean / (1 - beta1**t) / largest
