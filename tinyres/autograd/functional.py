"""Jacobians and Hessians of functions, all from the one backward walk.

Backward computes uᵀ·J for any u, without ever building J. The rest follows from that.
As in PyTorch, `inputs` and `v` are each a tensor or a tuple, and results are shaped to match.
"""

from collections.abc import Callable, Sequence
from typing import Any

from ..core import Tensor, enable_grad, ones_like, zeros_like
from .gradients import Tensors, as_tuple, jacobians, pull_back

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vjp"]

Function = Callable[..., Any]


@enable_grad()
def vjp(func: Function, inputs: Tensors, v: Any = None, create_graph: bool = False) -> Any:
    """(f(x), vᵀ·J): one backward pass."""
    xs, result = _call(func, inputs, create_graph)
    ys = as_tuple(result)
    products = pull_back(ys, xs, _vectors(v, ys), create_graph)
    return _shaped(result, ys, create_graph), _shaped(inputs, products, create_graph)


@enable_grad()
def jacobian(func: Function, inputs: Tensors, create_graph: bool = False) -> Any:
    """J, of shape (*output, *input).

    >>> jacobian(lambda x: x * x, Tensor([1.0, 3.0]))
    tensor([[2., 0.],
            [0., 6.]])
    """
    xs, result = _call(func, inputs, create_graph)
    blocks = [_shaped(inputs, jacobians(y, xs, create_graph), True) for y in as_tuple(result)]
    return blocks[0] if isinstance(result, Tensor) else tuple(blocks)


@enable_grad()
def jvp(func: Function, inputs: Tensors, v: Any = None, create_graph: bool = False) -> Any:
    """(f(x), J·v). uᵀ·J is linear in u, so differentiating uᵀ·J·v by u leaves J·v."""
    xs, result = _call(func, inputs, create_graph)
    ys = as_tuple(result)
    us = [zeros_like(y, requires_grad=True) for y in ys]
    products = pull_back(pull_back(ys, xs, us, True), us, _vectors(v, xs), create_graph)
    return _shaped(result, ys, create_graph), _shaped(result, products, create_graph)


@enable_grad()
def hvp(func: Function, inputs: Tensors, v: Any = None, create_graph: bool = False) -> Any:
    """(f(x), H·v) for a scalar f. H is the gradient's Jacobian, and symmetric: H·v = vᵀ·H."""
    xs, result = _call(func, inputs, create_graph)
    products = pull_back(_gradient(result, xs), xs, _vectors(v, xs), create_graph)
    return _shaped(result, [result], create_graph), _shaped(inputs, products, create_graph)


def hessian(func: Function, inputs: Tensors, create_graph: bool = False) -> Any:
    """H, the Jacobian of a scalar function's gradient."""
    return jacobian(
        lambda *xs: _shaped(inputs, _gradient(func(*xs), xs), True), inputs, create_graph
    )


def _gradient(y: Any, xs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if not isinstance(y, Tensor) or y.numel() != 1:
        raise ValueError("a Hessian needs a function that returns one number")
    return pull_back([y], xs, [ones_like(y)], create_graph=True)


def _call(func: Function, inputs: Tensors, create_graph: bool) -> tuple[list[Tensor], Any]:
    """Run on stand-ins for the inputs, so that one tensor passed twice counts as two."""
    xs = [
        x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
        for x in as_tuple(inputs)
    ]
    return xs, func(*xs)


def _vectors(v: Any, like: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """v, checked. It may be left out where it would be a single 1."""
    if v is None and len(like) == 1 and like[0].numel() == 1:
        return (ones_like(like[0]),)
    shapes = [tensor.shape for tensor in like]
    if v is None or [vector.shape for vector in as_tuple(v)] != shapes:
        raise ValueError(f"v must hold tensors of the shapes {shapes}")
    return as_tuple(v)


def _shaped(like: Any, values: Sequence[Tensor], keep_graph: bool) -> Any:
    values = [value if keep_graph else value.detach() for value in values]
    return values[0] if isinstance(like, Tensor) else tuple(values)
