"""PyTorch's longer ways into autograd, on top of `record`."""

import functools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from ...core.creation import zeros_like
from ...core.facts import Op
from ...core.graph import record
from ...core.memory import watch
from ...core.modes import enable_grad, is_grad_enabled, no_grad
from ...core.tensor import Tensor
from ...ops.combine import cat
from ..gradients import as_tuple


class _Context:
    """The `ctx` that carries values from a Function's forward to its backward."""

    def __init__(self, args: Sequence[Any]) -> None:
        self.needs_input_grad = tuple(isinstance(x, Tensor) and x.requires_grad for x in args)
        self.saved_tensors: tuple[Any, ...] = ()
        self._constant: list[Tensor] = []

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        self.saved_tensors = tensors

    def mark_non_differentiable(self, *outputs: Tensor) -> None:
        self._constant += outputs


class Function:
    """Subclass it with a static forward(ctx, …) and backward(ctx, …), and call `apply`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]
    setup_context: Callable[..., None] | None = None

    @classmethod
    def apply(cls, *args: Any) -> Any:
        ctx = _Context(args)
        writes = {x: x._version.writes for x in args if isinstance(x, Tensor) and x.requires_grad}
        with no_grad():
            if cls.setup_context is None:
                result = cls.forward(ctx, *args)
            else:
                result = cls.forward(*args)
                cls.setup_context(ctx, args, result)
        if any(x._version.writes != count for x, count in writes.items()):
            raise RuntimeError(f"{cls.__name__}.forward wrote to its input: write to a .clone()")
        outputs = list(result) if isinstance(result, tuple) else [result]
        floats = [y for y in outputs if isinstance(y, Tensor) and y.is_floating_point()]
        if (
            writes
            and is_grad_enabled()
            and (floats := [y for y in floats if y not in set(ctx._constant)])
        ):
            tracked = iter(_Call(cls, ctx, args, outputs, floats).recorded())
            outputs = [next(tracked) if any(y is f for f in floats) else y for y in outputs]
        return tuple(outputs) if isinstance(result, tuple) else outputs[0]


class _Call:
    """One op has one output and a rule per input. A Function has several outputs and one rule.

    So its outputs are recorded as one flat tensor, and then cut apart. The first input's rule to
    be called runs the Function's backward for all of them.
    """

    def __init__(
        self, function: Any, ctx: _Context, args: Sequence[Any], outputs: Any, floats: list[Tensor]
    ) -> None:
        self.function, self.ctx, self.args = function, ctx, args
        self.outputs, self.floats, self.saved = outputs, floats, ctx.saved_tensors
        self.latest: tuple[Any, int] = None, 0  # the gradient and the place of the last rule call

    def recorded(self) -> list[Tensor]:
        places = [place for place, needs in enumerate(self.ctx.needs_input_grad) if needs]
        inputs = [(self.args[place], functools.partial(self.rule, place)) for place in places]
        facts = Op(self.function.__name__)
        facts.reads = ("output",)
        value = _joined([y.detach() for y in self.floats]).array
        flat = record(SimpleNamespace(op=facts), value, *inputs)
        for x in self.saved:
            if flat._node is not None and x is not None:
                watch(flat._node, x)
        return [y.clone() for y in _parted(flat, self.floats)]

    def rule(self, place: int, grad: Tensor, flat: Tensor) -> Tensor | None:
        if self.latest[0] is not grad or place <= self.latest[1]:
            self.shares = self.backward(grad, flat)
        self.latest = grad, place
        return self.shares[place]

    def backward(self, grad: Tensor, flat: Tensor) -> Sequence[Tensor | None]:
        # A saved output has to be the tracked one, or second derivatives would miss it.
        again = dict(zip(self.floats, _parted(flat, self.floats), strict=True))
        is_input = {x for x in self.args if isinstance(x, Tensor)}
        self.ctx.saved_tensors = tuple(x if x in is_input else again.get(x, x) for x in self.saved)
        parts = iter(_parted(grad.clone(), self.floats))  # a backward may write to what it gets
        upstream = [
            None if not isinstance(y, Tensor) else next(parts) if y in again else zeros_like(y)
            for y in self.outputs
        ]
        try:
            shares = self.function.backward(self.ctx, *upstream)
        finally:
            self.ctx.saved_tensors = ()
        shares, name = shares if isinstance(shares, tuple) else (shares,), self.function.__name__
        if len(shares) < len(self.args) or any(s is not None for s in shares[len(self.args) :]):
            raise ValueError(
                f"{name}.backward returned {len(shares)} gradients for {len(self.args)} arguments: "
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
    tensors: Any,
    grad_tensors: Any = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
) -> None:
    """Tensor.backward, from several tensors at once."""
    tensors = as_tuple(tensors)
    grads = [None] * len(tensors) if grad_tensors is None else as_tuple(grad_tensors)
    seeds = [y._seed(grad)[1] for y, grad in zip(tensors, grads, strict=True)]
    with enable_grad():
        _joined(tensors).backward(_joined(seeds), retain_graph, create_graph)
