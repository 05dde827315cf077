"""Writing into a tensor's memory. A write gives the same numbers in training as under no_grad.

A rule reads its op's inputs long after the op ran. If one was overwritten in between, the gradient
would be silently wrong. There are two kinds of write, and so two ways out:

- One that gradients have to pass is computed as an ordinary op, and then copied in. The rules that
  need the old numbers keep them: see core/memory/snapshots.py.
- Any other, such as an optimizer's step, makes backward refuse at the ops that read that memory.
"""

import operator
from collections.abc import Callable
from typing import Any

from ..core.dtypes import to_array
from ..core.for_ops import Array, Op, Tensor, backend, check_same_device, memory, random, record
from ..core.memory import layout
from ..core.memory.snapshots import spare_readers
from ..core.memory.versions import alive, note_view, views_of
from ..core.modes import is_grad_enabled, mode
from ..kernels.portable import assign
from .arithmetic import add, div, mul, sub, unchanged
from .indexing import integers_first, plain_key, put
from .operands import Operand, is_tensor

# What an observer is shown of a write: the tensor is that result from now on.
_WRITE = Op("write", "copy", "g, unchanged", again=unchanged)


def setitem(x: Tensor, key: Any, value: Operand) -> None:
    """x[key] = value"""
    target, last = integers_first(x, plain_key(key, x.array))
    source = _raw(x, value)
    if not _is_recorded(x, value):
        _check_writable(x)
        assign(target.array, last, source)
        memory.count_write(target)
        return
    values = value if is_tensor(value) else x._of(backend.move(to_array(source, x.dtype), x.device))
    while values.shape[:1] == (1,):  # so that its gradient is only ever summed, never padded
        values = values.squeeze(0)
    overwrite(target, put(target, last, values))


def overwrite(x: Tensor, result: Tensor) -> Tensor:
    """Make x hold a result that was computed from it, with that result's history."""
    if result.shape != x.shape or (result.is_floating_point() and not x.is_floating_point()):
        raise _cannot_hold(x)
    if result.requires_grad and _origin(x).requires_grad and _origin(x).is_leaf:
        raise RuntimeError(
            "an in-place write would replace the leaf that its gradient belongs to: update "
            "weights inside `with no_grad():`, or write to a .clone()"
        )
    _check_writable(x)
    if result.requires_grad:
        spare_readers(x._version)
    assign(x.array, (...,), result.array)
    memory.count_write(x)
    if result.requires_grad:
        _follow_write(x, result.to(x.dtype))
    elif mode.observer is not None:
        mode.observer(_WRITE, x, [result], {})
    return x


def in_place(function: Any) -> Callable[..., Tensor]:
    """From x.op(…) to x.op_(…)."""
    # A rule that held x would be part of x's own history, and such a cycle keeps its memory.
    reads_inputs = not hasattr(function, "op") or function.op.places_read

    def method(x: Tensor, *args: Any, **options: Any) -> Tensor:
        def apart(arg: Any) -> Any:
            is_shared = is_tensor(arg) and arg._version is x._version
            return arg.clone() if is_shared and reads_inputs and is_grad_enabled() else arg

        options = {name: apart(value) for name, value in options.items()}
        result = function(*map(apart, (x, *args)), **options)
        if _is_recorded(x) and not result.requires_grad:  # a step function: the slope is 0
            result = put(x, (...,), result)
        return overwrite(x, result)

    return method


def into_input(function: Callable[..., Tensor], x: Tensor, *settings: Any) -> Tensor:
    """For `inplace=True`. A weight, or an input whose gradient is wanted, is left alone."""
    if x.requires_grad and x.is_leaf:
        return function(x, *settings)
    _leave_memory_to_own_ops(x)
    spare_readers(x._version)  # even if x is data, which a layer's weight gradient reads
    return in_place(function)(x, *settings)


def _leave_memory_to_own_ops(x: Tensor) -> None:
    """Snapshots cannot help a user's own op. If x has no views, it can move out instead."""
    is_held = any(node.rules and node.op.kind == "other" for node in alive(x._version.readers))
    if is_held and _is_recorded(x) and not (x.is_leaf or x._source or views_of(x)):
        spare_readers(x._version, stays=True)
        layout.take_over(x, x._of(x.array.copy()))


def reshaping_in_place(function: Any) -> Callable[..., Tensor]:
    """For squeeze_ and its kin. The tensor becomes a view of its former self."""

    def method(x: Tensor, *args: Any, **options: Any) -> Tensor:
        if _is_recorded(x) and x.is_leaf:
            raise RuntimeError("a leaf that requires grad cannot change shape: leave out the _")
        layout.reorder(x)
        if _is_recorded(x):
            spare_readers(x._version)
        former = x._alias(x._node)
        for view in views_of(x):
            note_view(view, view._source._replace(tensor=former))
        if x._source:
            note_view(former, x._source)
        after = function(former, *args, **options)
        memory.count_write(x)
        become(x, after)
        return x

    return method


def become(x: Tensor, view: Tensor) -> None:
    """Make x that view, with its memory and its history."""
    layout.take_over(x, view)
    if view._source:
        note_view(x, view._source)
    if view.requires_grad:
        _take_place(x, view)


def copy_(x: Tensor, value: Any) -> Tensor:
    """Overwrite with a number, or with the values of a tensor, which may be on another device."""
    x[...] = value.to(x.device) if is_tensor(value) else value
    return x


def zero_(x: Tensor) -> Tensor:
    return copy_(x, 0)


def normal_(x: Tensor, mean: float = 0.0, std: float = 1.0, *, generator: Any = None) -> Tensor:
    return _fill_with_floats(x, random.generator(generator).normal(mean, std, x.shape))


def uniform_(x: Tensor, low: float = 0.0, high: float = 1.0, /, *, generator: Any = None) -> Tensor:
    return _fill_with_floats(x, random.generator(generator).uniform(low, high, x.shape))


def _fill_with_floats(x: Tensor, values: Array) -> Tensor:
    if not x.is_floating_point():
        raise TypeError(f"a {x.dtype} tensor would round the random numbers: use .float()")
    return copy_(x, values)


def add_(x: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return _update(x, add, operator.iadd, other if alpha == 1 else alpha * other)


def sub_(x: Tensor, other: Any, *, alpha: float = 1) -> Tensor:
    return _update(x, sub, operator.isub, other if alpha == 1 else alpha * other)


def mul_(x: Tensor, other: Any) -> Tensor:
    return _update(x, mul, operator.imul, other)


def div_(x: Tensor, other: Any) -> Tensor:
    return _update(x, div, operator.itruediv, other)


def _update(x: Tensor, function: Any, on_arrays: Any, other: Operand) -> Tensor:
    """Where nothing has to follow the write, the arrays do it themselves, with no copy."""
    if is_grad_enabled() and (x.requires_grad or getattr(other, "requires_grad", False)):
        _leave_memory_to_own_ops(x)
        return in_place(function)(x, other)
    _check_writable(x)
    source = _raw(x, other)
    try:
        on_arrays(x.array, source)
    except (OverflowError, TypeError, ValueError) as error:
        raise _cannot_hold(x) from error
    memory.count_write(x)
    return x


def _is_recorded(x: Tensor, source: Operand = None) -> bool:
    is_tracked = x.requires_grad or getattr(source, "requires_grad", False)
    return is_tracked and is_grad_enabled() and x.is_floating_point()


def _raw(x: Tensor, source: Operand) -> Any:
    """What is to be written, as a number or as an array on x's device."""
    if is_tensor(source):
        check_same_device(x.array, source.array)
        return source.array
    if isinstance(source, int | float):
        return float(source) if x.is_floating_point() else source
    return backend.move(to_array(source, x.dtype if x.is_floating_point() else None), x.device)


def _check_writable(x: Tensor) -> None:
    overlaps = not layout.is_contiguous(x) and layout.repeats_elements(x)
    if overlaps or not x._version.is_writable:
        raise RuntimeError(
            "this tensor comes from expand(), from unfold() with windows that overlap, or from a "
            "view() that had to copy, so it cannot be written to: write to a .clone()"
        )


def _cannot_hold(x: Tensor) -> Exception:
    return RuntimeError(
        f"the result does not fit this tensor's shape {x.shape} and dtype {x.dtype}, "
        "which in-place arithmetic cannot change: write x = x + y instead of x += y"
    )


def _origin(x: Tensor) -> Tensor:
    """The tensor that x is a view of, through any number of steps, or else x."""
    while x._source is not None:
        x = x._source.tensor
    return x


def _follow_write(x: Tensor, result: Tensor) -> None:
    """x now holds the numbers of `result`. Give it, and all that shares them, their history."""
    while x._source is not None:
        # A view's rule puts numbers back where they lie in the source, with zeros around them.
        source, _, place, _ = x._source
        result = place(result).sum_to_size(source.shape)
        if x.numel() < source.numel():
            written = place(x._of(x.xp.ones_like(x.array))).sum_to_size(source.shape) != 0
            result = result.where(written, source)
        x = source
    _take_place(x, result)
    changed = [x]
    while changed:
        for view in views_of(source := changed.pop()):
            _, function, rule, settings = view._source
            renewed = record(function, view.array, (source, rule), is_view=True, **settings)
            _take_place(view, renewed)
            changed.append(view)


def _take_place(x: Tensor, result: Tensor) -> None:
    node = result._tracked_node()
    node.tensor = (x._node or node).tensor  # retain_grad() still holds
    x._node = node
    if mode.observer is not None:
        mode.observer(_WRITE, x, [result], {})
