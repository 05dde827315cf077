"""Run someone's model, whatever it takes and returns, without leaving a trace."""

import copy
import functools
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, runtime_checkable

import numpy as np

from .. import nn
from ..core import Tensor, as_tensor, check_sizes, memory
from ..core.modes import enable_grad, mode
from ..core.random import Generator, fork_rng
from ..ops.losses import cross_entropy

Loss = Callable[[Any, Any], Tensor]

LARGEST_WHOLE = 4096  # samples of a batch that can only be run in one piece


@runtime_checkable
class Batch(Protocol):
    """A tensor, or an array of NumPy or CuPy."""

    shape: tuple[int, ...]

    def __len__(self) -> int: ...


@contextmanager
def untouched(model: nn.Module) -> Iterator[None]:
    """Afterwards the model's attributes, running statistics and all random states are as before.

    Inside, frozen weights get gradients too, and overflow is a result rather than a warning.
    """
    saved = [(module, dict(vars(module))) for module in model.modules()]
    python_state, numpy_state = random.getstate(), np.random.get_state()
    generators = Generator | random.Random | np.random.Generator | np.random.RandomState
    stand_in = functools.cache(_stand_in)  # what two modules share stays shared
    try:
        for module, attributes in saved:
            for name, value in attributes.items():
                if isinstance(value, (Tensor, generators)):
                    vars(module)[name] = stand_in(value)
                elif type(value) is list:
                    vars(module)[name] = map_tensors(value, stand_in, generators)
        with fork_rng(), enable_grad(), np.errstate(all="ignore"):
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
        for module, attributes in saved:
            vars(module).clear()
            vars(module).update(attributes)


def _stand_in(value: Any) -> Any:
    """A copy of what a forward pass may change in place. A weight in training stays itself."""
    if isinstance(value, nn.Parameter):
        is_frozen = value.is_floating_point() and not value.requires_grad
        return nn.Parameter(value) if is_frozen else value
    if isinstance(value, Tensor):
        return value if value.requires_grad else value.clone()
    return copy.deepcopy(value)


@contextmanager
def spare_weights(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Inside, each parameter holds a copy of its numbers and no gradient. Then its own return.

    Unlike a deep copy of the model, this works whatever else the model holds.
    """
    saved = [(p, p.array, p._version, p._grad) for p in set(parameters)]
    try:
        for p, array, _, _ in saved:
            p.array, p._version, p._grad = array.copy(), memory.Version(), None
        yield
    finally:
        for p, array, version, grad in saved:
            p.array, p._version, p._grad = array, version, grad


@contextmanager
def observe_ops(observer: Any, watcher: Any = None) -> Iterator[None]:
    """Call observer(op, output, inputs, settings) after every op on this thread.

    A watcher is handed each module call, backward pass and optimizer step to make.
    """
    saved, mode.observer, mode.watcher = (mode.observer, mode.watcher), observer, watcher
    try:
        yield
    finally:
        mode.observer, mode.watcher = saved


def map_tensors(data: Any, change: Callable[[Any], Any], kind: Any = Tensor) -> Any:
    """The same tuples, lists and dicts, however nested, with each thing of that kind changed.

    >>> map_tensors({"sizes": (1, [2, 3]), "name": "a"}, str, kind=int)
    {'sizes': ('1', ['2', '3']), 'name': 'a'}
    """
    if isinstance(data, kind):
        return change(data)
    if isinstance(data, Mapping):
        return {key: map_tensors(part, change, kind) for key, part in data.items()}
    if isinstance(data, tuple | list):
        return getattr(data, "_make", type(data))([map_tensors(x, change, kind) for x in data])
    return data


def tensors_in(data: Any, kind: Any = Tensor) -> list[Any]:
    found: list[Any] = []
    map_tensors(data, found.append, kind)
    return found


def on_device(model: nn.Module, data: Any) -> Any:
    """Arrays become tensors on the model's device. Options, such as a flag, stay as they are."""
    if data is None:
        return None
    device = next(model.parameters(), Tensor(0.0)).device
    data = data if _is_several(data) else as_tensor(data)
    return map_tensors(data, lambda x: as_tensor(x).to(device), Batch)


def _is_several(data: Any) -> bool:
    """A list of numbers or of NumPy rows is one batch. A list of tensors is several inputs."""
    if isinstance(data, list):
        return len({getattr(part, "shape", None) for part in data}) > 1 or bool(tensors_in(data))
    return isinstance(data, Mapping | tuple) and bool(tensors_in(data, Batch))


def batch_size(x: Any) -> int:
    """The length of the input, or of the first of several."""
    parts = tensors_in(x, Batch) if _is_several(x) else [x]
    return next((len(part) for part in parts if getattr(part, "ndim", 1)), 0)


def sample_batch(
    x: Any, y: Any, size: int, seed: int = 0, model: nn.Module | None = None
) -> tuple[Any, Any]:
    """That many samples, if there are more. They are drawn, in case the data is sorted.

    A graph's nodes are no samples: its edges need them all. So if the `model` is given and cannot
    run on the part, the whole comes back.

    >>> x, y = sample_batch({"a": np.arange(9), "scale": 2}, np.arange(9), 3)
    >>> x["a"].tolist() == y.tolist(), len(y), x["scale"]
    (True, 3, 2)
    """
    check_sizes(size=size)
    total = batch_size(x)
    if total <= size:
        return x, y
    rows = np.random.default_rng(seed).permutation(total)[:size].tolist()

    def pick(part: Any) -> Any:
        if _is_several(part):
            return [map_tensors(each, pick, (Batch, list)) for each in part]
        if isinstance(part, list):  # of lengths or texts, say
            return [part[row] for row in rows] if len(part) == total else part
        return part[rows] if part.shape[:1] == (total,) else part

    few_x, few_y = map_tensors((x, y), pick, (Batch, list))
    if model is not None and total <= LARGEST_WHOLE:
        try:
            with untouched(model):
                call_model(model, map_tensors(on_device(model, few_x), Tensor.clone))
        except (ValueError, RuntimeError, IndexError):
            return x, y
    return few_x, few_y


def call_model(model: nn.Module, x: Any) -> Any:
    """model(x), model(*x) for a tuple or a list, or model(**x) for a dict."""
    if isinstance(x, Mapping):
        return model(**x)
    return model(*x) if isinstance(x, tuple | list) else model(x)


def first_tensor(output: Any) -> Any:
    """The logits, if a model returns (logits, loss), (logits, state) or the like."""
    if not isinstance(output, Tensor | Mapping | tuple | list):
        output = getattr(output, "__dict__", {})
    tensors = tensors_in(output.get("logits", output) if isinstance(output, Mapping) else output)
    if not tensors:
        raise TypeError("the model must return a Tensor, or a tuple or a dict that holds one")
    return next((tensor for tensor in tensors if tensor.ndim), tensors[0])


def loss_of(loss: Loss, output: Any, y: Any) -> Tensor:
    """loss(output, y). The default loss also takes tuples, and logits (batch, tokens, classes)."""
    if loss is cross_entropy:
        output = first_tensor(output)
        labels = getattr(y, "shape", None)
        if labels == output.shape[:-1] and labels != (*output.shape[:1], *output.shape[2:]):
            output, y = output.flatten(0, -2), y.flatten()
    value = loss(output, y)
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ValueError("the loss function must return a Tensor that holds one number")
    return value
