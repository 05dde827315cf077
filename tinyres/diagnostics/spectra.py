"""Beyond the average: how the gradient fares in its best and its worst direction.

An initializer that keeps the RMS can still stretch a few directions and crush the rest. The
Jacobian's singular values show that. The Hessian's top eigenvalue λ is the sharpest bend of the
loss, and on a parabola that sharp, gradient descent overshoots once its rate is above 2/λ.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..autograd.functional import jacobian
from ..autograd.gradients import pull_back
from ..core.creation import ones_like, tensor
from ..ops.combine import cat
from ..ops.losses import cross_entropy
from .running import Loss, on_device, untouched
from .steps import host


def singular_values(model: nn.Module, x: Any) -> list[float]:
    """Of ∂model(x)/∂x, largest first. Pass a batch of one sample: the matrix is built in full."""
    with untouched(model):
        x = on_device(model, x)
        matrix = host(jacobian(model, x)).reshape(-1, x.numel())
    if not np.isfinite(matrix).all():
        return [math.nan] * min(matrix.shape)
    return np.linalg.svd(matrix.astype(np.float64), compute_uv=False).tolist()


def top_hessian_eigenvalue(
    model: nn.Module, x: Any, y: Any, loss: Loss = cross_entropy, steps: int = 30
) -> float:
    """The largest eigenvalue of ∂²loss/∂weights², over the weights that are trained.

    The matrix is never built. Differentiating gradient·v gives H·v, exactly, in one backward pass.
    """
    weights = [p for p in model.parameters() if p.requires_grad]
    with untouched(model):
        value = loss(model(on_device(model, x)), on_device(model, y))
        grads = pull_back([value], weights, [ones_like(value)], create_graph=True)
        gradient = cat([grad.flatten() for grad in grads])

        def times_hessian(v: np.ndarray) -> np.ndarray:
            parts = pull_back([gradient], weights, [tensor(v).to(gradient)])
            return cat([part.flatten() for part in parts]).cpu().double().numpy()

        return _lanczos(times_hessian, gradient.numel(), steps)


def _lanczos(multiply: Callable[[np.ndarray], np.ndarray], size: int, steps: int) -> float:
    """The top eigenvalue of a symmetric H, taken within the span of v, H·v, H²·v, ….

    Plain power iteration would find the largest in *size*, which may be a negative one.
    """
    basis, images = np.empty((0, size)), np.empty((0, size))
    v = np.random.default_rng(0).standard_normal(size)
    for _ in range(min(steps, size)):
        length = np.linalg.norm(v)
        for _ in range(2):  # twice, because rounding leaves a little of the old directions in
            v = v - (basis @ v) @ basis
        if np.linalg.norm(v) <= 1e-10 * length:  # nothing new: the span holds the answer
            break
        basis = np.vstack([basis, v / np.linalg.norm(v)])
        v = multiply(basis[-1])
        if not np.isfinite(v).all():
            return math.nan
        images = np.vstack([images, v])
    return float(np.linalg.eigvalsh(basis @ images.T)[-1])
