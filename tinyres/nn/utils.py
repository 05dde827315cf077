"""Gradient clipping."""

import math
from collections.abc import Iterable

from ..core.creation import tensor
from ..core.graph import no_grad
from ..core.tensor import Tensor
from ..ops.combine import stack

__all__ = ["clip_grad_norm_"]


@no_grad()
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Shorten the gradient to at most max_norm, keeping its direction. Returns its length before.

    All gradients count as one long vector. Its length is taken in float64: this is used when
    gradients are huge, and in float32 the square of 1e20 is already infinite.
    """
    if not max_norm >= 0:
        raise ValueError(f"max_norm is a length, and cannot be {max_norm}")
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    grads = [p.grad for p in dict.fromkeys(listed) if p.grad is not None]
    if not grads:
        return tensor(0.0)
    length = stack([grad.double().norm(float(norm_type)) for grad in grads]).norm(float(norm_type))
    if max_norm < math.inf:
        factor = (max_norm / (length + 1e-6)).clamp(max=1)
        for grad in grads:
            grad.mul_(factor)
    return length.to(grads[0].dtype)
