"""A module's backward hook, composed of two forward hooks and a tensor's hook."""

import math
from collections.abc import Callable
from typing import Any

from ...core.hooks import HookHandle
from ...core.modes import is_grad_enabled
from ...core.tensor import Tensor
from ...ops.combine import cat


class _BothHandles(HookHandle):
    def __init__(self, *handles: HookHandle) -> None:
        self._handles = handles

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()


def register_full_backward_hook(module: Any, hook: Callable[..., Any]) -> HookHandle:
    """Call hook(module, grad_input, grad_output) during backward. It may replace grad_input.

    The inputs and the outputs are each joined into one vector, whose hook sees all their gradients.
    """
    calls: list[dict[str, Any]] = []  # a module may call itself

    def before(module: Any, args: tuple[Any, ...]) -> tuple[Any, ...]:
        call: dict[str, Any] = {"args": args}
        calls.append(call)
        return _watched(args, lambda grads: hook(module, grads, call["grad_output"]))

    def after(module: Any, args: tuple[Any, ...], output: Any) -> Any:
        call = calls.pop()
        has_no_tracked_input = not any(map(_is_tracked, call.pop("args")))
        nothing = (None,) * len(args)

        def remember(grads: tuple[Any, ...]) -> None:
            call["grad_output"] = grads
            if has_no_tracked_input:
                hook(module, nothing, grads)

        if isinstance(output, tuple):
            return _watched(output, remember)
        return _watched((output,), remember)[0]

    return _BothHandles(
        module.register_forward_pre_hook(before), module.register_forward_hook(after)
    )


def _is_tracked(x: object) -> bool:
    return isinstance(x, Tensor) and x.requires_grad and is_grad_enabled()


def _watched(values: tuple[Any, ...], see: Callable[[Any], Any]) -> tuple[Any, ...]:
    """The same values. see(grads) gets all of their gradients at once, and may replace them."""
    tracked = [place for place, x in enumerate(values) if _is_tracked(x)]
    if not tracked:
        return values
    shapes, count = [values[place].shape for place in tracked], len(values)

    def unpacked(vector: Tensor, others: Any) -> tuple[Any, ...]:
        found = list(others)
        pieces = vector.split([math.prod(shape) for shape in shapes])
        for place, piece, shape in zip(tracked, pieces, shapes, strict=True):
            found[place] = piece.reshape(shape)
        return tuple(found)

    def show(grad: Tensor) -> Tensor | None:
        replaced = see(unpacked(grad, [None] * count))
        return None if replaced is None else cat([replaced[place].flatten() for place in tracked])

    vector = cat([values[place].flatten() for place in tracked])
    vector.register_hook(show)
    return unpacked(vector, values)
