"""Activations and dropout for arrays, in few passes."""

import functools
import math
from types import ModuleType
from typing import Any

import numpy as np

from .arrays import Array, Shape, is_on_gpu, module_of
from .gpu.launch import evaluate, kernel
from .sums import total

FAR = 1000.0  # from here on every gate is exactly 0 or 1. Further out a product could be ∞·0
_PEAK = 1 / math.sqrt(2 * math.pi)  # of the bell curve φ
_CDF = "erfc(x * T(-0.7071067811865476)) / 2"  # Φ in CUDA C, which has erfc
_PIECE = 2**18  # bytes


# Zeroing part of an array, as ReLU, its gradient and dropout do


def positive_part(array: Array) -> Array:
    """maximum(array, 0). Against a lone number, NumPy's clip is twice as fast as its maximum."""
    if isinstance(array, np.ndarray) and array.dtype.kind == "f" and array.size > 2048:
        return array.clip(0, np.inf)
    return np.maximum(array, 0)  # which hands a CuPy array on to CuPy


def keep_where(mask: Array, array: Array) -> Array:
    """where(mask, array, 0), several times faster.

    `where` branches on every element, and the CPU guesses wrong half the time. Multiplying by the
    mask has no branch, but inf·0 is NaN. Multiplying the *bit patterns* as integers is exact.
    """
    if not isinstance(array, np.ndarray):
        return module_of(array).where(mask, array, array.dtype.type(0))
    bits = array.view(f"i{array.itemsize}")
    if mask.shape == bits.shape and mask.ndim == 4:
        # The mask comes from the forward pass. Taking on its memory order here keeps the backward
        # pass in the order that convolution likes, too.
        bits = in_order_of(mask, bits)
    return (bits * mask).view(array.dtype)


def in_order_of(model: Array, array: Array) -> Array:
    """The array, with its axes laid out in memory as the model's are. It has the model's shape."""
    if np.argsort(array.strides).tolist() == np.argsort(model.strides).tolist():
        return array
    copy = np.empty_like(model, array.dtype)
    copy[...] = array
    return copy


def random_mask(shape: Shape, probability: float, key: np.uint64, xp: ModuleType) -> Array:
    """True with that probability: key + position, scrambled by the SplitMix64 generator's steps."""
    stride, mixes = 0x9E3779B97F4A7C15, ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB))
    limit = np.uint64(min(int(probability * 2**64), 2**64 - 1))
    if xp is not np:
        steps = "".join(f"key = (key ^ key >> {shift}) * {factor}ULL; " for shift, factor in mixes)
        code = f"unsigned long long key = first + i * {stride}ULL; {steps} heads = key < limit"
        flip = kernel(
            "ElementwiseKernel", "coins", "uint64 first, uint64 limit", "bool heads", code
        )
        return flip(key, limit, xp.empty(shape, bool))
    bits = np.arange(math.prod(shape), dtype=np.uint64)
    bits *= stride
    bits += key
    for shift, factor in mixes:
        bits ^= bits >> shift
        bits *= factor
    return (bits < limit).reshape(shape)


def one_or(mask: Array, other: Array) -> Array:
    """where(mask, 1, other), in other's dtype and without a branch."""
    result = ~mask * other
    result += mask
    return result


# Smooth activations. Most give their slope along with their value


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
        with np.errstate(over="ignore", invalid="raise"):
            return _gelu_in_pieces(x)
    except FloatingPointError:  # ∞·0. That is too rare to clip every x for
        value, slope = _gelu_in_pieces(x.clip(-FAR, FAR))
        return np.where(x > FAR, x, value), slope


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
    t = np.abs(x)
    t += 2.75
    tail = highest * np.divide(1, t, out=t)
    for coefficient in others:  # Horner's scheme
        tail += coefficient
        tail *= t
    bell = np.square(x, out=t)
    bell *= -0.5
    tail *= np.exp(bell, out=bell)
    tail -= (x > 0).astype(x.dtype)  # Φ(x) = 1 - Φ(-x)
    return np.abs(tail, out=tail), bell
