"""`grad`: the backward walk with its results returned, instead of added to `.grad`."""

from collections.abc import Sequence
from typing import Any

from ..core import Tensor, graph, modes, zeros_like
from ..ops.combine import cat

Tensors = Tensor | Sequence[Tensor]


def as_tuple(values: Any) -> tuple[Any, ...]:
    return (values,) if isinstance(values, Tensor) else tuple(values)


@modes.watchable
def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Tensor | Sequence[Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    only_inputs: bool = True,  # PyTorch ignores it too
    allow_unused: bool = False,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradient of the outputs at each input. With `create_graph` it can be differentiated.

    An input that the outputs do not depend on is an error. `allow_unused` gives None for it
    instead, and `materialize_grads` gives zeros.

    >>> x = Tensor(2.0, requires_grad=True)
    >>> (slope,) = grad(x**3, x, create_graph=True)
    >>> (curvature,) = grad(slope, x)
    >>> slope.item(), curvature.item()
    (12.0, 12.0)
    """
    seeds, inputs = seeds_for(as_tuple(outputs), grad_outputs), as_tuple(inputs)
    nodes = [x._tracked_node() for x in inputs]
    found = graph.backpropagate(seeds, nodes, retain_graph, create_graph)

    grads: list[Tensor | None] = []
    for index, (x, node) in enumerate(zip(inputs, nodes, strict=True)):
        if node in found:
            with modes.GradMode(create_graph):
                grads.append(found[node]._packed())  # a rule may hand one array to several inputs
        elif materialize_grads or allow_unused:
            grads.append(zeros_like(x) if materialize_grads else None)
        else:
            raise RuntimeError(
                f"the outputs do not depend on input {index}: if so meant, pass allow_unused=True"
            )
    return tuple(grads)


def seeds_for(outputs: Sequence[Tensor], grad_outputs: Any) -> list[tuple[graph.Node, Tensor]]:
    upstream = (None,) * len(outputs) if grad_outputs is None else as_tuple(grad_outputs)
    if len(upstream) != len(outputs):
        raise ValueError(f"{len(outputs)} outputs need as many grad_outputs, not {len(upstream)}")
    return [graph.seed(y, gradient) for y, gradient in zip(outputs, upstream, strict=True)]


def pull_back(
    outputs: Sequence[Tensor],
    inputs: Sequence[Tensor],
    upstream: Sequence[Tensor],
    create_graph: bool = False,
) -> tuple[Tensor, ...]:
    """uᵀ·J, for J = ∂outputs/∂inputs. It keeps the graph, and what is constant counts as zero."""
    tracked = [(y, u) for y, u in zip(outputs, upstream, strict=True) if y.requires_grad]
    ys, us = [y for y, _ in tracked], [u for _, u in tracked]
    return grad(ys, inputs, us, True, create_graph, materialize_grads=True)


def jacobians(y: Tensor, inputs: Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
    """∂y/∂x for each input x, of shape (*y, *x). One backward pass gives one row of each."""
    rows = [[x.new_zeros(0)] for x in inputs]  # so that an empty y leaves something to join
    for index in range(y.numel()):
        unit = zeros_like(y)
        unit.reshape(-1)[index] = 1  # a u that is 1 only there picks that row of J
        for own, row in zip(rows, pull_back([y], inputs, [unit], create_graph), strict=True):
            own.append(row.flatten())
    return [cat(own).reshape(y.shape + x.shape) for own, x in zip(rows, inputs, strict=True)]
