"""Advice is tried before it is given: on a copy of the weights, which is then measured again.

Solving for the variance that would make the gradient steady is not enough. Where pooling or
parallel paths shrink the gradient, that variance is huge, and the signal overflows on its way in.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

from .. import nn
from ..core.modes import no_grad
from ..core.random import fork_rng, manual_seed
from .flow import Flow
from .judge import DRIFTS_WITHIN
from .measure import flow_of, measuring
from .running import Loss, spare_weights

INITIALIZERS = ("kaiming_normal_", "xavier_normal_")  # PyTorch has them too


def better_weights(model: nn.Module, x: Any, y: Any, loss: Loss, flow: Flow) -> str:
    """The first initializer with which a copy of the model is better than `flow`, if any is."""
    has_tanh = any(each.kind == "tanh" for each in flow.factors)  # it loses no half, as ReLU does
    for name in INITIALIZERS[::-1] if has_tanh else INITIALIZERS:
        if is_better(tried(model, x, y, loss, partial(_redraw, model, name)), flow):
            return name
    return ""


def tried(model: nn.Module, x: Any, y: Any, loss: Loss, change: Callable[[], object]) -> Flow:
    """The Flow after that change to the weights. It is made to a copy of them."""
    with spare_weights(model.parameters()):
        with fork_rng(), no_grad():
            manual_seed(0)
            change()
        with measuring(model, x, y, loss) as run:
            return flow_of(run)


def _redraw(model: nn.Module, initializer: str) -> None:
    """The code that the advice in reasons.py gives."""
    for name, p in model.named_parameters():
        if p.ndim > 1:
            getattr(nn.init, initializer)(p)
        elif "bias" in name:
            nn.init.zeros_(p)


def is_better(new: Flow, old: Flow) -> bool:
    """Whether the way back is now sound, or else the collapse is gone, with the signal in check."""

    def largest(flow: Flow) -> float:
        return max(layer.activation_rms for layer in (*flow.trunk, flow.output))

    is_cured = not old.healthy and (new.healthy or (new.flows and not old.flows))
    is_in_check = largest(new) < DRIFTS_WITHIN or largest(new) <= largest(old)
    return bool(is_cured and is_in_check and new.activation_verdict in ("holds", "collapses"))
