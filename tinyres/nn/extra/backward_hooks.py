"""A module's backward hook: its inputs and its outputs each pass through a Function that looks."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from ...autograd import Function


class _Looking(Function):
    """The values pass unchanged. see(grads) gets all of their gradients, and may replace them."""

    @staticmethod
    def forward(ctx: Any, see: Callable[[Any], Any], *values: Any) -> tuple[Any, ...]:
        ctx.see, ctx.tracked = see, ctx.needs_input_grad[1:]
        ctx.mark_non_differentiable(*(x for x in values if not getattr(x, "requires_grad", True)))
        return values

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Any, ...]:
        grads = tuple(g if tracked else None for g, tracked in zip(grads, ctx.tracked, strict=True))
        return None, *(ctx.see(grads) or grads)


class _Handles(ExitStack):
    """Several hooks that come off together."""

    remove = ExitStack.close


def register_full_backward_hook(module: Any, hook: Callable[..., Any]) -> _Handles:
    """Call hook(module, grad_input, grad_output) during backward. It may replace grad_input."""
    calls: list[dict[str, Any]] = []  # a module may call itself

    def before(module: Any, args: tuple[Any, ...]) -> Any:
        call: dict[str, Any] = {}
        calls.append(call)
        return _Looking.apply(lambda grads: hook(module, grads, call["grad_output"]), *args)

    def after(module: Any, args: tuple[Any, ...], output: Any) -> Any:
        call, nothing = calls.pop(), (None,) * len(args)
        stops_here = not any(getattr(x, "requires_grad", False) for x in args)

        def remember(grads: tuple[Any, ...]) -> None:
            call["grad_output"] = grads
            if stops_here:
                hook(module, nothing, grads)

        if isinstance(output, tuple):
            return _Looking.apply(remember, *output)
        return _Looking.apply(remember, output)[0]

    handles = _Handles()
    handles.enter_context(module.register_forward_pre_hook(before))
    handles.enter_context(module.register_forward_hook(after))
    return handles
