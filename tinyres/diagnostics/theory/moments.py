"""Mean-field theory: the few numbers that describe a wide layer with random weights.

In such a layer all units are alike, so one typical unit describes them all.
Let h be that unit at the position p (a pixel or a token), h′ the same on another sample, and δ and
δ′ their gradients. The means are over the units, the samples and the draw of the weights:

    m[p] = E h[p]       Q[p, q] = E h[p]·h[q]           C[p, q] = E h[p]·h′[q]
                        G[p, q] = Σ E δ[p]·δ[q]         K[p, q] = Σ E δ[p]·δ′[q]

G and K are summed over the units, so they add up however a layer's units are divided among its
readers. An MLP has one position, and these are five numbers. The off-diagonals are there for
pooling and attention, which mix positions, and C and K for BatchNorm, which mixes samples.

A rule takes its inputs' Moments. It returns the output's, and for each input a function that takes
the Gradient back: it is an op with its rules, on statistics. docs/diagnostics.md derives them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .finite_size import FiniteSize
from .marginals import GRID
from .weight_sharing import Alignment


class NoTheory(Exception):
    """An assumption does not hold here. The message says which, unless no rule fits at all."""


def assume(holds: object, otherwise: str = "") -> None:
    """A condition of the formula that follows. Where it fails, the theory gives no number."""
    if not holds:
        raise NoTheory(otherwise)


def checked(value: Any) -> Any:
    """The value, unless it is a NoTheory that was kept in its place. That is raised."""
    if isinstance(value, NoTheory):
        raise value
    return value


class Moments(NamedTuple):
    m: np.ndarray  # (positions,)
    Q: np.ndarray  # (positions, positions)
    C: np.ndarray
    # Refinements, which a first reading can pass over.
    finite: FiniteSize = FiniteSize()
    shape: np.ndarray | None = None  # None for a Gaussian: see marginals.py
    alignment: Alignment = {}

    @property
    def q(self) -> float:
        """The mean square, over all positions."""
        return float(self.Q.trace()) / len(self.m)

    @property
    def c(self) -> float:
        """The mean product of two samples. So c/q is the cosine between them."""
        return float(self.C.trace()) / len(self.m)

    @property
    def own_share(self) -> float:
        """The part of q that the positions do not have in common."""
        return 1 - float(self.Q.mean()) / (self.q or 1)

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(np.maximum(self.Q.diagonal() - self.m**2, 0))

    def typical_values(self) -> np.ndarray:
        """Those of a unit at an average position, one for each node of the GRID."""
        shape = GRID if self.shape is None else self.shape
        return self.m.mean() + np.sqrt(np.mean(self.std**2)) * shape


class Gradient(NamedTuple):
    G: np.ndarray
    K: np.ndarray
    finite: FiniteSize = FiniteSize()
    focus: np.ndarray | None = None  # None if δ is independent of the unit's value: marginals.py
    alignment: Alignment = {}

    @property
    def g(self) -> float:
        return float(self.G.trace()) / len(self.G)

    def times(self, within: np.ndarray | float, across: np.ndarray | float) -> "Gradient":
        """δ is multiplied by something of these second moments."""
        return self._replace(G=within * self.G, K=across * self.K)


Result = tuple[Moments, Sequence[Callable[[Gradient], Gradient]]]
Rule = Callable[..., Result]
Map = Callable[[np.ndarray], np.ndarray]


def moments_of(values: np.ndarray) -> Moments:
    """Of real numbers, (samples, positions, units). One sample stands for a constant."""
    samples, positions, units = values.shape
    columns = values.transpose(1, 0, 2).reshape(positions, -1).astype(np.float64)
    mean = values.mean(0, dtype=np.float64)
    Q, all_pairs = columns @ columns.T / (samples * units), mean @ mean.T / units
    C = Q if samples == 1 else (samples * all_pairs - Q) / (samples - 1)  # without a sample's own
    finite = FiniteSize(covariance_std=_covariance_std(values) if samples > 1 else 0.0)
    return Moments(mean.mean(1), Q, C, finite)


def gradient_of(values: np.ndarray) -> Gradient:
    """The same for a gradient, which is summed over the units."""
    each = moments_of(values)
    return Gradient(values.shape[2] * each.Q, values.shape[2] * each.C)


def _covariance_std(values: np.ndarray) -> float:
    """See `FiniteSize`. Independent units would give 1/√units, and the next layer adds that."""
    few = values[:, :: values.shape[1] // 32 + 1].astype(np.float64)
    few /= np.linalg.norm(few, axis=2, keepdims=True) + 1e-30
    few -= few.mean(1, keepdims=True)  # what all tokens share, a softmax ignores
    variance = (few @ few.mT).var(0)[~np.eye(few.shape[1], dtype=bool)]
    return max(float(variance.sum()) / (len(variance) or 1) - 1 / few.shape[2], 0) ** 0.5


def root(matrix: np.ndarray) -> np.ndarray:
    """R with R·Rᵀ = matrix, so that R·z has that covariance if z is standard normal."""
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T
