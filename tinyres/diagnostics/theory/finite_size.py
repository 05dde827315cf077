"""What finite size adds to the theory: a band around each number, and the ways in which it fails.

With n units a layer's mean square is only near q. Each layer multiplies it by a chance factor, so
the variances of their logarithms add up, until a norm takes the size away.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

LARGEST_CHANCE = 4.0  # one layer's variance of ln g. Beyond it, under one unit passes a gradient


class FiniteSize(NamedTuple):
    # Of ln q or ln g, from one draw of the weights to the next.
    variance: float = 0.0
    # Forward: by how much a difference in size between two samples has been magnified. GELU does
    # that, and then no one q describes them all.
    drift: float = 1.0
    # Forward: the standard deviation of Q[p, q]/q from sample to sample. Two tokens are the same
    # word in one sentence and not in the next, which attention notices.
    covariance_std: float = 0.0
    # Backward: by how much the signal outgrows the gradient, as when means pile up along a skip.
    # 1/n of a gradient lies along the signal and grows with it, so this must stay well below n.
    excess_gain: float = 1.0
    # Backward: by how much norms that see only a few values have raised g.
    inflation: float = 1.0

    @property
    def scatter(self) -> float:
        """The standard deviation of ln(RMS), which is half of ln q."""
        return self.variance**0.5 / 2

    def plus(self, variance: float) -> "FiniteSize":
        return self._replace(variance=self.variance + variance)

    def times(
        self, drift: float = 1.0, covariance_std: float = 1.0, excess_gain: float = 1.0
    ) -> "FiniteSize":
        """The two growths do not fall below 1, because every layer brings new chance."""
        drift, excess_gain = max(1.0, self.drift * drift), max(1.0, self.excess_gain * excess_gain)
        covariance_std *= self.covariance_std
        return FiniteSize(self.variance, drift, covariance_std, excess_gain, self.inflation)


def blend(terms: Sequence[FiniteSize], sizes: Sequence[float] | np.ndarray) -> FiniteSize:
    """That of a sum: its terms', weighted by their mean squares."""
    shares = np.divide(sizes, sum(sizes)) if sum(sizes) else np.full(len(sizes), 1 / len(sizes))
    return FiniteSize(*(shares @ np.array(terms)).tolist())


def relative_variance(values: np.ndarray, weights: np.ndarray) -> float:
    """Var/mean². The mean of n such values has 1/n of it: 2/n for the squares of Gaussians."""
    relative = values / max(values @ weights, 1e-308)
    return max(float(relative**2 @ weights) - 1, 0)
