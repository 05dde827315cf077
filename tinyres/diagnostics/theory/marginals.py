"""Where a unit is not Gaussian: the shape of its distribution, and where its gradient falls.

A weight layer's output is a sum of many terms, so it is Gaussian, and knows nothing of its
gradient. That fails where an activation or a max pooling reads anything else, as in the ResNet's
relu(x + F(x)), whose x is never negative. Two curves over a standard normal z make up for it:

    shape(z)    the unit is m + σ·shape(z). It rises with z, and is z itself for a Gaussian
    focus(z)    E δ² for a unit of that value, over E δ² for any

A later ReLU or max pooling sends gradient only to large values, so their focus is above 1. Those
are the very units that an earlier ReLU lets through.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

Refocus = Callable[[np.ndarray | None], np.ndarray | None]


def gaussian_grid(step: float) -> tuple[np.ndarray, np.ndarray]:
    """Even nodes with Gaussian weights. Gauss-Hermite's would miss a saturated tanh's slope."""
    count = math.ceil(7.5 / step)
    z = step * (np.arange(-count, count) + 0.5)
    density = np.exp(-z * z / 2)
    return z, density / density.sum()


GRID, WEIGHTS = gaussian_grid(0.04)
EVEN = np.ones_like(GRID)  # the focus of a gradient that is independent of the value
_BELOW = np.cumsum(WEIGHTS) - WEIGHTS / 2  # the share of the distribution below each node
_COARSE = slice(2, None, 4)  # for two variables at once


def at(curve: np.ndarray, z: np.ndarray) -> np.ndarray:
    """A curve's value at the nearest node: for many z, much faster than interpolation."""
    return curve.take(((z - GRID[0]) / (GRID[1] - GRID[0])).round().astype(int), mode="clip")


def shape_of(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray | None, np.ndarray]:
    """The shape of a distribution in which each value has that weight, and each value's z."""
    order = np.argsort(values, kind="stable")
    below = np.empty(len(values))
    below[order] = np.cumsum(weights[order]) - weights[order] / 2
    shape = np.interp(_BELOW, below[order], values[order])
    shape -= shape @ WEIGHTS
    spread = math.sqrt(shape**2 @ WEIGHTS)
    return shape / spread if spread else None, np.interp(below, _BELOW, GRID)


def normalized(focus: np.ndarray) -> np.ndarray | None:
    mean = focus @ WEIGHTS
    return focus / mean if 0 < mean < math.inf else None


def of_sum(
    shape_a: np.ndarray | None, shape_b: np.ndarray | None, a: np.ndarray, b: np.ndarray
) -> tuple[np.ndarray | None, list[Refocus]]:
    """`combine` for a + b. There is nothing to do if one is constant, or both are Gaussian."""
    if a[0] == a[-1] or b[0] == b[-1]:
        return shape_b if a[0] == a[-1] else shape_a, [lambda focus: focus] * 2
    if shape_a is None and shape_b is None:
        return None, [lambda focus: None] * 2
    return combine(np.add, a, b)


def combine(op: np.ufunc, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray | None, list[Refocus]]:
    """The shape of op(a, b) for independent a and b, and how its focus gets back to each.

    Every pair of values is tried. A value of a gets the mean focus of the results that it is in.
    """
    weights = WEIGHTS[_COARSE] / WEIGHTS[_COARSE].sum()
    results = op.outer(a[_COARSE], b[_COARSE])
    shape, z = shape_of(results.ravel(), np.outer(weights, weights).ravel())

    def refocus(z: np.ndarray, focus: np.ndarray | None) -> np.ndarray | None:
        if focus is None:
            return None
        return normalized(np.interp(GRID, GRID[_COARSE], np.interp(z, GRID, focus) @ weights))

    z = z.reshape(results.shape)
    return shape, [partial(refocus, z), partial(refocus, z.T)]


def focus_of(z: np.ndarray, gets: np.ndarray) -> np.ndarray | None:
    """From draws of the units that got a gradient: their z, and how much each got."""
    shares = np.linspace(0, 1, 21)  # into bins that hold equally many of all units
    totals, _ = np.histogram(np.interp(z, GRID, _BELOW), shares, weights=gets)
    return normalized(totals[(_BELOW * len(totals)).astype(int).clip(max=len(totals) - 1)])
