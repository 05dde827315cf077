"""Losses for classes: one number that says how wrong the outputs are. Every gradient starts here.

The op comes first. `cross_entropy`, below it, takes PyTorch's arguments. Labels are read last.
`reduction` is "mean", "sum", or "none" for each sample's own loss.
"""

import math
from typing import Any, NamedTuple

from ..core import Array, Tensor, axes, check_indices, check_range, constant, op, record
from ..kernels.activations import softmax
from .activations import record_softmax
from .averaging import average, averaged, expected
from .operands import check_tensors, floating, operands

_FACTS: Any = {"name": "cross_entropy", "range": (0, math.inf)}
_FACTS["again"] = lambda *inputs, **settings: cross_entropy(*inputs, **settings)


@op("loss", "g·(softmax(x) - target)", reads="logits", **_FACTS)
def _against_labels(logits: Tensor, labels: "Labels", **settings: Any) -> Tensor:
    """With p = softmax(z) and a one-hot t, a sample's loss is -Σ t·ln p = ln Σeᶻ - Σ t·z.

    The first term's slope is p and the second's is t. So for y, the mean of N samples' losses,

        ∂y/∂z = (p - t)/N

    p - t lies between -1 and 1, and is not small when the answer is wrong.
    """
    t, axis = labels.rows, class_axis(logits)
    chances, z, whole = softmax(logits.array, (axis,))  # p; the logits less their largest; Σeᶻ
    each = logits.xp.log(whole) - expected(t.array, z, axis)
    y, share = average(each, settings["reduction"], labels.counted, axis)

    def rule(grad: Tensor) -> Tensor:
        p = record_softmax(logits, chances, (axis,))  # as a Tensor, for second derivatives
        return share(grad) * (p - t)  # a sample's share is ∂y/N

    return record(_against_labels, y, (logits, rule), (labels.given, None), **settings)


@op("loss", "g·(softmax(x) - target)", reads="logits t", **_FACTS)
def _against_probabilities(logits: Tensor, t: Tensor, reduction: str) -> Tensor:
    """The same for a user's own t, which may be learned, and need not sum to 1."""
    axis = class_axis(logits)
    chances, z, whole = softmax(logits.array, (axis,))
    each = expected(t.array, logits.xp.log(whole) - z, axis)
    y, share = average(each, reduction, logits.xp.ones_like(each), axis)

    def rule(grad: Tensor) -> Tensor:
        p = record_softmax(logits, chances, (axis,))
        return share(grad) * (p * t.sum(axis, keepdim=True) - t)

    rules = (logits, rule), (t, lambda grad: -share(grad) * logits.log_softmax(axis))
    return record(_against_probabilities, y, *rules, reduction=reduction)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """-ln softmax(logits)[label], for logits (N, classes, …) and integer labels (N, …).

    Equal logits give ln(classes), 2.30 for ten: the loss of a network that has learned nothing.
    A float target of the logits' shape holds each class's probability. Smoothing moves the target
    that far towards the uniform distribution.

    >>> from tinyres import nn, tensor, zeros
    >>> nn.functional.cross_entropy(zeros(1, 10), tensor([3]))
    tensor(2.3026)
    """
    check_tensors("cross_entropy", input, target)
    logits, smoothing = floating(input), float(label_smoothing)
    check_range("label_smoothing", smoothing, 0, 1)
    if target.is_floating_point() and target.shape == logits.shape:
        logits, t = operands(logits, target)
        t = (1 - smoothing) * t + smoothing / t.size(class_axis(t)) if smoothing else t
        t = t if weight is None else t * per_class(weight, t)
        return _against_probabilities(logits, t, reduction)
    labels = read_labels(logits, target, ignore_index, smoothing)
    if weight is None:
        settings = {"ignore_index": ignore_index, "label_smoothing": smoothing}
        return _against_labels(logits, labels, reduction=reduction, **settings)
    weight, exact = per_class(weight, logits), read_labels(logits, target, ignore_index).rows
    each = _against_probabilities(logits, labels.rows * weight, "none")
    return averaged(each, exact * weight, reduction)


@op("loss", "-g at each label")
def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """-input[label], for log-probabilities (N, classes, …) and integer labels (N, …)."""
    check_tensors("nll_loss", input, target)
    x, axis = floating(input), class_axis(input)
    _, t, counted = read_labels(x, target, ignore_index)
    if weight is not None:
        weight = per_class(weight, x)
        each = nll_loss(x * weight, target, ignore_index=ignore_index, reduction="none")
        return averaged(each, t * weight, reduction)
    y, share = average(-expected(t.array, x.array, axis), reduction, counted, axis)
    rules = (x, lambda grad: -share(grad) * t), (target, None)
    return record(nll_loss, y, *rules, reduction=reduction, ignore_index=ignore_index)


# Labels: checked against the outputs, and turned into one-hot rows


class Labels(NamedTuple):
    given: Tensor  # (N, …): each sample's class number
    rows: Tensor  # (N, classes, …): 1 at that class, or spread by smoothing. Zeros if it is ignored
    counted: Array  # (N, 1, …): 0 if it is ignored, else 1


def class_axis(outputs: Tensor) -> int:
    """Outputs are (N, classes, …), or (classes,) for one sample."""
    return min(1, outputs.ndim - 1)


def read_labels(outputs: Tensor, given: Tensor, ignore_index: int, smoothing: float = 0) -> Labels:
    axis, shape, xp = class_axis(outputs), outputs.array.shape, outputs.xp
    if given.array.shape != (wanted := axes.without(shape, (axis,))):
        raise ValueError(
            f"outputs of shape {shape} need labels of shape {wanted}, not {given.shape}: "
            "one class number per sample (.squeeze(1) a column, .argmax(1) one-hot rows)"
        )
    numbers, classes = xp.expand_dims(given.array, axis), shape[axis]
    numbers = numbers.astype("int64") if numbers.dtype.kind in "iu" else numbers
    is_counted = numbers != ignore_index
    check_indices("label", constant(numbers := numbers * is_counted), classes)
    rows, counted = xp.zeros(shape, outputs.dtype), is_counted.astype(outputs.dtype)
    xp.put_along_axis(rows, numbers, counted, axis)
    if smoothing:
        rows = (1 - smoothing) * rows + smoothing / classes * counted
    return Labels(given, constant(rows), counted)


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """Integers (…) → (…, num_classes), with a 1 at each label. -1 counts up to the largest."""
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    check_indices("label", tensor, count)
    return (tensor.unsqueeze(-1) == constant(tensor.xp.arange(count))).long()


def per_class(weight: Tensor, outputs: Tensor) -> Tensor:
    """The classes' weights, shaped to broadcast against the outputs."""
    if weight.shape != (outputs.size(class_axis(outputs)),):
        raise ValueError(
            f"a weight of shape {weight.shape} is not one per class of {outputs.shape}"
        )
    return weight.to(outputs.dtype).reshape(-1, *[1] * (outputs.ndim - 2))
