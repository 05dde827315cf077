"""What the theory asks of weights: that they look freshly drawn, and each for its own layer."""

import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from ...core import constant
from ..recording import Recording
from ..steps import Step, host, rms
from ..theory.moments import NoTheory, assume

MOST_COPIES = 48  # as many as the estimate in theory/weight_sharing.py was tried on


def variance_of(weight: np.ndarray) -> float:
    """E w², if the weights could be independent draws around 0. An identity shows in the trace."""
    matrix, variance = _standardized(weight)
    assume(math.isfinite(variance), "the weights are not finite")
    if variance:
        assume(not _has_copies(matrix), "the weights are not random: units are copies or opposites")
        diagonal = matrix.reshape(weight.shape).diagonal()
        is_constant = matrix.size > 1 and not np.ptp(matrix[0]) and not np.ptp(matrix)
        is_identity = abs(diagonal.sum()) > 6 * math.sqrt(diagonal.size)
        is_random = not (is_constant or is_identity or _stretches(matrix))
        assume(is_random, "the weights are not random, but trained, constant or an identity")
    return variance


def is_stretched(weight: np.ndarray) -> bool:
    """Whether it has a direction of its own, other than from a common offset or equal units."""
    matrix, variance = _standardized(weight - weight.mean())
    return 0 < variance < math.inf and not _has_copies(matrix) and _stretches(matrix)


def _standardized(weight: np.ndarray) -> tuple[np.ndarray, float]:
    matrix = weight.reshape(len(weight), -1)
    size = rms(constant(matrix))
    return np.asarray(matrix / (size or 1), np.float32), size * size


def _some_image(matrix: np.ndarray) -> np.ndarray:
    return matrix @ np.random.default_rng(0).standard_normal(matrix.shape[1], dtype=np.float32)


def _has_copies(matrix: np.ndarray) -> bool:
    sizes = np.sort(abs(_some_image(matrix)))
    return bool(np.sum(np.diff(sizes) < 1e-6 * sizes[1:]) > len(matrix) / 4)


def _stretches(matrix: np.ndarray) -> bool:
    """A random r × n matrix stretches no direction by much more than σ·(√r + √n)."""
    image = _some_image(matrix)
    for _ in range(8):  # power iteration
        image = matrix @ (image / math.sqrt(image @ image) @ matrix)
    return bool((image @ image) ** 0.25 > sum(map(math.sqrt, matrix.shape)) + 5)


def copies_in(run: Recording) -> dict[Step, Hashable]:
    """For each layer whose weights another has too: a name for those weights, or a NoTheory.

    There is a rule only for a Transformer's branches. An embedding may be read any number of times.
    """
    uses: dict[Hashable, list[Step]] = defaultdict(list)
    for step in run.layers:
        if step.weight is not None and step.depth and step.op.kind == "product":
            values = host(step.weight)
            low, high = values.min(), values.max()
            if low < high:  # a fingerprint, which a transposed copy has too
                uses[values.size, low, high, f"{values.sum(dtype=float):.8e}"].append(step)

    in_branches = {step for block in run.sums for step in run.steps[block.fork.index : block.index]}
    in_branches -= set(run.trunk)
    has_attention = any(step.op.kind == "softmax" for step in in_branches)
    copies: dict[Step, Hashable] = {}
    for name, steps in uses.items():
        if not (has_attention and in_branches.issuperset(steps)):
            name = NoTheory("a weight is used twice, as in an RNN, so its steps are dependent")
        elif len(steps) > MOST_COPIES:
            name = NoTheory(f"more than {MOST_COPIES} layers start as copies of one another")
        copies |= dict.fromkeys(steps, name) if len(steps) > 1 else {}
    return copies
