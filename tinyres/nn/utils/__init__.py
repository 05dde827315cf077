"""Gradient clipping, and the public names of PyTorch's other tools for weights."""

# ruff: noqa: I001 (the names are grouped by kind, several to a line)
import math
from collections.abc import Iterable

from ...core import check_range, no_grad, Tensor
from ...ops.combine import cat
from ..extra.weights import clip_grad_value_, parameters_to_vector, vector_to_parameters
from ..extra.weights import remove_weight_norm, spectral_norm, weight_norm
from . import rnn

__all__ = ["clip_grad_norm_", "clip_grad_value_", "parameters_to_vector", "vector_to_parameters"]
__all__ += ["remove_weight_norm", "rnn", "spectral_norm", "weight_norm"]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Shorten the gradient to at most max_norm, keeping its direction. Returns its length before.

    All gradients count as one long vector. This is used when they are huge, and in float32 the
    square of 1e20 is already infinite. So the length is taken in units of the largest entry.
    """
    check_range("max_norm", max_norm)
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [p.grad for p in dict.fromkeys(listed) if p.grad is not None]
    if not grads:
        return Tensor(0.0)
    vector = cat([grad.flatten() for grad in grads]).double()
    unit = vector.norm(math.inf).clamp(1, 1e300)  # neither 0/0 nor ∞/∞
    length = unit * (vector / unit).norm(float(norm_type))
    if max_norm < math.inf:
        factor = (max_norm / (length + 1e-6)).clamp(max=1)
        for grad in grads:
            grad.mul_(factor)
    return length.to(grads[0].dtype)
