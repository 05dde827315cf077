"""Any elementwise function f of a random signal.

At one position, E f(h) and E f(h)² are integrals over a standard normal z. For two positions or
two samples, whose z have the correlation ρ, Mehler's formula does it without a double integral.
Expand f in the Hermite polynomials Hₖ(z), with the coefficients aₖ here and bₖ there. Then

    E f(h)·f(h′) = Σ aₖ·bₖ·ρᵏ

Backward multiplies δ by the slope, so G is multiplied by the same series for f′.
"""

import math
from collections.abc import Callable

import numpy as np

from . import marginals
from .finite_size import LARGEST_CHANCE, relative_variance
from .marginals import GRID, WEIGHTS
from .moments import Gradient, Map, Moments, Result, assume

Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # h → f(h), f′(h)

OWN_TERMS = 3  # of the series, for each position. The later ones are those of a typical position
ALL_TERMS = 48
_RHO = np.cos(np.linspace(math.pi, 0, 129))  # closest near ±1, where the series bends most
# One more term stands for all the rest, whose aₖ² fall as k^(-5/2) after a kink. These high powers
# decide how fast two nearly equal samples draw closer still.
_LATER = ALL_TERMS * np.linspace(0.0005, 0.9995, 1000) ** (-2 / 3)
_REST = (_RHO.clip(0)[:, None] ** _LATER).mean(1)
_POWERS = np.column_stack([_RHO[:, None] ** np.arange(ALL_TERMS), _REST])


def _hermite(z: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """values @ this gives their coefficients. The polynomials are scaled so that E Hₖ² = 1."""
    lengths = np.sqrt([float(math.factorial(k)) for k in range(ALL_TERMS)])
    return np.polynomial.hermite_e.hermevander(z, ALL_TERMS - 1) / lengths * weights[:, None]


_HERMITE = _hermite(GRID, WEIGHTS)


def activation(x: Moments, curve: Curve, units: int) -> Result:
    h, f, slope, z, weights = _on_grid(x, curve)
    hermite = _HERMITE if z is GRID else _hermite(z, weights)
    typical = int(np.argsort(x.Q.diagonal())[len(x.m) // 2])
    within, across = correlations(x)
    of_values, of_slopes = (_mehler(each, weights, hermite, typical) for each in (f, slope))
    y = x._replace(m=f @ weights, Q=of_values(within), C=of_values(across))
    # These two are kept until backward, and are most of the memory that a prediction takes.
    slopes_within, slopes_across = (of_slopes(rho).astype(np.float32) for rho in (within, across))

    def backward(d: Gradient) -> Gradient:
        d = d.times(slopes_within, slopes_across)

        # Refinements, all at a typical position.
        passing = slope**2 * (1 if d.focus is None else np.interp(z_out, GRID, d.focus))
        boost = passing @ weights / (slope**2 @ weights or 1)
        excess_gain = passed**2 * (f**2 @ weights) / ((h**2 @ weights) * (passing @ weights) or 1)
        chance = 3 * relative_variance(slope**2, weights) / units
        assume(chance <= LARGEST_CHANCE, "so much is saturated that gradients pass by chance")
        finite = d.finite.plus(chance).times(excess_gain=excess_gain)
        focus = marginals.normalized(np.interp(GRID, z, passing))
        return d.times(boost, boost)._replace(finite=finite, focus=focus)

    h, f, slope = (each[typical].copy() for each in (h, f, slope))
    shape, z_out = marginals.shape_of(f, weights)
    # How much of a change in ln q gets through: all of it in a ReLU, little in a saturated tanh.
    passed = float((h * f * slope) @ weights / (f**2 @ weights or 1))
    # The layer's own 2/n is the chance in the mean of h², which that in the mean of f² replaces.
    inherited = passed**2 * max(x.finite.variance - 2 / units, 0)
    finite = x.finite._replace(variance=inherited + relative_variance(f**2, weights) / units)
    kept = float(slopes_within.mean()) * x.q / (y.q or 1)  # of a change in Q[p, q]/q
    finite = finite.times(drift=passed, covariance_std=kept)
    return y._replace(finite=finite, shape=shape), [backward]


def correlations(x: Moments) -> tuple[np.ndarray, np.ndarray]:
    """Those of z between two positions: within one sample, and across two."""
    means, spreads = np.outer(x.m, x.m), np.outer(x.std, x.std)
    spreads[spreads == 0] = math.inf
    within, across = (((each - means) / spreads).clip(-1, 1) for each in (x.Q, x.C))
    np.fill_diagonal(within, 1)
    if x.shape is None:
        return within, across
    # These are the correlations of shape(z). Mehler's formula, read backwards, gives those of z.
    of_shape = np.maximum.accumulate(_POWERS @ _squared_terms(x.shape, WEIGHTS, _HERMITE))
    return np.interp(within, of_shape, _RHO), np.interp(across, of_shape, _RHO)


def _on_grid(x: Moments, curve: Curve) -> tuple[np.ndarray, ...]:
    """h, f(h) and f′(h), each (positions, nodes), and the nodes with their weights."""
    z, weights, std = GRID, WEIGHTS, x.std
    while True:
        shape = z if x.shape is None else np.interp(z, GRID, x.shape)
        h = x.m[:, None] + std[:, None] * shape
        if x.shape is not None:  # what a ReLU had set to 0 stays 0, at every position
            is_zero = (abs(h) < 1e-3 * std[:, None]).any(0)
            h[:, is_zero & (np.gradient(shape) == 0)] = 0
        f, slope = curve(h)
        assume(np.isfinite([f, slope]).all(), "an activation is not finite over its input's range")
        # If the slopes do not add up to the rises, f bends between the nodes, as a far-driven tanh.
        rises = np.diff(f)
        missed = abs(rises - np.diff(h) * (slope[:, 1:] + slope[:, :-1]) / 2) @ weights[1:]
        if missed.sum() <= 0.02 * (abs(rises) @ weights[1:]).sum():
            return h, f, slope, z, weights
        if np.diff(h).max() < 0.1:  # the nodes are close, so f jumps. That is fine, but no spike
            for each, spike in ((f, "has a pole"), (slope, "is almost a step")):
                fine, coarse = each**2 @ weights, 3 * each[:, 1::3] ** 2 @ weights[1::3]
                assume(abs((fine - coarse).sum()) <= 0.3 * fine.sum(), f"an activation {spike}")
            return h, f, slope, z, weights
        assume(h.size <= 1e6 and len(z) <= 5e4, "a huge input makes an activation act as a step")
        z, weights = marginals.gaussian_grid((z[1] - z[0]) / 4)


def _mehler(values: np.ndarray, weights: np.ndarray, hermite: np.ndarray, typical: int) -> Map:
    """The function from the matrix of correlations to that of E f·f."""
    a = values @ hermite[:, :OWN_TERMS]  # (positions, terms)
    rest = np.sqrt(np.maximum(values**2 @ weights - (a**2).sum(1), 0))
    later = _squared_terms(values[typical], weights, hermite)[OWN_TERMS:]
    tail = _POWERS[:, OWN_TERMS:] @ later / later.sum() if later.any() else _RHO**OWN_TERMS

    def series(rho: np.ndarray) -> np.ndarray:
        first = sum(np.outer(terms, terms) * rho**k for k, terms in enumerate(a.T))
        return first + np.outer(rest, rest) * np.interp(rho, _RHO, tail)

    return series


def _squared_terms(values: np.ndarray, weights: np.ndarray, hermite: np.ndarray) -> np.ndarray:
    """Each aₖ², and then what they leave of E f²."""
    squares = (values @ hermite) ** 2
    return np.append(squares, max(values**2 @ weights - squares.sum(), 0))
