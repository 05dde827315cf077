"""Attention, and the loss. Each takes the softmax of scores that are Gaussian.

That has no closed form, so the means are taken over draws of such scores, always the same ones.
"""

import math
from collections.abc import Callable

import numpy as np

from ...kernels.activations import softmax
from .activations import correlations
from .moments import Gradient, Moments, Result, gradient_of, root


def draws(queries: int, keys: int) -> int:
    """Fewer for long sequences, where each draw costs more and averages over more."""
    return int(np.clip(5e7 / max(queries, keys) ** 3, 4, 256))


def attention(q: Moments, k: Moments, v: Moments, curve: Callable, head_width: int) -> Result:
    """A score is a sum of d products, so the scores are Gaussian, with covariance d·Q_q ⊗ Q_k.

    curve(scores, ∂A) gives the weights A, by the model's own scales, masks, softmax and dropout,
    and takes ∂A back to the scores. Given A, the output is a mix of the values: Q = E A·Q_v·Aᵀ.
    Backward, ∂A = δ·vᵀ is Gaussian in the same way, and goes through the curve to q and k.
    """
    shape = (draws(len(q.m), len(k.m)), len(q.m), len(k.m))

    def draw(d: Gradient | None) -> tuple[np.ndarray, ...]:
        """A, ∂scores and ∂A. They are drawn again for backward, rather than kept."""
        first, second = np.random.default_rng(0).standard_normal((2, *shape))
        at_weights = np.sign(second) if d is None else root(d.G) @ second @ root(v.Q)
        return *curve(math.sqrt(head_width) * root(q.Q) @ first @ root(k.Q), at_weights), at_weights

    A, returned, signs = draw(None)
    mean, Q = A.mean(0), (A @ v.Q @ A.mT).mean(0)
    y = Moments(mean @ v.m, Q, mean @ v.C @ mean.T, v.finite.times(covariance_std=0))

    def to_queries(d: Gradient) -> Gradient:
        S = draw(d)[1]
        G = head_width * (S @ k.Q @ S.mT).mean(0)
        # Tokens that happen to be alike have like keys and like values, so their terms add in step.
        in_step = head_width * k.finite.covariance_std * k.q * v.finite.covariance_std * v.q
        return Gradient(G + in_step * d.G * np.diag(slopes**2), 0 * G, d.finite)

    def to_keys(d: Gradient) -> Gradient:
        S = draw(d)[1]
        G = head_width * (S.mT @ q.Q @ S).mean(0)
        return Gradient(G, 0 * G, d.finite)

    def to_values(d: Gradient) -> Gradient:
        A = draw(None)[0]
        return Gradient((A.mT @ d.G @ A).mean(0), mean.T @ d.K @ mean, d.finite)

    slopes = (signs * returned).sum(-1).mean(0)  # for each query, Σ ∂A/∂score over the keys
    return y, [to_queries, to_keys, to_values]


def cross_entropy(logits: Moments, classes: int, samples: int) -> Gradient:
    """The gradient starts as δ = (p - one_hot)/count, with labels that the logits know nothing of.

    Summed over the classes, δ·δ is Σp² - 2/classes + 1, and with another label Σp·p′ - 1/classes.
    """
    G, K = _spread_of_softmax(logits, classes)
    G += (1 - 1 / classes) * np.eye(len(G))
    count = samples * len(G)
    return Gradient(G / count**2, K / count**2)


def through_log_softmax(logits: Moments, top: np.ndarray) -> Gradient:
    """δ = top - p·Σtop. That is top less its mean, and an independent (p - 1/classes)·Σtop."""
    own = gradient_of(top - top.mean(2, keepdims=True))
    total, (G, K) = gradient_of(top.sum(2, keepdims=True)), _spread_of_softmax(logits, top.shape[2])
    return Gradient(own.G + total.G * G, own.K + total.K * K)


def _spread_of_softmax(logits: Moments, classes: int) -> list[np.ndarray]:
    """Σp·p′ - 1/classes between two positions: within one sample, and across two."""
    first, second = np.random.default_rng(0).standard_normal((2, 10_000 // classes + 2, classes))
    spread, steps = math.sqrt(np.mean(logits.std**2)), np.array([0, 0.5, 0.8, 0.95, 1])
    mixes = np.array([rho * first + math.sqrt(1 - rho**2) * second for rho in steps])
    p = softmax(spread * mixes, over=(2,))[0]  # the last is that of `first` itself
    overlaps = (p[-1] * p).sum(2).mean(1) - 1 / classes
    return [np.interp(rho, steps, overlaps) for rho in correlations(logits._replace(shape=None))]
