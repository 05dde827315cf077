"""BatchNorm, LayerNorm and GroupNorm: subtract a mean, then divide by what is left.

They differ in what the mean is over: some units, perhaps the positions, perhaps the samples. Going
back, the gradient loses its mean over the same values, and is divided by the same spread.

BatchNorm subtracts what the samples share, and leaves q - c. A ReLU makes samples more alike, so
that is less than q, and dividing by it is what makes gradients *grow* in a plain BatchNorm net.
"""

import math
from typing import NamedTuple

import numpy as np

from .finite_size import FiniteSize
from .moments import Gradient, Moments, Result, assume

LARGEST_INFLATION = 7.0  # of g. The estimate of it errs by about a quarter of its logarithm


class Span(NamedTuple):
    """What one mean is taken over."""

    samples: int
    units: int
    has_positions: bool

    def mean(self, values: np.ndarray, axis: int = 0) -> np.ndarray:
        return values.mean(axis, keepdims=True) if self.has_positions else values

    def centred(self, within: np.ndarray, across: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Covariances of h - μ, from those of h: E (h - μ)(h - μ) = E h·h - 2·E h·μ + E μ·μ.

        The other units are independent of this one, so it is only 1/units of what μ shares with it.
        """

        def shared(S: np.ndarray) -> np.ndarray:
            return (self.mean(S, 0) + self.mean(S, 1) - self.mean(self.mean(S, 0), 1)) / self.units

        if self.samples == 1:
            return within - shared(within), across - shared(across)
        with_batch = shared((within + (self.samples - 1) * across) / self.samples)
        return within - with_batch, across - with_batch


def centre(x: Moments, span: Span, mean: np.ndarray) -> Result:
    """y = x - μ, where `mean` is E μ for each position."""
    before, m = np.outer(x.m, x.m), x.m - mean
    Q, C = (each + np.outer(m, m) for each in span.centred(x.Q - before, x.C - before))

    def backward(d: Gradient) -> Gradient:
        G, K = span.centred(d.G, d.K)
        return d._replace(G=G, K=K)

    y = x._replace(m=m, Q=Q, C=C)
    return y._replace(finite=x.finite.times(covariance_std=x.q / (y.q or 1))), [backward]


def divide(x: Moments, std: np.ndarray) -> Result:
    """y = x/σ, with a σ for each position."""
    variance = np.outer(std, std)
    y = x._replace(m=x.m / std, Q=x.Q / variance, C=x.C / variance)
    return y, [lambda d: d.times(*[1 / np.outer(std, std)] * 2)]


def normalized(y: Moments, span: Span) -> Result:
    """The refinements for a signal that has just been divided by its own spread.

    That takes away whatever chance did to its size, and the scatter is now the gradient's. And the
    σ² of a few values is a χ² with ν degrees of freedom, so E 1/σ² is ν/(ν - 2) too large. The
    gradient also loses its part along y, one of n directions. In an MLP, ν = n = batch - 1.
    """
    variance, factor = y.finite.variance, 1.0
    if y.q >= 0.5 and (span.samples > 1 or span.has_positions):  # or else ε divides, or a LayerNorm
        freedom = n = span.samples * span.units * (len(y.m) if span.has_positions else 1) - 1
        if span.has_positions:  # neighbours are alike, and so count for less
            freedom = span.samples * span.units * y.Q.trace() ** 2 / np.vdot(y.Q, y.Q)
        factor = freedom / (freedom - 2) * (1 - 1 / n) if freedom > 2 else math.inf

    def backward(d: Gradient) -> Gradient:
        finite = d.finite._replace(inflation=d.finite.inflation * factor, excess_gain=1.0)
        assume(finite.inflation <= LARGEST_INFLATION, "the batch is too small for so many norms")
        return d.times(factor, factor)._replace(finite=finite.plus(variance))

    return y._replace(finite=FiniteSize(covariance_std=y.finite.covariance_std)), [backward]
