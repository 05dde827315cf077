"""Stochastic gradient descent."""

from collections.abc import Iterable
from typing import Any

from ..core import Array
from .optimizer import Group, Optimizer, State, remembered


class SGD(Optimizer):
    """Step downhill. Momentum sums past gradients, so noise cancels and a steady slope adds up.

        g ← ∂L/∂w + weight_decay·w
        v ← momentum·v + (1 - dampening)·g
        w ← w - lr·v                  Nesterov looks one step ahead: w - lr·(g + momentum·v)

    The step is proportional to the gradient, so a layer whose gradient vanishes stands still.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        **options: Any,
    ) -> None:
        defaults = {"lr": lr, "momentum": momentum, "dampening": dampening}
        defaults |= {"weight_decay": weight_decay, "nesterov": nesterov}
        super().__init__(params, defaults, **options)

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group["nesterov"] and (group["momentum"] == 0 or group["dampening"] != 0):
            raise ValueError("nesterov needs a momentum above 0, and no dampening")

    def _update(self, weight: Array, grad: Array, state: State, group: Group) -> None:
        momentum, dampening = group["momentum"], group["dampening"]
        if group["weight_decay"]:
            grad = grad + group["weight_decay"] * weight
        if momentum:
            is_first = state.get("momentum_buffer") is None  # the first gradient is not dampened
            velocity = remembered(state, "momentum_buffer", weight)
            velocity *= momentum
            velocity += (1 - dampening) * grad if dampening and not is_first else grad
            grad = grad + momentum * velocity if group["nesterov"] else velocity
        weight -= group["lr"] * grad
