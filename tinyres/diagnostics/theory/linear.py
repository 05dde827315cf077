"""The rules for steps that are linear in each input: layers, mixing, scaling, sums and products.

In each rule the formula comes first. A first reading can stop at "Refinements".
"""

import math
from collections.abc import Hashable
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from . import marginals
from .finite_size import FiniteSize, blend
from .moments import Gradient, Map, Moments, Result, assume
from .weight_sharing import BACKWARD_CORRELATION, FORWARD_CORRELATION, aligned_sum, faded


class Layer(NamedTuple):
    units: int
    inputs: int  # the units that each of them reads
    taps: int  # and at how many positions
    variance: float  # of the weights
    bias: np.ndarray
    copy_of: Hashable  # the same for all layers that have the same weights, if there are any
    gather: Map = np.asarray  # sums a matrix over those positions: a convolution's window
    spread: Map = np.asarray  # hands a matrix back to those positions


def weight_layer(x: Moments, layer: Layer) -> Result:
    """y = Σ w·x + b. Different weights are independent, so only the squares of the terms remain:

    Q ← fan_in·Var(w)·Q + E b²          G ← fan_in·Var(w)·G, or per unit fan_out·Var(w)·g
    """
    gain, from_bias = layer.inputs * layer.variance, float(np.mean(layer.bias**2))
    Q, C = gain * layer.gather(x.Q) + from_bias, gain * layer.gather(x.C) + from_bias
    y = Moments(np.full(len(Q), layer.bias.mean()), Q, C)

    def backward(d: Gradient) -> Gradient:
        G, K = gain * layer.spread(d.G), gain * layer.spread(d.K)

        # Refinements.
        is_free = d.finite.excess_gain <= max(layer.inputs / 2, 8)
        assume(is_free, "with no norm, a mean piles up on the skip path, and drags the gradient")
        finite = d.finite.plus(2 / layer.inputs).times(excess_gain=share)
        return Gradient(G, K, finite, None, faded(own, BACKWARD_CORRELATION))

    share = 1 - from_bias / (y.q or 1)  # of the output, that comes from the input
    by_chance = x.own_share / math.sqrt(layer.inputs * layer.taps)
    finite = x.finite._replace(covariance_std=math.hypot(x.finite.covariance_std, by_chance))
    finite = finite.times(drift=share, covariance_std=share).plus(2 / layer.units)
    own = {layer.copy_of: 1.0} if layer.copy_of else {}
    repeated = 1 - share * (1 - FORWARD_CORRELATION)
    return y._replace(finite=finite, alignment=faded(own, repeated)), [backward]


def mix(x: Moments, A: np.ndarray) -> Result:
    """y = A·x over the positions, as in a mean, a slice or padding: Q ← A·Q·Aᵀ, G ← Aᵀ·G·A."""
    y = x._replace(m=A @ x.m, Q=A @ x.Q @ A.T, C=A @ x.C @ A.T)

    def backward(d: Gradient) -> Gradient:
        return Gradient(A.T @ d.G @ A, A.T @ d.K @ A, d.finite, None if is_sum else d.focus)

    # Refinements.
    is_sum = (np.count_nonzero(A, axis=1) > 1).any()  # and so near a Gaussian
    return y._replace(shape=None) if is_sum else y, [backward]


def regroup(x: Moments, at: np.ndarray, shares: np.ndarray, units: np.ndarray) -> Result:
    """Units become positions or the reverse, as in flatten, or when a vector is read as an image.

    A share of the new units has the old positions in each row of `at`, where -1 is padding. Two
    new positions covary only if they come from the same old unit.
    """
    pairs, is_same = (at[:, :, None], at[:, None]), units[:, None] == units
    m = np.append(x.m, 0)[at]
    Q, C = (np.where(is_same, np.pad(S, (0, 1))[pairs], m[..., None] * m[:, None]) for S in x[1:3])

    def spread(G: np.ndarray) -> np.ndarray:
        total = np.zeros((len(x.m) + 1,) * 2)
        np.add.at(total, pairs, np.multiply.outer(shares, is_same * G))
        return total[:-1, :-1]

    y = x._replace(m=shares @ m, Q=np.tensordot(shares, Q, 1), C=np.tensordot(shares, C, 1))
    return y, [lambda d: d._replace(G=spread(d.G), K=spread(d.K))]


def identity(x: Moments) -> Result:
    return x, [lambda d: d]


def detach(x: Moments) -> Result:
    return x, [lambda d: d.times(0.0, 0.0)]


def scale(x: Moments, factor: float, shift: float = 0.0) -> Result:
    """y = factor·x + shift, for a factor that is not negative."""
    m = factor * x.m
    cross = shift * (m[:, None] + m) + shift**2 if shift else 0
    y = x._replace(m=m + shift, Q=factor**2 * x.Q + cross, C=factor**2 * x.C + cross)
    return y, [lambda d: d.times(factor**2, factor**2)]


def dropout(x: Moments, p: float, units: int) -> Result:
    """A share 1 - p survives, times 1/(1 - p). Each has its own coin, so only squares grow."""
    odds = p / (1 - p)
    Q = x.Q + odds * np.diag(x.Q.diagonal())

    def backward(d: Gradient) -> Gradient:
        d = d._replace(G=d.G + odds * np.diag(d.G.diagonal()))

        # Refinements.
        if d.focus is not None:  # only that on the survivors counts
            focus = np.interp(z[:-1], marginals.GRID, d.focus)
            boost = float(focus @ marginals.WEIGHTS)
            d = d.times(boost, boost)._replace(focus=marginals.normalized(focus))
        return d._replace(finite=d.finite.plus(chance), alignment=faded(d.alignment, 1 - p))

    values, weights = np.append(x.typical_values(), 0), np.append((1 - p) * marginals.WEIGHTS, p)
    shape, z = marginals.shape_of(values, weights)
    chance = 3 * odds / units
    finite = x.finite.plus(chance).times(covariance_std=1 - p)
    return Moments(x.m, Q, x.C, finite, shape, faded(x.alignment, 1 - p)), [backward]


def add(a: Moments, b: Moments) -> Result:
    """Independent terms: E (a + b)² = E a² + E b² + 2·E a·E b. Each gets the whole gradient."""
    cross = np.outer(a.m, b.m) + np.outer(b.m, a.m)
    Q, C = a.Q + b.Q + cross, a.C + b.C + cross

    # Refinements.
    branch, trunk = sorted((a, b), key=lambda x: (len(x.alignment), x.q))
    kept, extra = aligned_sum(trunk.alignment, branch.alignment, trunk.q, branch.q)
    Q, C = Q + extra * branch.Q, C + extra * branch.C
    piled = 1 + float(cross.diagonal().mean()) / (a.q + b.q or 1)
    shape, focuses = marginals.of_sum(a.shape, b.shape, a.typical_values(), b.typical_values())

    def backward(refocus: marginals.Refocus, d: Gradient) -> Gradient:
        return d._replace(focus=refocus(d.focus), finite=d.finite.times(excess_gain=piled))

    y = Moments(a.m + b.m, Q, C, blend((a.finite, b.finite), (a.q, b.q)), shape, kept)
    return y, [partial(backward, refocus) for refocus in focuses]


def merge(a: Gradient, b: Gradient) -> Gradient:
    """The shares from two readers came through different weights, so their squares add."""
    G, K = a.G + b.G, a.K + b.K

    # Refinements.
    branch, trunk = sorted((a, b), key=lambda d: d.g)
    kept, extra = aligned_sum(trunk.alignment, branch.alignment, trunk.g, branch.g)
    G, K = G + extra * branch.G, K + extra * branch.K
    focuses = [d.g * (marginals.EVEN if d.focus is None else d.focus) for d in (a, b)]
    focus = marginals.normalized(focuses[0] + focuses[1])
    return Gradient(G, K, blend((a.finite, b.finite), (a.g, b.g)), focus, kept)


def multiply(a: Moments, b: Moments) -> Result:
    """Independent factors: their moments multiply, and each scales the other's gradient."""
    m, Q, C = a.m * b.m, a.Q * b.Q, a.C * b.C

    def backward(other: Moments, refocus: marginals.Refocus, d: Gradient) -> Gradient:
        d = d.times(other.Q, other.C)
        return d._replace(finite=d.finite.plus(other.finite.variance), focus=refocus(d.focus))

    # Refinements.
    shape, focuses = marginals.combine(np.multiply, a.typical_values(), b.typical_values())
    drift = sum(x.finite.drift for x in (a, b) if x.finite.variance and np.mean(x.m**2) < x.q / 2)
    covariance_std = sum(x.finite.covariance_std * (1 - y.own_share) for x, y in ((a, b), (b, a)))
    finite = FiniteSize(a.finite.variance + b.finite.variance, max(drift, 1), covariance_std)
    y = Moments(m, Q, C, finite, shape, a.alignment or b.alignment)
    return y, [partial(backward, b, focuses[0]), partial(backward, a, focuses[1])]


def mixture(shares: np.ndarray, *kinds: Moments) -> Result:
    """A unit that is of each kind with that chance, as after a concatenation."""
    pairs = list(zip(shares, kinds, strict=True))
    m, Q, C = (reduce(np.add, (share * x[n] for share, x in pairs)) for n in range(3))
    y = Moments(m, Q, C, blend([x.finite for x in kinds], shares * [x.q for x in kinds]))
    return y, [partial(Gradient.times, within=share, across=share) for share in shares]
