"""What the exercises of the first part are tried on. Each yields dicts of arguments.

The plainest come first: `product` counts through its first choices last. So if an option is set in
the first input that fails, the mistake has to do with that option. The hints rely on this.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from ..textbook.conv import im2col

Inputs = Iterator[dict[str, Any]]

NO_YES = (False, True)
EPS = (1e-5, 0.25)


def all_of(inputs: Callable[[], Inputs]) -> Inputs:
    """First whole numbers, which a student can follow by hand. Then fractions, which hide less."""
    yield from inputs()
    random = np.random.default_rng(0)
    for arguments in inputs():
        floats = {name: x for name, x in arguments.items() if getattr(x, "dtype", "") == "float64"}
        small = {name: x * random.integers(1, 40, x.shape) / 100 for name, x in floats.items()}
        if small:
            yield arguments | {name: np.array(x) for name, x in small.items()}


def shown(value: Any) -> str:
    if not isinstance(value, np.ndarray | np.generic):
        return str(value)
    text = np.array2string(np.asarray(value), 56, precision=6, suppress_small=True, threshold=100)
    one_line = " ".join(text.split())
    text = one_line if len(one_line) <= 36 else re.sub(r"\n+", "\n", text)
    return f"{text}   shape {value.shape}" if value.ndim > 1 else text


def every(**choices: Sequence) -> Callable[[], Inputs]:
    """For arguments that need no preparing: each combination of their choices."""
    return lambda: (dict(zip(choices, each, strict=True)) for each in product(*choices.values()))


def counting(*shape: int, start: float = 1) -> np.ndarray:
    """1, 2, 3, … in that shape, so that one can see where each entry went."""
    return (start + np.arange(math.prod(shape), dtype=float)).reshape(shape)


def signed(*shape: int, start: float = 2) -> np.ndarray:
    """2, -3, 4, … in that shape. A 0, a 1 or equal entries would hide mistakes."""
    return np.array(counting(*shape, start=start) * (-1) ** counting(*shape, start=0))


ARRAYS = [signed(), signed(2, 1), signed(2, 3)]
# e¹⁰⁰⁰ overflows, and 0 is the ReLU's kink.
one_array = every(x=[np.array(k * x) for k in (1, -1, 0.25, 1000, 0.001, 0) for x in ARRAYS])
factors = every(a=ARRAYS, b=[signed(start=3), signed(2, 1, start=3), signed(3, start=3), 2])

WEIGHTS = [(2, 3), (5, 1), (2, 3, 3, 3), (3, 2, 2, 5)]
weight_shape = every(weight_shape=WEIGHTS)
kaiming = every(weight_shape=WEIGHTS, a=(0, 0.5, 3), mode=("fan_in", "fan_out"))
variance = every(weight_shape=[(200, 250), (20, 25, 10, 10)], variance=(4, 0.25))
depth = every(blocks=(2, 1, 7, 100), layers_per_branch=(2, 3, 5))


def broadcast() -> Inputs:
    shapes = [(), (2,), (1,), (3, 3), (1, 3), (3, 1), (1, 1), (2, 1, 3), (1, 2, 1)]
    for shape, front, repeats in product(shapes, [(), (2,), (1,), (3, 2)], (1, 3)):
        stretched = [repeats if length == 1 else length for length in shape]
        yield {"grad": counting(*front, *stretched), "shape": shape}


PROGRAMS = [  # they use some tensors twice, broadcast others, and go deeper than recursion does
    "y = a + a",
    "y = a * b",
    "c = a * a\ny = c * c",
    "c = a * b\nd = c * b\ny = c + d",
    "c = a * b\nd = c * b\ny = d + c",
    "c = b * b\nd = a * b\ne = c + d\ny = e + c",
    "y = a\nfor _ in range(3): y = y + y * b",
    "y = a\nfor _ in range(1100): y = y + a",
]
START = "a = Tensor(2)\nb = Tensor([1, -1.5])\n"
program = every(backward_calls=(1, 2), program=[START + lines for lines in PROGRAMS])


def linear() -> Inputs:
    for has_bias, batch, inputs, outputs in product(NO_YES, (1, 2, 3), (1, 2), (1, 2, 3)):
        bias = signed(outputs) if has_bias else None
        yield {"x": signed(batch, inputs), "weight": signed(outputs, inputs, start=3), "bias": bias}


def classification() -> Inputs:
    for scale, batch, classes, first in product((1, 1000), (1, 2, 3), (2, 3), (0, 1)):
        labels = (first + np.arange(batch)) % classes
        yield {"logits": scale * signed(batch, classes), "labels": labels}


def windows() -> Inputs:
    kernels, spare = [(2, 2), (1, 2), (3, 2)], [(0, 0), (1, 3), (4, 2)]
    choices = product([(1, 1), (2, 3)], (1, 2, 3), (0, 1, 3), kernels, spare)
    for batch_and_channels, stride, padding, kernel, more in choices:
        pixels = [max(1, side - 2 * padding) + n for side, n in zip(kernel, more, strict=True)]
        images = counting(*batch_and_channels, *pixels)
        yield {"images": images, "kernel": kernel, "stride": stride, "padding": padding}


def patch_gradients() -> Inputs:
    for images, kernel, stride, padding in map(dict.values, windows()):
        grad = counting(*im2col(images, kernel, stride, padding).shape)
        yield {"grad": grad, "shape": images.shape, "stride": stride, "padding": padding}


def convolution() -> Inputs:
    for bias, each in product((None, signed(2)), list(windows())[::4]):  # im2col had them all
        x, kernel, stride, padding = each.values()
        weight = signed(2, x.shape[1], *kernel)
        yield {"x": x, "weight": weight, "bias": bias, "stride": stride, "padding": padding}


def descent() -> Inputs:
    """Two weights, and for each step a gradient of each."""
    for momentum, steps, lr in product((0, 0.5, 0.9), (1, 2, 3), (0.1, 0.5)):
        gradients = signed(steps, 2, start=3)
        yield {"weights": signed(2), "gradients": gradients, "lr": lr, "momentum": momentum}


def standardization() -> Inputs:
    axes = {(3,): (0,), (3, 2): (0,), (2, 3): (-1,), (2, 2, 2): (0, 2)}  # by shape
    for eps, (shape, over) in product(EPS, axes.items()):
        yield {"x": signed(*shape), "over": over, "eps": eps}


def layer_norm() -> Inputs:
    for eps, shape, batch in product(EPS, [(3,), (2, 2)], [(1,), (2,), (2, 2)]):
        learned = {"weight": signed(*shape), "bias": signed(*shape, start=3)}
        yield {"x": signed(*batch, *shape), "normalized_shape": shape, **learned, "eps": eps}


def batch_norm() -> Inputs:
    choices = product(EPS, (0.1, 0.25), [(), (1, 2), (2, 2)], (True, False), (1, 2))
    for eps, momentum, pixels, training, channels in choices:
        running = {"running_mean": signed(channels), "running_var": counting(channels, start=4)}
        learned = {"weight": signed(channels, start=3), "bias": signed(channels, start=5)}
        options = {"training": training, "momentum": momentum, "eps": eps}
        yield {"x": signed(3, channels, *pixels), **running, **learned, **options}


def block() -> Inputs:
    """The branch is a linear map, and so is the shortcut if there is one."""
    for scale, has_shortcut, n in product((1.0, 0.5), NO_YES, (1, 2)):
        shortcut = signed(n, n, start=5) if has_shortcut else None
        weights = {"branch_weight": signed(n, n, start=3), "shortcut_weight": shortcut}
        yield {"x": signed(n, n), **weights, "scale": scale}
