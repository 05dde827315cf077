"""Losses that compare each output with a target of its own: a number, or a yes or no."""

import math

import numpy as np

from ..core import Tensor, constant, op, record
from ..kernels.activations import softplus
from .averaging import average, reduced, scaled, times, weighted
from .operands import check_tensors, floating, operands


@op("loss", "2g·(x - target)", reads="input target", range=(0, math.inf))
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """(input - target)²"""
    x, t = paired("mse_loss", input, target)
    y, share = average((x.array - t.array) ** 2, reduction)
    rules = (x, lambda grad: 2 * share(grad) * (x - t)), (t, lambda grad: 2 * share(grad) * (t - x))
    return record(mse_loss, y, *rules, reduction=reduction)


@op("loss", "g·(σ(x) - target)", reads="input target", range=(0, math.inf))
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """-pos_weight·t·ln σ(x) - (1 - t)·ln(1 - σ(x)), where -ln σ(x) = softplus(-x)."""
    loss = binary_cross_entropy_with_logits
    x, t = paired(loss.__name__, input, target)
    if weight is not None or pos_weight is not None:
        each = loss(x, t, reduction="none")
        if pos_weight is not None:
            if_yes = loss(x, constant(x.xp.ones_like(x.array)), reduction="none")
            each = each + scaled(weighted(t, if_yes), pos_weight - 1)
        return reduced(scaled(each, weight), reduction)
    terms = times(t.array, softplus(-x.array)) + times(1 - t.array, softplus(x.array))
    y, share = average(terms, reduction)

    def rule(grad: Tensor) -> Tensor:
        """σ(x) - t, written so that a sure and right answer keeps its digits."""
        return share(grad) * ((1 - t) * x.sigmoid() - t * (-x).sigmoid())

    return record(loss, y, (x, rule), (t, lambda grad: share(grad) * -x), reduction=reduction)


@op("loss", "g·(p - target)/(p·(1 - p))", reads="input target", range=(0, math.inf))
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, *, reduction: str = "mean"
) -> Tensor:
    """-t·ln p - (1 - t)·ln(1 - p), for probabilities. With logits there is no trouble at 0 and 1.

    As in PyTorch, a logarithm stops at -100, and the slope (p - t)/(p·(1 - p)) at 10¹²·(p - t).
    """
    p, t = paired("binary_cross_entropy", input, target)
    if weight is not None:
        return reduced(scaled(binary_cross_entropy(p, t, reduction="none"), weight), reduction)
    for name, values in ("input", p.array), ("target", t.array):
        if not ((values >= 0) & (values <= 1)).all():
            raise ValueError(
                f"binary_cross_entropy's {name} must be between 0 and 1: for a network's raw "
                "outputs use binary_cross_entropy_with_logits"
            )
    with np.errstate(divide="ignore"):
        log_yes, log_no = p.xp.log(p.array).clip(-100, 0), p.xp.log1p(-p.array).clip(-100, 0)

    y, share = average(-t.array * log_yes - (1 - t.array) * log_no, reduction)

    def to_input(grad: Tensor) -> Tensor:
        return share(grad) * ((p - t) / (p * (1 - p)).clamp(min=1e-12))

    def to_target(grad: Tensor) -> Tensor:
        no = (-p.masked_fill(p == 1, 0)).log1p().masked_fill(p == 1, -100)
        yes = p.masked_fill(p == 0, 1).log().masked_fill(p == 0, -100).clamp(min=-100)
        return share(grad) * (no - yes)

    return record(binary_cross_entropy, y, (p, to_input), (t, to_target), reduction=reduction)


def paired(loss: str, input: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """(N, 1) against (N,) would broadcast, and compare every output with every target."""
    check_tensors(loss, input, target)
    if input.shape != target.shape:
        raise ValueError(
            f"{loss} got outputs of shape {input.shape} and targets of shape {target.shape}: "
            "make them equal with .squeeze() or .reshape()"
        )
    return operands(floating(input), target)
