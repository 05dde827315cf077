"""Class labels: checked against the outputs, and turned into one-hot rows."""

from typing import NamedTuple

from ..core import Array
from ..core.axes import check_indices, without
from ..core.tensor import Tensor, constant


class Labels(NamedTuple):
    given: Tensor  # (N, …): each sample's class number
    rows: Tensor  # (N, classes, …): 1 at that class, or spread by smoothing. Zeros if it is ignored
    counted: Array  # (N, 1, …): 0 if it is ignored, else 1


def class_axis(outputs: Tensor) -> int:
    """Outputs are (N, classes, …), or (classes,) for one sample."""
    return min(1, outputs.ndim - 1)


def read_labels(outputs: Tensor, given: Tensor, ignore_index: int, smoothing: float = 0) -> Labels:
    axis, shape, xp = class_axis(outputs), outputs.array.shape, outputs.xp
    if given.array.shape != (wanted := without(shape, (axis,))):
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
