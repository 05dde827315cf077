"""Adam's relatives. Each divides a weight's step by some measure of its past gradients."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from ...core.backend import Array, module_of
from ..optimizer import Group, Optimizer, State, remembered


class _Adaptive(Optimizer):
    _is_elementwise = True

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
        for rate in group.get("alpha", 0), group.get("rho", 0), *group.get("betas", ()):
            if not 0 <= rate <= 1:
                raise ValueError(f"an average's decay must be between 0 and 1, not {rate}")


def _average_in(average: Array, latest: Array, decay: float) -> Array:
    average *= decay
    average += (1 - decay) * latest
    return average


class RMSprop(_Adaptive):
    """g/(√v + ε), with v ← α·v + (1 - α)·g². `centered` takes the mean's square out of v."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        **options: Any,
    ) -> None:
        defaults = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults | {"momentum": momentum, "centered": centered}, **options)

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


class Adagrad(_Adaptive):
    """g/(√Σg² + ε). The sum only grows, so the steps only shrink."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        **options: Any,
    ) -> None:
        if min(lr_decay, initial_accumulator_value) < 0:
            raise ValueError("lr_decay and initial_accumulator_value must be 0 or more")
        defaults = {"lr": lr, "lr_decay": lr_decay, "eps": eps, "weight_decay": weight_decay}
        super().__init__(
            params, defaults | {"initial_accumulator_value": initial_accumulator_value}, **options
        )

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        total = memory("sum", start=group["initial_accumulator_value"])
        total += grad * grad
        return grad / (total**0.5 + group["eps"]) / (1 + (t - 1) * group["lr_decay"])


class Adadelta(_Adaptive):
    """g·RMS(past steps)/RMS(past gradients), so that a step has the units of a weight."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        super().__init__(
            params, {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay}, **options
        )

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        square = _average_in(memory("square_avg"), grad * grad, group["rho"])
        step = grad * ((memory("acc_delta") + group["eps"]) / (square + group["eps"])) ** 0.5
        _average_in(memory("acc_delta"), step * step, group["rho"])
        return step


class Adamax(_Adaptive):
    """Adam, with the largest recent gradient in place of their RMS."""

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        **options: Any,
    ) -> None:
        if 1 in betas:
            raise ValueError(f"betas must be below 1, not {betas}")
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults, **options)

    def _direction(self, grad: Array, memory: Any, t: int, group: Group) -> Array:
        beta1, beta2 = group["betas"]
        mean, largest = _average_in(memory("exp_avg"), grad, beta1), memory("exp_inf")
        largest[...] = module_of(grad).maximum(beta2 * largest, abs(grad) + group["eps"])
        return mean / (1 - beta1**t) / largest
