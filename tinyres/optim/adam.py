"""Adam and AdamW."""

from collections.abc import Iterable
from typing import Any

from ..core.backend import Array, module_of
from .optimizer import Group, Optimizer, State, remembered


class Adam(Optimizer):
    """Divide each weight's average gradient by its typical size, so each step is about lr.

        m ← β₁·m + (1 - β₁)·g
        v ← β₂·v + (1 - β₂)·g²
        w ← w - lr · m/(1 - β₁ᵗ) / (√(v/(1 - β₂ᵗ)) + ε)      both averages start at 0, hence 1 - βᵗ

    The gradient's scale cancels, so Adam copes with a faint gradient until it falls below ε.
    """

    _decays_weights_directly = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        **options: Any,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        defaults["decoupled_weight_decay"] = self._decays_weights_directly
        super().__init__(params, defaults | ({"amsgrad": True} if amsgrad else {}), **options)

    def _check_settings(self, group: Group) -> None:
        super()._check_settings(group)
        if group["decoupled_weight_decay"] != self._decays_weights_directly:
            raise ValueError("Adam and AdamW decay weights differently, and cannot share settings")

    def _update(self, weight: Array, grad: Array, state: State, group: Group) -> None:
        xp, lr, (beta1, beta2) = module_of(weight), group["lr"], group["betas"]
        if group["decoupled_weight_decay"]:
            weight *= 1 - lr * group["weight_decay"]
        elif group["weight_decay"]:
            grad = grad + group["weight_decay"] * weight
        t = state["step"] = state.get("step", 0) + 1
        mean, square = remembered(state, "exp_avg", weight), remembered(state, "exp_avg_sq", weight)
        mean *= beta1
        mean += (1 - beta1) * grad
        square *= beta2
        square += (1 - beta2) * grad * grad
        if group.get("amsgrad"):  # the largest v so far stands in, so that steps never grow
            largest = remembered(state, "max_exp_avg_sq", weight)
            square = xp.maximum(largest, square, out=largest)
        weight -= lr / (1 - beta1**t) * mean / (xp.sqrt(square / (1 - beta2**t)) + group["eps"])


class AdamW(Adam):
    """Adam, with weight decay applied to the weights: w ← (1 - lr·weight_decay)·w.

    Added to the gradient instead, the decay would be divided by √v along with it. The arguments
    are Adam's, but weight_decay is 0.01 unless it is given, by name.
    """

    _decays_weights_directly = True

    def __init__(self, *args: Any, weight_decay: float = 1e-2, **options: Any) -> None:
        super().__init__(*args, weight_decay=weight_decay, **options)  # type: ignore[misc]
