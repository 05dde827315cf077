"""More losses, composed of other ops."""

from ...core import Tensor
from ..averaging import reduced, weighted
from ..elementwise_losses import paired


def l1_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    """|input - target|"""
    input, target = paired("l1_loss", input, target)
    return reduced((input - target).abs(), reduction)


def smooth_l1_loss(
    input: Tensor, target: Tensor, *, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    """Huber's loss, scaled so that its steepest slope is 1."""
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


def huber_loss(
    input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    """error²/2 up to δ, and then straight on, so that no outlier pulls harder than δ."""
    input, target = paired("the loss", input, target)
    if not delta > 0:
        raise ValueError(f"the error at which the loss turns straight must be above 0, not {delta}")
    error = input - target
    is_small = error.abs() < delta
    small = error.masked_fill(~is_small, 0)
    each = (small * small / 2).where(is_small, delta * (error.abs() - delta / 2))
    return reduced(each, reduction)


def kl_div(
    input: Tensor, target: Tensor, *, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    """t·(ln t - input), for log-probabilities. "batchmean" gives the divergence per sample."""
    input, target = paired("kl_div", input, target)
    if log_target:
        each = weighted(target.exp(), target - input)
    else:
        each = weighted(target, target.masked_fill(target == 0, 1).log() - input)
    if reduction == "batchmean":
        return each.sum() / (len(each) if each.ndim else 1)
    return reduced(each, reduction)
