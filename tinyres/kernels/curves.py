"""Smooth activations for arrays, in few passes. Most give their slope along with their value."""

import functools
import math
from typing import Any

import numpy as np

from .arrays import Array, Shape, is_on_gpu, module_of
from .gpu.launch import evaluate
from .masks import one_or
from .sums import total

FAR = 1000.0  # from here on every gate is exactly 0 or 1. Further out a product could be ∞·0
_PEAK = 1 / math.sqrt(2 * math.pi)  # of the bell curve φ
_CDF = "erfc(x * T(-0.7071067811865476)) / 2"  # Φ in CUDA C, which has erfc
_PIECE = 2**18  # bytes


def sigmoid(x: Array) -> Array:
    with np.errstate(over="ignore"):  # 1/∞ = 0 is the right answer
        return 1 / (1 + module_of(x).exp(-x))


def softplus(x: Array) -> Array:
    """ln(1 + eˣ), written so that it cannot overflow."""
    xp = module_of(x)
    return xp.maximum(x, 0) + xp.log1p(xp.exp(-abs(x)))


def softmax(x: Array, over: Shape) -> tuple[Array, Array, Array]:
    """eᶻ/Σeᶻ, z and Σeᶻ, where z is x minus its maximum."""
    start = {} if is_on_gpu(x) else {"initial": -np.inf}  # which halves NumPy's time
    z = x - x.max(over, keepdims=True, **start) if x.size else x
    value = module_of(x).exp(z)
    value /= (whole := total(value, over))
    return value, z, whole


def elu(x: Array, alpha: float) -> tuple[Array, Array]:
    """The slope takes an eˣ of its own. Far below 0, (eˣ - 1) + 1 would round to nothing."""
    xp, below = module_of(x), x.clip(-FAR, 0)
    slope = xp.exp(below) * one_or(x > 0, x.dtype.type(alpha))
    return x.clip(0, np.inf) + alpha * xp.expm1(below), slope


def gated(x: Array, a: float, b: float) -> tuple[Array, Array]:
    """x·σ(u) for u = a·x + b·x³, and its slope σ·(1 + x·u′·(1 - σ))."""
    near = x.clip(-FAR, FAR)
    u = near * (a + b * near * near) if b else a * near
    gate = sigmoid(u)
    x_times_du = 3 * u - 2 * a * near if b else u
    return x.clip(-FAR, np.inf) * gate, gate * (1 + x_times_du * (1 - gate))


def gelu(x: Array) -> tuple[Array, Array]:
    """x·Φ(x), and its slope Φ + x·φ."""
    if is_on_gpu(x):
        x_times_bell = f"fmin(fmax(x, T(-{FAR})), T({FAR})) * exp(x * x / -2) * T({_PEAK})"
        return evaluate(f"(x < -{FAR} ? T(-0.0) : x) * {_CDF}", f"{_CDF} + {x_times_bell}", x=x)
    try:
        return _gelu_in_pieces(x)
    except FloatingPointError:  # ∞·0. That is too rare to clip every x for
        value, slope = _gelu_in_pieces(x.clip(-FAR, FAR))
        return np.where(x > FAR, x, value), slope


@np.errstate(over="ignore", invalid="raise")
def _gelu_in_pieces(x: Array) -> tuple[Array, Array]:
    """Two dozen passes are quicker on pieces that stay in the cache."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    with np.nditer([x, None, None], flags, buffersize=_PIECE // x.itemsize) as pieces:
        for piece, value, slope in pieces:
            gate, bell = _cdf_and_bell(piece)
            np.multiply(piece, gate, out=value)
            bell *= piece
            bell *= _PEAK
            np.add(bell, gate, out=slope)
        return pieces.operands[1], pieces.operands[2]


def normal_cdf(x: Array) -> Array:
    """Φ(x)"""
    if is_on_gpu(x):
        return evaluate(_CDF, x=x)
    return _cdf_and_bell(x.reshape(-1).clip(-FAR, FAR))[0].reshape(x.shape)


# NumPy has no Φ. Python's math.erfc is exact but takes one number at a time, so a polynomial is
# fitted to it once. The tail Φ(-x) is e^(-x²/2) times a gentle curve, and gentler still as a
# function of t = 1/(x + 2.75).


@functools.cache
def _coefficients(itemsize: int) -> list[float]:
    """From the highest power down to the first. The fit ends where the tail underflows."""
    end, degree = (37, 26) if itemsize == 8 else (12.5, 7)
    x, powers = end * np.linspace(0, 1, 200) ** 3, np.arange(degree, 0, -1)  # dense where it bends
    curve = np.array([math.erfc(each / math.sqrt(2)) / 2 * math.exp(each**2 / 2) for each in x])
    terms = (2.75 / (x[:, None] + 2.75)) ** powers / curve[:, None]  # so that errors are relative
    fit = np.zeros(degree)
    for _ in range(2):  # the second round fits what rounding left of the first
        fit += np.linalg.lstsq(terms, 1 - terms @ fit, rcond=1e-16)[0]
    return (fit * 2.75**powers).tolist()


def _cdf_and_bell(x: Array) -> tuple[Array, Array]:
    """Φ(x) and e^(-x²/2), for a vector. Most passes are in place, which takes half the time."""
    highest, *others = _coefficients(x.itemsize)
    t, tail = np.abs(x, out=_aligned_like(x)), _aligned_like(x)
    t += 2.75
    np.multiply(np.divide(1, t, out=t), highest, out=tail)
    for coefficient in others:  # Horner's scheme
        tail += coefficient
        tail *= t
    bell = np.square(x, out=t)
    bell *= -0.5
    tail *= np.exp(bell, out=bell)
    tail -= (x > 0).astype(x.dtype)  # Φ(x) = 1 - Φ(-x)
    return np.abs(tail, out=tail), bell


def _aligned_like(x: Array) -> Array:
    """An empty vector that starts with a line of the cache, so that no wide write straddles two."""
    spare = np.empty(len(x) + 64, x.dtype)
    return spare[-spare.ctypes.data % 64 // x.itemsize :][: len(x)]
