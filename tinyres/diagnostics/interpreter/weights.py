"""What the theory asks of weights: that they look freshly drawn, and each for its own layer."""

import math
from collections import defaultdict
from collections.abc import Hashable

import numpy as np

from ..recording import Recording
from ..steps import Step
from ..theory.moments import NoTheory
from ..theory.weight_sharing import MOST_COPIES
from .signals import host


class Trained(NoTheory):
    """The weights have a direction of their own."""


def variance_of(weight: np.ndarray) -> float:
    """E w², if the weights could be independent draws around 0.

    A random r × n matrix stretches no direction by much more than σ·(√r + √n). Training, or one
    value throughout, builds a direction that it stretches further; an identity shows in the trace.
    """
    matrix = weight.reshape(len(weight), -1)
    variance = float(np.einsum("ij,ij", matrix, matrix, dtype=np.float64)) / matrix.size
    if not math.isfinite(variance):
        raise NoTheory("the weights are not finite")
    if variance == 0:
        return 0.0
    matrix = np.asarray(matrix / math.sqrt(variance), np.float32)
    image = matrix @ np.random.default_rng(0).standard_normal(matrix.shape[1], dtype=np.float32)
    sizes = np.sort(abs(image))
    if np.sum(np.diff(sizes) < 1e-6 * sizes[1:]) > len(matrix) / 4:
        raise NoTheory("the weights are not random: units are copies or opposites of one another")
    for _ in range(8):  # power iteration
        image = matrix @ (image / math.sqrt(image @ image) @ matrix)
    if (image @ image) ** 0.25 > sum(map(math.sqrt, matrix.shape)) + 5:
        raise Trained("the weights are not random, but trained, or all of one sign")
    diagonal = matrix.reshape(weight.shape).diagonal()
    is_constant = matrix.size > 1 and not np.ptp(matrix[0]) and not np.ptp(matrix)
    if is_constant or abs(diagonal.sum()) > 6 * math.sqrt(diagonal.size):
        raise NoTheory("the weights are not random, but constant or an identity")
    return variance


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
