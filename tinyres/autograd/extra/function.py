"""PyTorch's longer ways into autograd, on top of `record`."""

from collections.abc import Callable, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any

from ...core import Op, Tensor, is_grad_enabled, memory, modes, record, zeros_like
from ...ops.combine import cat
from ..gradients import as_tuple, seeds_for


class _Context:
    """The `ctx` that carries values from a Function's forward to its backward."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: set[Tensor] = set()

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._constant.update(outputs)


class Function:
    """Subclass it with a static forward(ctx, …) and backward(ctx, …), and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]

    @classmethod
    def apply(cls, *args: Any) -> Any:
        if hasattr(cls, "setup_context"):
            raise TypeError(f"move {cls.__name__}.setup_context's code into forward(ctx, …)")
        ctx = _Context(args)
        writes = {x: x._version.writes for x in args if isinstance(x, Tensor) and x.requires_grad}
        with modes.no_grad():
            result = cls.forward(ctx, *args)
        if any(x._version.writes != count for x, count in writes.items()):
            raise RuntimeError(f"{cls.__name__}.forward wrote to its input: write to a .clone()")
        outputs = result if isinstance(result, tuple) else (result,)
        if writes and is_grad_enabled():
            outputs = _recorded(cls, ctx, args, outputs)
        return outputs if isinstance(result, tuple) else outputs[0]


def _recorded(function: Any, ctx: _Context, args: Sequence[Any], outputs: Any) -> tuple[Any, ...]:
    """One op has one output and a rule per input. A Function has several outputs and one rule.

    So its outputs are recorded as one flat tensor, and then cut apart. The first input's rule to
    be called runs the Function's backward for all of them.
    """
    tensors = [y for y in outputs if isinstance(y, Tensor) and y not in ctx._constant]
    floats = [y for y in tensors if y.is_floating_point()]
    saved, name = ctx.saved_tensors, function.__name__
    latest: Any = None, 0, ()  # the gradient, the place and the shares of the last rule's call

    def like_outputs(flat: Tensor, otherwise: Callable[[Any], Any]) -> tuple[Any, ...]:
        parts, places = iter(_parted(flat, floats)), set(map(id, floats))
        return tuple(next(parts).clone() if id(y) in places else otherwise(y) for y in outputs)

    def all_shares(grad: Tensor, flat: Tensor) -> Sequence[Tensor | None]:
        # A saved output has to be the tracked one, or second derivatives would miss it.
        again = dict(zip(floats, _parted(flat, floats), strict=True))
        inputs = {x for x in args if isinstance(x, Tensor)}
        ctx.saved_tensors = tuple(x if x in inputs else again.get(x, x) for x in saved)
        upstream = like_outputs(grad, lambda y: zeros_like(y) if isinstance(y, Tensor) else None)
        try:
            return _checked(name, function.backward(ctx, *upstream), len(args))
        finally:
            ctx.saved_tensors = ()

    def rule(place: int, grad: Tensor, flat: Tensor) -> Tensor | None:
        nonlocal latest
        is_same_pass = latest[0] is grad and place > latest[1]
        latest = grad, place, latest[2] if is_same_pass else all_shares(grad, flat)
        return latest[2][place]

    if not floats:
        return outputs
    rules = [(x, partial(rule, i)) for i, x in enumerate(args) if ctx.needs_input_grad[i]]
    facts = Op(name, reads="output")
    flat = record(SimpleNamespace(op=facts), _joined([y.detach() for y in floats]).array, *rules)
    for x in saved:
        if x is not None:
            memory.watch(flat._tracked_node(), x)
    return like_outputs(flat, lambda y: y)


def _checked(name: str, returned: Any, count: int) -> Sequence[Tensor | None]:
    shares = returned if isinstance(returned, tuple) else (returned,)
    if len(shares) < count or any(share is not None for share in shares[count:]):
        raise ValueError(
            f"{name}.backward returned {len(shares)} gradients for {count} arguments: "
            "return one for each, and None where there is none"
        )
    if not all(isinstance(share, Tensor | None) for share in shares):
        raise TypeError(f"{name}.backward must return Tensors or None")
    return shares


def _joined(tensors: Sequence[Tensor]) -> Tensor:
    return cat([x.flatten() for x in tensors])


def _parted(flat: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    parts = flat.split([x.numel() for x in like])
    return [part.reshape(x.shape).to(x.dtype) for part, x in zip(parts, like, strict=True)]


def backward(
    tensors: Any, grad_tensors: Any = None, retain_graph: Any = None, create_graph: bool = False
) -> None:
    """Tensor.backward, from several tensors at once."""
    tensors = as_tuple(tensors)
    seeds = [seed for _, seed in seeds_for(tensors, grad_tensors)]
    with modes.enable_grad():
        _joined(tensors).backward(_joined(seeds), retain_graph, create_graph)
